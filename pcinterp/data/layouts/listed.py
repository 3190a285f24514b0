"""The public layouts that list their clouds by name. Both have y up."""

import json
import logging
import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from pcinterp.data.catalogue import SHAPENET_PART, SHAPENET_SYNSETS, read_class_names
from pcinterp.data.cloud_set import CloudSet
from pcinterp.data.layouts.source import POOL, SPLITS, Source, Wish
from pcinterp.data.readers.text import decoded
from pcinterp.errors import InputError

Entry = tuple[str, int, list[tuple[str, str]]]  # name, label, and each subfolder and file name that it may have

log = logging.getLogger(__name__)


def listed_modelnet(folder: Path, wish: Wish) -> Source | None:
    for number in (40, 10) if wish.classes == 40 else (10, 40):
        lists = {split: path for split in SPLITS if (path := folder / f"modelnet{number}_{split}.txt").exists()}
        if lists:
            classes = read_class_names(folder / f"modelnet{number}_shape_names.txt")
            return Source({split: partial(_modelnet_list, path, classes) for split, path in lists.items()})
    return None


def _modelnet_list(listing: Path, classes: list[str]) -> CloudSet:
    entries = []
    for name in decoded(listing).split():
        if (kind := name.rpartition("_")[0]) not in classes:
            raise InputError(f"{listing.name} lists {name}, which is of none of its classes")
        entries.append((name, classes.index(kind), [(kind, f"{name}.npy"), (kind, f"{name}.txt")]))
    return _present(listing.parent, entries, classes, ordered=True)


def shapenet_part(folder: Path, wish: Wish) -> Source | None:
    if not (folder / "train_test_split").is_dir():
        return None
    classes = list(SHAPENET_SYNSETS if wish.classes == 16 else SHAPENET_PART)
    if wish.variant and wish.asked_classes != len(classes):
        raise InputError(f"`variant` must be 10 or 16, got {wish.variant!r:.60}")
    lists = {split: folder / "train_test_split" / f"shuffled_{split}_file_list.json" for split in SPLITS}
    parts = {split: [path] for split, path in lists.items() if path.exists()}
    parts[POOL] = parts.get("train", []) + parts.get("val", [])
    return Source({name: partial(_shapenet_lists, folder, paths, classes) for name, paths in parts.items()})


def _shapenet_lists(folder: Path, listings: list[Path], classes: list[str]) -> CloudSet:
    labels, entries = {SHAPENET_SYNSETS[name]: label for label, name in enumerate(classes)}, []
    for listing in listings:
        for entry in sorted(json.loads(listing.read_bytes())):
            synset, name = entry.split("/")[-2:]
            if synset in labels:
                entries.append((name, labels[synset], [(synset, f"{name}.txt"), (f"{synset}/points", f"{name}.pts")]))
    return _present(folder, entries, classes, ordered=False)


def _present(folder: Path, entries: list[Entry], classes: Sequence[str], ordered: bool) -> CloudSet:
    """The listed clouds that have a file."""

    @cache
    def files_in(subfolder: str) -> set[str]:
        return set(os.listdir(folder / subfolder)) if (folder / subfolder).is_dir() else set()  # noqa: PTH208

    names, labels, paths = [], [], []
    for name, label, places in entries:
        if path := next((folder / place / file for place, file in places if file in files_in(place)), None):
            names.append(name)
            labels.append(label)
            paths.append(path)
    if 0 < len(names) < len(entries):
        log.warning("Only %d of the %d listed clouds are there.", len(names), len(entries))
    return CloudSet("", names, np.array(labels, int), paths, classes, "y", ordered)
