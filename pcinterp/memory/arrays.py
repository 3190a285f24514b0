"""Clouds and labels given as arrays or lists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.errors import InputError, blaming


def as_array(values: Any) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()


def is_arrays(data: Any) -> bool:
    """One cloud, a batch or a list of clouds, rather than a list of (cloud, label) pairs, dicts or graphs."""
    for _ in range(3):
        if isinstance(data, Tensor | np.ndarray | int | float) or (isinstance(data, list | tuple) and not data):
            return True
        if not isinstance(data, list | tuple):
            return hasattr(data, "__array__") and not hasattr(data, "pos")
        data = data[0]
        if isinstance(data, list | tuple) and data and getattr(data[0], "ndim", 0) == 2:
            return False
    return isinstance(data, int | float)


def read_arrays(data: Any, names: Sequence[str] | None) -> CloudSet:
    with blaming("the clouds", "not arrays of numbers"):
        listed = isinstance(data, list | tuple)
        items = [as_array(item) for item in data] if listed else list(as_array(data))
        if items and items[0].ndim == 1:
            items = [np.stack(items)]
    names = [f"cloud_{i}" for i in range(len(items))] if names is None else [names] if isinstance(names, str) else names
    if not items:
        raise InputError("there are no clouds to analyse")
    if len(names) != len(items):
        raise InputError(f"there are {len(items)} clouds but {len(names)} names")
    if len(set(names := list(map(str, names)))) < len(names):
        raise InputError(f"two clouds have the name {next(name for name in names if names.count(name) > 1)!r}")
    return CloudSet("the data", names, np.full(len(items), UNLABELLED), items)


def label_list(labels: Any) -> list[Any]:
    with blaming("the labels", "not numbers or names"):
        if isinstance(labels, list | tuple):
            return [label for part in labels for label in label_list(part)]
        return as_array(labels).ravel().tolist()


def with_labels(clouds: CloudSet, labels: Any) -> tuple[CloudSet, bool]:
    """The clouds with these labels, if any are given, and whether those are names. A single label is that of all."""
    if labels is None:
        return clouds, False
    listed = label_list(labels)
    if not isinstance(labels, list | tuple) and not np.ndim(as_array(labels)):
        listed *= len(clouds)
    if len(listed) != len(clouds):
        raise InputError(f"there are {len(clouds)} clouds but {len(listed)} labels")
    if any(isinstance(label, str | bytes) for label in listed):
        texts = [label.decode() if isinstance(label, bytes) else str(label) for label in listed]
        classes, numbers = np.unique(texts, return_inverse=True)
        return replace(clouds, labels=numbers, classes=classes.tolist()), True
    for name, label in zip(clouds.names, listed, strict=True):
        if not isinstance(label, int | float) or label < 0 or label % 1:
            raise InputError(f"cloud {name}: the label must be a name or a whole number from 0, got {label!r:.40}")
    return replace(clouds, labels=np.array(listed, int)), False
