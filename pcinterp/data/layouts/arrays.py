"""Data sets that are stored as arrays: one file, or a folder with files for each split."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pcinterp.data.catalogue import CLASS_LISTS, identify, read_class_names
from pcinterp.data.cloud_set import UNLABELLED, CloudSet, unique_names
from pcinterp.data.layouts.labels import as_labels, as_text
from pcinterp.data.layouts.source import SPLIT_WORD, WHOLE, Source, Wish, split_in
from pcinterp.data.preprocessing import AXES
from pcinterp.data.readers.arrays import ARRAY_FILES, HDF5_FILES, StoredArray, list_arrays
from pcinterp.data.readers.stacks import Row, Stack, find_stack, plain_key
from pcinterp.errors import InputError, blaming, require_choice

CLASS_FILES = ("shape_names.txt", "class_names.txt", "classes.txt")
LABEL_FILE = re.compile(r"(?<![a-z])(labels?|targets?)(?![a-z])|^y(_(train|val|test)[a-z]*)?$|^(train|val|test)_y$")

_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "cls", "class", "classid", "category", "arr1")
_CLASS_KEYS = ("classes", "classnames", "labelnames", "shapenames", "categories")
_NAME_KEYS = ("names", "name", "filenames", "ids")
_POINTS_WORD = re.compile(r"(?<![a-z])(points?|data|x|(point_?)?clouds?|pcs?|xyz)(?![a-z])", re.IGNORECASE)

log = logging.getLogger(__name__)


class ArrayFile:
    """What one file holds. With keys such as ``X_train`` or ``test/data``, it has splits of its own."""

    def __init__(self, path: Path) -> None:
        self.path, self.arrays = path, list_arrays(path)
        named = {split_in(array.key) for array in self.arrays if len(array.shape) == 3}
        self.splits = [] if None in named else sorted(filter(None, named))

    def _keys(self, split: str | None) -> dict[StoredArray, str]:
        if split is None:
            return {array: plain_key(array.key) for array in self.arrays}
        own = [array for array in self.arrays if split_in(array.key) in (split, None)]
        return {array: plain_key(SPLIT_WORD.sub("", array.key)) for array in own}

    def is_data_set(self) -> bool:
        """Whether it is more than one bare cloud."""
        if self.splits:
            return True
        keys = self._keys(None)
        return (stack := find_stack(keys)).batched or self._labels(keys, stack) is not None

    def clouds(self, split: str | None = None, classes: Sequence[str] | None = None) -> CloudSet:
        """``classes`` are those that the layout is known to have."""
        keys = self._keys(split)
        stack = find_stack(keys)
        stored_labels, labels = self._labels(keys, stack), np.full(len(stack), UNLABELLED)
        classes = classes or self._classes(keys)
        if stored_labels:
            labels, classes = as_labels(stored_labels.whole(), len(stack), classes)
        up = as_text(stated.whole())[0].lower() if (stated := _first(keys, ("up", "upaxis"))) else None
        if up is not None:
            require_choice("its up axis", up, AXES)
        rows = [Row(stack, number) for number in range(len(stack))]
        clouds = CloudSet("", self._names(keys, len(stack)), labels, rows, list(classes or ()) or None, up)
        return self._as_published(clouds, set(keys.values()))

    def _labels(self, keys: dict[StoredArray, str], stack: Stack) -> StoredArray | None:
        if self.path.suffix.lower() == ".npy":
            return self._labels_beside() if stack.batched else None
        # Labels of parts, one for each point, say nothing of a cloud's class.
        per_point = (len(stack), stack.size) if stack.batched else (stack.size,)
        fitting = {array: key for array, key in keys.items() if array.shape not in (per_point, (*per_point, 1))}
        return _first(fitting, _LABEL_KEYS)

    def _labels_beside(self) -> StoredArray | None:
        """``y_test.npy`` for ``X_test.npy``, ``test_labels.npy`` for ``test.npy``, or the folder's ``label.npy``."""
        stem = self.path.stem
        stems = [_POINTS_WORD.sub(word, stem) for word in ("labels", "label", "y", "Y")]
        stems += [f"{stem}_labels", f"{stem}_label", *("label", "labels") * bool(_POINTS_WORD.search(stem))]
        paths = (self.path.with_stem(other) for other in stems if other != stem)
        return next((list_arrays(path)[0] for path in paths if path.exists()), None)

    def _classes(self, keys: dict[StoredArray, str]) -> list[str] | None:
        if stored := _first(keys, _CLASS_KEYS):
            if len(set(names := as_text(stored.whole()))) < len(names):
                raise InputError(f"its {stored.key} must name each class once; name each cloud's class in labels")
            return names
        beside = [self.path.with_name(name) for name in CLASS_FILES if self.path.suffix.lower() != ".npz"]
        return next((read_class_names(path) for path in beside if path.exists()), None)

    def _names(self, keys: dict[StoredArray, str], count: int) -> list[str]:
        usable = {array: key for array, key in keys.items() if key == "names" or array.shape == (count,)}
        if stored := _first(usable, _NAME_KEYS):
            if len(names := as_text(stored.whole())) != count:
                raise InputError(f"has {count} clouds but {len(names)} names")
            return unique_names(names)
        if self.path.suffix.lower() == ".npz":
            return [f"cloud_{number}" for number in range(count)]
        return [f"{self.path.stem}_{number:04}" for number in range(count)]

    def _as_published(self, clouds: CloudSet, keys: set[str]) -> CloudSet:
        """PointNet's HDF5 copies of ModelNet40 and ShapeNet Part have y up. Others borrow their file names."""
        if clouds.up or not re.fullmatch(r"(ply_data_)?(train|val|test)\d+\.h5", self.path.name):
            return clouds
        folder = self.path.absolute().parent
        if not clouds.classes and folder.name == "modelnet40_ply_hdf5_2048" and clouds.labels.max() < 40:
            clouds = replace(clouds, classes=list(CLASS_LISTS["modelnet40"]))
        if not clouds.classes and "pid" in keys and (listing := folder / "all_object_categories.txt").exists():
            clouds = replace(clouds, classes=read_class_names(listing))
        if dataset := identify(clouds.classes):
            return replace(clouds, up="y", ordered=dataset.startswith("modelnet"))
        return clouds


