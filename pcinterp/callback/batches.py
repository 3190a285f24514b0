"""Picks a fixed, class-balanced set of clouds from anyone's data loader."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from pcinterp.data.cloud_set import classes_in_turn
from pcinterp.errors import InputError

Unpack = Callable[[Any], tuple[Any, Any]]

_MOST_SCANNED = 4096
_POINT_KEYS = ("points", "pos", "xyz", "pointcloud", "point_cloud", "cloud", "coord", "data", "x")
_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "category")


@dataclass(frozen=True)
class Sample:
    name: str
    points: Tensor  # (N, C)
    label: int
    form: str  # the ``input`` of ``pcinterp.wrap`` that its batch suggests


def _entry(batch: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    if key := next((key for key in keys if key in batch), None):
        return batch[key]
    raise InputError(
        f"the batch has the keys {list(batch)} but none of {', '.join(keys)}; pass unpack= to the callback"
    )


def _clouds_of(batch: Any, unpack: Unpack | None) -> tuple[list[Tensor], Any, str]:
    if unpack:
        points, labels = unpack(batch)
    elif hasattr(batch, "to_data_list"):
        graphs = batch.to_data_list()
        extras = [getattr(graph, "normal", None) if graph.x is None else graph.x for graph in graphs]
        clouds = [
            g.pos if extra is None else torch.cat([g.pos, extra], 1) for g, extra in zip(graphs, extras, strict=True)
        ]
        return clouds, batch.y, "pyg_batch"
    elif isinstance(batch, Mapping):
        points, labels = _entry(batch, _POINT_KEYS), _entry(batch, _LABEL_KEYS)
    elif isinstance(batch, tuple | list) and len(batch) >= 2:
        points, labels = batch[:2]
    else:
        raise InputError(
            f"cannot find points and labels in a {type(batch).__name__} batch; pass unpack= to the callback"
        )
    if len(points[0]) < points[0].shape[-1]:
        return [cloud.T for cloud in points], labels, "bcn"
    return list(points), labels, "bnc"


def _batches(loader: Any) -> Iterator[tuple[str | None, Any]]:
    """Read from the data set itself, so that neither shuffling nor the number of ranks has a say."""
    if not isinstance(loader, DataLoader):
        yield from ((None, batch) for batch in islice(loader, _MOST_SCANNED))
        return
    dataset: Any = loader.dataset
    names = getattr(dataset, "names", None)
    if isinstance(dataset, IterableDataset):
        items: Any = ((None, item) for item in islice(dataset, _MOST_SCANNED))
    else:
        indices = np.linspace(0, len(dataset) - 1, min(len(dataset), _MOST_SCANNED)).round().astype(int).tolist()
        named = names is not None and len(set(names)) == len(dataset)
        items = ((str(names[i]) if named else f"cloud_{i}", dataset[i]) for i in indices)  # type: ignore[index]
    for name, item in items:
        yield (None, loader.collate_fn(item)) if loader.batch_sampler is None else (name, loader.collate_fn([item]))


def choose_samples(
    loader: Any, count: int | None, most: int, unpack: Unpack | None, prepare: Callable[[Any], Any]
) -> list[Sample]:
    """``count`` clouds, class by class in turn; by default the first of each class, up to ``most``."""
    by_class: dict[int, list[Sample]] = {}
    seen = 0
    for name, batch in _batches(loader):
        clouds, labels, form = _clouds_of(prepare(batch), unpack)
        labels = torch.as_tensor(labels).flatten().tolist()
        if len(labels) != len(clouds):
            raise InputError(f"a batch has {len(clouds)} clouds but {len(labels)} labels; pass unpack= to the callback")
        for cloud, label in zip(clouds, map(int, labels), strict=True):
            if len(own := by_class.setdefault(label, [])) < (count or 1):
                own.append(Sample(name or f"cloud_{seen}", cloud.detach().float().cpu().clone(), label, form))
            seen += 1
    samples = [sample for own in by_class.values() for sample in own]
    return [samples[i] for i in classes_in_turn(np.array([sample.label for sample in samples]))[: count or most]]
