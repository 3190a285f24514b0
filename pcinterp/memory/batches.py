"""Finds the clouds and labels in anyone's batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pcinterp.errors import InputError, blaming
from pcinterp.memory.arrays import label_list
from pcinterp.networks.wrapping import Fields

Unpack = Callable[[Any], tuple[Any, Any]]

_POINT_KEYS = ("points", "pos", "xyz", "pointcloud", "point_cloud", "cloud", "coord", "data", "x")
_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "category")
_NORMAL_KEYS = ("normal", "norm", "normals")
_WAY_OUT = "give arrays instead, or `unpack` to the callback"


@dataclass(frozen=True)
class Opened:
    clouds: list[Tensor]  # each (N, C) or (C, N), as the batch has them
    labels: list[Any] | None
    fields: Fields | None = None  # only of a PyG batch


def open_batch(batch: Any, unpack: Unpack | None = None, fields: Fields | None = None) -> Opened:
    """``fields`` are those of an earlier batch of the same data."""
    if unpack:
        with blaming("`unpack`", "failed"):
            points, labels = unpack(batch)
    elif hasattr(batch, "to_data_list"):
        graphs = batch.to_data_list()
        fields = fields or _fields_of(graphs[0])
        keys = sorted((key for key in _LABEL_KEYS if key in batch), key=lambda key: len(batch[key]) != len(graphs))
        return _checked([_cloud_of(graph, fields) for graph in graphs], _entry(batch, keys), fields)  # y may be parts
    elif isinstance(batch, Mapping):
        points, labels = _entry(batch, _POINT_KEYS), _entry(batch, _LABEL_KEYS)
    else:
        points, labels, *_ = (*batch, None, None) if isinstance(batch, tuple | list) else (batch, None)
    if not isinstance(points, Tensor | list | tuple) and not hasattr(points, "__array__"):
        found = f"with the keys {list(batch)}" if isinstance(batch, Mapping) else f"of the type {type(batch).__name__}"
        raise InputError(f"cannot find the points in a batch {found}; {_WAY_OUT}")
    with blaming("a batch's points", "not arrays of numbers"):
        return _checked([torch.as_tensor(cloud) for cloud in points], labels, None)


def _entry(batch: Any, keys: Sequence[str]) -> Any:
    return next((batch[key] for key in keys if key in batch), None)


def _checked(clouds: list[Tensor], labels: Any, fields: Fields | None) -> Opened:
    if clouds[0].dim() != 2:
        raise InputError(
            f"a batch holds clouds of the shape {tuple(clouds[0].shape)}, not (points, channels); {_WAY_OUT}"
        )
    if (
        isinstance(labels, Tensor)
        and labels.dim() == 2
        and labels.shape[1] > 1
        and (labels.sum(1) - 1).abs().max() < 1e-3
    ):
        labels = labels.argmax(1)  # one-hot, or smoothed
    labels = None if labels is None else label_list(labels)
    if labels is not None and len(labels) != len(clouds):
        raise InputError(f"a batch has {len(clouds)} clouds but {len(labels)} labels; {_WAY_OUT}")
    return Opened([cloud.detach().cpu().clone() for cloud in clouds], labels, fields)


def _fields_of(graph: Any) -> Fields:
    """Gives each attribute of the points its channels: the position first, and then the normals, so that they turn.

    Three columns that repeat one of those, as where ``x`` is ``pos``, share its channels and so move with it.
    """
    if graph.pos is None:
        raise InputError(f"a graph has no pos, only {', '.join(graph.keys())}; {_WAY_OUT}")
    numbers = {
        key: value
        for key, value in graph.items()
        if isinstance(value, Tensor) and value.is_floating_point() and value.dim() == 2 and len(value) == len(graph.pos)
    }
    vectors = [key for key in ("pos", *_NORMAL_KEYS) if key in numbers]
    fields: dict[str, list[int]] = {}
    count = 0
    for key in dict.fromkeys([*vectors, *(key for key in numbers if key != "y")]):
        channels: list[int] = []
        while len(channels) < numbers[key].shape[1]:
            triple = numbers[key][:, len(channels) : len(channels) + 3]
            twin = next((own for own in vectors if own in fields and torch.equal(numbers[own], triple)), None)
            channels += fields[twin] if twin else [count]
            count += not twin
        fields[key] = channels
    return fields


def _cloud_of(graph: Any, fields: Fields) -> Tensor:
    cloud = graph.pos.new_zeros(len(graph.pos), 1 + max(max(channels) for channels in fields.values()))
    for key, channels in fields.items():
        cloud[:, list(channels)] = graph[key].to(cloud)
    return cloud