def _first(keys: dict[StoredArray, str], wanted: Sequence[str]) -> StoredArray | None:
    return next((array for name in wanted for array, key in keys.items() if key == name), None)


def array_file(path: Path, wish: Wish) -> Source | None:
    if path.suffix.lower() not in ARRAY_FILES:
        return None
    file = ArrayFile(path)
    if path.suffix.lower() == ".npy" and not file.is_data_set():
        return None
    return Source({split: partial(file.clouds, split) for split in file.splits} or {WHOLE: file.clouds})


def holds_clouds(path: Path) -> bool:
    """Whether it is an array file, and not the labels of another."""
    labels = path.suffix.lower() == ".npy" and LABEL_FILE.search(path.stem.lower())
    return path.suffix.lower() in ARRAY_FILES and not path.name.startswith(".") and not labels


def split_arrays(folder: Path, wish: Wish) -> Source | None:
    """``train.npz``, ``ply_data_test0.h5``, ``X_val.npy`` or ``train/<any>.h5``."""
    entries = sorted(folder.iterdir())
    files: dict[str, list[Path]] = defaultdict(list)
    for entry in entries:
        if holds_clouds(entry) and (split := _split_of_file(entry)):
            files[split].append(entry)
        elif SPLIT_WORD.fullmatch(entry.name) and entry.is_dir():
            files[split_in(entry.name) or ""] += filter(holds_clouds, sorted(entry.iterdir()))
    files = {split: _own_to_split(paths) for split, paths in files.items() if paths}
    if not files:
        return None
    sample = (files.get("test") or next(iter(files.values())))[0]
    with blaming(sample.name, "damaged"):
        if not (SPLIT_WORD.fullmatch(sample.stem) and sample.suffix == ".npz") and not ArrayFile(sample).is_data_set():
            return None
    return Source({split: partial(_shards, paths) for split, paths in files.items()})


def _split_of_file(path: Path) -> str | None:
    fused = re.search("train|test", path.stem) if path.suffix.lower() in HDF5_FILES else None  # as in traindata.h5
    return split_in(path.stem) or (fused[0] if fused else None)


def _own_to_split(paths: list[Path]) -> list[Path]:
    """Of one type only, as the others are likely to be copies; ``test.npz`` also outranks ``test_noisy.npz``."""
    if exact := [path for path in paths if path.suffix == ".npz" and SPLIT_WORD.fullmatch(path.stem)]:
        return exact[:1]
    suffix = max((path.suffix.lower() for path in paths), key=ARRAY_FILES.index)
    return [path for path in paths if path.suffix.lower() == suffix]


def _shards(paths: list[Path]) -> CloudSet:
    sets = [array_clouds(path) for path in paths]
    if len({path.stem.rstrip("0123456789") for path, clouds in zip(paths, sets, strict=True) if len(clouds) > 1}) > 1:
        listing = ", ".join(path.name for path in paths[:6]) + ", ..." * (len(paths) > 6)
        log.warning("Took %s as one set; give one file if they are variants of the same objects.", listing)
    return joined(sets)


def array_clouds(path: Path) -> CloudSet:
    with blaming(path.name, "damaged"):
        clouds = ArrayFile(path).clouds()
    return replace(clouds, names=[path.stem]) if clouds.names == ["cloud_0"] else clouds  # a file for each cloud


def joined(sets: Sequence[CloudSet]) -> CloudSet:
    """One set, with the classes of all. Its labels, up axis and order are known only if those of each part are."""
    first = sets[0]
    labelled = [bool((clouds.labels != UNLABELLED).all()) for clouds in sets]
    if not all(labelled):
        if any(labelled):
            log.warning("Only some of the files have labels, so none are used.")
        sets = [replace(clouds, labels=np.full(len(clouds), UNLABELLED), classes=None) for clouds in sets]
    elif len({tuple(clouds.classes or ()) for clouds in sets}) > 1:
        if not all(clouds.classes for clouds in sets):
            raise InputError("only some of its files name their classes")
        classes = sorted({name for clouds in sets for name in clouds.classes or ()})
        sets = [clouds.relabelled(classes) for clouds in sets]
    if len({clouds.up for clouds in sets} - {None}) > 1:
        raise InputError("its files have different up axes")
    return CloudSet(
        "",
        unique_names(name for clouds in sets for name in clouds.names),
        np.concatenate([clouds.labels for clouds in sets]),
        [item for clouds in sets for item in clouds.items],
        sets[0].classes,
        first.up if all(clouds.up for clouds in sets) else None,
        all(clouds.ordered for clouds in sets),
    )
