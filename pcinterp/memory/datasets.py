"""Takes a fixed, class-balanced sample from anyone's data set or loader."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset, default_collate

from pcinterp.data.catalogue import identify
from pcinterp.data.cloud_set import UNLABELLED, CloudSet, classes_in_turn
from pcinterp.errors import InputError, blaming
from pcinterp.games.isolation import device_of, isolated, preserved_generators, seed_generators
from pcinterp.memory.arrays import as_array, with_labels
from pcinterp.memory.batches import Opened, Unpack, open_batch
from pcinterp.memory.samplers import visited
from pcinterp.networks.wrapping import Fields, wrap

_MOST_SCANNED = 4096
_KEPT_PER_CLASS = 60
_MOST_CHANNELS = 16  # with more, the shape alone does not tell points from channels
_HOST = torch.device("cpu")


@dataclass(frozen=True)
class Sampled:
    clouds: CloudSet  # each (N, C)
    form: str | None = None  # the ``input`` of ``pcinterp.wrap`` that its batches have
    fields: Fields | None = None
    named: bool = False  # its labels were text
    known: Mapping[str, Any] = field(default_factory=dict)  # entries of a ``DataDescription`` that its maker can give


def read_dataset(
    source: Any,
    network: Callable[..., Any],
    wanted: int | None = 0,
    unpack: Unpack | None = None,
    prepare: Callable[[Any], Any] = lambda batch: batch,
) -> Sampled:
    """Enough clouds to choose ``wanted`` from, or all for None. ``prepare`` is applied to each batch.

    A loader's data set is read directly, so that shuffling and the number of ranks have no say.
    """
    dataset = source.dataset if isinstance(source, DataLoader) else source
    most = None if wanted is None else max(wanted, _KEPT_PER_CLASS)
    kept: dict[Any, list[tuple[int, str, Tensor]]] = {}
    numbers, opened = count(), Opened([], None)
    with preserved_generators(_HOST):
        seed_generators(0, _HOST)  # a data set may sample its points at random
        for name, batch in _batches(source, dataset, most):
            opened = open_batch(prepare(batch), unpack, opened.fields)
            for cloud, label in zip(opened.clouds, opened.labels or [None] * len(opened.clouds), strict=True):
                number = next(numbers)
                ignored = isinstance(label, int | float) and label < 0  # as losses ignore -100
                if not ignored and (most is None or len(kept.get(label, ())) < most):
                    kept.setdefault(label, []).append((number, name or f"cloud_{number}", cloud))
    if not kept:
        raise InputError("the data gave no clouds" + " with a label of 0 or more" * bool(opened.clouds))

    entries = sorted((*entry, label) for label, own in kept.items() for entry in own)
    _, names, clouds, labels = map(list, zip(*entries, strict=True))
    first = not opened.fields and _channels_first(clouds[0], network)
    items = [as_array(cloud.T if first else cloud) for cloud in clouds]
    classes = _classes_of(dataset)
    found = CloudSet("the data", names, np.full(len(items), UNLABELLED), items, classes, dataset=identify(classes))
    found, named = with_labels(found, None if None in kept else labels)
    return Sampled(found, "pyg_batch" if opened.fields else "bcn" if first else "bnc", opened.fields, named)


def _classes_of(dataset: Any) -> list[str] | None:
    classes = getattr(dataset, "classes", None) or getattr(getattr(dataset, "dataset", None), "classes", None)
    if isinstance(classes, dict) and sorted(map(str, classes.values())) == sorted(map(str, range(len(classes)))):
        classes = sorted(classes, key=classes.__getitem__)
    return list(classes) if isinstance(classes, list | tuple) and all(isinstance(c, str) for c in classes) else None


def _unchanged(item: Any) -> Any:
    return item


def _collated(items: list[Any]) -> Any:
    if not hasattr(items[0], "pos"):
        return default_collate(items)
    from torch_geometric.data import Batch

    return Batch.from_data_list(items)


def _batches(source: Any, dataset: Any, most: int | None) -> Iterator[tuple[str | None, Any]]:
    """Batches of one where that can be done, each with its cloud's name if it has one."""
    loader = source if isinstance(source, DataLoader) else None
    if hasattr(source, "pos") and not hasattr(source, "indices"):  # a graph, or a batch of graphs
        yield None, source if hasattr(source, "to_data_list") else _collated([source])
        return
    if isinstance(dataset, IterableDataset):
        workers = (
            min(loader.num_workers, 1) if loader is not None else 0
        )  # it may rely on being in a worker; one gets it all
        stream = DataLoader(dataset, None, num_workers=workers, collate_fn=_unchanged)
        items: Any = ((None, item) for item in islice(stream, _MOST_SCANNED))
    elif hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and not isinstance(dataset, dict):
        names = getattr(dataset, "names", None)
        named = isinstance(names, Sequence | np.ndarray) and len(set(names)) == len(dataset)
        chosen = _worth_reading(dataset, np.arange(len(dataset)) if loader is None else visited(loader), most)
        items = ((str(names[i]) if named else f"cloud_{i}", dataset[i]) for i in chosen)  # type: ignore[index]
    elif hasattr(source, "__iter__") and not isinstance(source, dict):
        yield from ((None, batch) for batch in islice(source, _MOST_SCANNED))
        return
    else:
        raise InputError(f"data must be arrays, a path, a Dataset or a DataLoader, got a {type(source).__name__}")
    with blaming("the data", "cannot be read"):
        for name, item in items:
            if loader is not None and loader.batch_sampler is None:  # its items are batches already
                yield None, loader.collate_fn(item)
            else:
                yield name, (_collated if loader is None else loader.collate_fn)([item])


def _worth_reading(dataset: Any, indices: np.ndarray, most: int | None) -> list[int]:
    """Where the labels can be had without the clouds, only the clouds that may be wanted are read."""
    if most is None:
        return indices.tolist()
    for key in ("labels", "label", "targets", "y"):
        labels = getattr(dataset, key, None)
        if isinstance(labels, Tensor | np.ndarray | list) and as_array(labels).size == len(dataset):
            return sorted(indices[classes_in_turn(as_array(labels).ravel()[indices])[: 4 * most]].tolist())
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), _MOST_SCANNED)).round().astype(int)].tolist()


def _channels_first(cloud: Tensor, network: Callable[..., Any]) -> bool:
    """Where the shape leaves it open, the points' axis is the one whose order the network cares least about."""
    rows, columns = cloud.shape
    if min(rows, columns) <= _MOST_CHANNELS and max(rows, columns) >= 2 * min(rows, columns):
        return rows < columns
    model = wrap(getattr(network, "model", network) if hasattr(network, "other_forms") else network, "bnc")
    device = device_of(nn.ModuleList([model]))
    batch = torch.stack([cloud, cloud.roll(1, 0), cloud.roll(1, 1)]).float().to(device)
    try:
        with isolated(model, device):
            scores = model(batch)
    except Exception:  # the model takes another form than the batches have; its first call will show which
        return rows < columns
    return bool((scores[2] - scores[0]).norm() < (scores[1] - scores[0]).norm())
