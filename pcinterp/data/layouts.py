"""Recognises how a data set is laid out, and lists its clouds in an order that is the same everywhere."""

import json
import logging
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pcinterp.data.catalogue import MODELNET10, SHAPENET_PART, SHAPENET_SYNSETS, identify
from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.data.readers import EXTENSIONS, require_file
from pcinterp.data.shapes import make_shapes
from pcinterp.errors import MAX_ARRAY_BYTES, InputError, blaming, require_choice

SPLITS = ("train", "val", "test")
BUILT_IN = "shapes"

log = logging.getLogger(__name__)


class MissingSplit(InputError):
    """The data set exists, but has no such split."""


def open_clouds(
    source: str | PathLike[str],
    split: str = "test",
    variant: str | None = None,
    val_fraction: float = 0.1,
    split_seed: int = 0,
    *,
    outputs: int | None = None,
) -> CloudSet:
    """A file, a folder in any known layout, or the built-in ``shapes``.

    ``val`` is held out of the training set, and ``train`` is the rest. A file, or a folder with no splits of its
    own, is all ``test``. ``variant`` picks ModelNet 10 or 40 where a layout holds both, and
    ``outputs``, the network's number of classes, does so if it is not given.
    """
    require_choice("split", split, SPLITS)
    if variant is not None:
        require_choice("`variant`", variant, ("10", "40"))
    clouds = open_pool(source, "test" if split == "test" else "train", int(variant) if variant else outputs)
    return clouds if split == "test" else clouds.split(val_fraction, split_seed)[split == "val"]


def open_pool(source: str | PathLike[str], split: str, variant: int | None = None) -> CloudSet:
    path = Path(source)
    if str(source) == BUILT_IN and not path.exists():
        return make_shapes(split)
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    with blaming(source, "damaged, or not in a known layout"):
        clouds = replace(_open_file(path), divided=False) if path.is_file() else _open_folder(path, split, variant)
    if clouds and variant == 10 and identify(clouds.classes) == "modelnet40":
        clouds = _keep_classes(clouds, MODELNET10)
    if not clouds:
        raise MissingSplit(f"{source}: holds no {split} clouds; choose another split (--split)")
    return replace(clouds, origin=str(source), dataset=identify(clouds.classes))


def _open_file(path: Path) -> CloudSet:
    if path.suffix.lower() == ".npz":
        return _arrays(path)
    if path.suffix.lower() in (".h5", ".hdf5"):
        return _hdf5([path])
    return CloudSet("", [path.stem], np.array([UNLABELLED]), [path])


def _open_folder(folder: Path, split: str, variant: int | None) -> CloudSet | None:
    if any((folder / f"{name}.npz").exists() for name in ("train", "test")):
        return _arrays(path) if (path := folder / f"{split}.npz").exists() else None
    for number in (40, 10) if variant == 40 else (10, 40):
        if any((folder / f"modelnet{number}_{name}.txt").exists() for name in ("train", "test")):
            return _listed_modelnet(folder, f"modelnet{number}", split)
    if any(folder.glob("*.h5")):
        return _hdf5(sorted(folder.glob(f"*{split}*.h5")))
    if (folder / "train_test_split").is_dir():
        return _shapenet_part(folder, split)
    return _class_folders(folder, split)


def _text(values: np.ndarray) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values.ravel().tolist()]


def _arrays(path: Path) -> CloudSet:
    require_file(path, MAX_ARRAY_BYTES)
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_ARRAY_BYTES // 2**30} GiB")
    with np.load(path, allow_pickle=False) as archive:
        if "points" not in archive:
            raise InputError(f"has no array named points, only {', '.join(archive)}")
        arrays = {key: archive[key] for key in ("points", "labels", "names", "classes", "up") if key in archive}
    points = arrays["points"][None] if arrays["points"].ndim == 2 else arrays["points"]
    if points.ndim != 3:
        raise InputError(f"points must have the shape (clouds, points, 3 or more), got {points.shape}")
    names = _text(arrays["names"]) if "names" in arrays else [f"cloud_{i}" for i in range(len(points))]
    classes = _text(arrays["classes"]) if "classes" in arrays else None
    labels = _labels(arrays["labels"], classes) if "labels" in arrays else np.full(len(points), UNLABELLED)
    for key, count in (("labels", len(labels)), ("names", len(names))):
        if count != len(points):
            raise InputError(f"has {len(points)} clouds but {count} {key}")
    up = _text(arrays["up"])[0] if "up" in arrays else None
    return CloudSet("", _unique(names), labels, list(points), classes, up)


def _labels(labels: np.ndarray, classes: Sequence[str] | None) -> np.ndarray:
    labels = labels.ravel()
    if labels.dtype.kind not in "fiub" or (labels != labels.astype(int)).any():
        raise InputError("labels must be whole numbers")
    if len(wrong := labels[(labels < 0) | (labels >= (len(classes) if classes else np.inf))]):
        raise InputError(f"the label {wrong[0]} is out of range" + (f" for {len(classes)} classes" if classes else ""))
    return labels.astype(int)


def _unique(names: Iterable[str]) -> list[str]:
    """Repeats of a name are numbered."""
    counts: dict[str, int] = {}
    unique = []
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        unique.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return unique


def _words(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").split()


def _keep_classes(clouds: CloudSet, classes: Sequence[str]) -> CloudSet:
    assert clouds.classes
    renumbered = np.array([classes.index(name) if name in classes else -1 for name in clouds.classes])[clouds.labels]
    return replace(clouds, labels=renumbered, classes=list(classes)).subset(np.flatnonzero(renumbered >= 0))


def _hdf5(files: list[Path]) -> CloudSet:
    import h5py

    names, labels, items = [], [np.zeros(0, int)], []
    listing = files[0].with_name("shape_names.txt") if files else None
    classes = _words(listing) if listing and listing.exists() else None
    for path in files:
        with h5py.File(path) as file:
            if file["data"].nbytes > MAX_ARRAY_BYTES:
                raise InputError(f"{path.name} unpacks to more than the limit of {MAX_ARRAY_BYTES // 2**30} GiB")
            items += list(np.concatenate([file[key][:] for key in ("data", "normal") if key in file], -1))
            labels.append(_labels(file["label"][:], classes))
        names += [f"{path.stem}_{i:04}" for i in range(len(labels[-1]))]
    return CloudSet("", names, np.concatenate(labels), items, classes, "y", ordered=True)


def _present(listed: list[tuple[str, int, list[Path]]], classes: Sequence[str], ordered: bool) -> CloudSet:
    """The listed clouds that have a file at one of their possible paths. Both layouts that list have y up."""
    found = [(name, label, next(filter(Path.exists, paths), None)) for name, label, paths in listed]
    kept = [(name, label, path) for name, label, path in found if path]
    if kept and len(kept) < len(listed):
        log.warning("Only %d of the %d listed clouds are there.", len(kept), len(listed))
    labels = np.array([label for _, label, _ in kept], int)
    return CloudSet("", [name for name, _, _ in kept], labels, [path for _, _, path in kept], classes, "y", ordered)


def _listed_modelnet(folder: Path, prefix: str, split: str) -> CloudSet:
    classes, listed = _words(folder / f"{prefix}_shape_names.txt"), []
    for name in _words(listing) if (listing := folder / f"{prefix}_{split}.txt").exists() else ():
        kind = name.rpartition("_")[0]
        listed.append((name, classes.index(kind), [folder / kind / f"{name}{suffix}" for suffix in (".npy", ".txt")]))
    return _present(listed, classes, ordered=True)


def _shapenet_part(folder: Path, split: str) -> CloudSet:
    synsets, listed = [SHAPENET_SYNSETS[name] for name in SHAPENET_PART], []
    for part in ("train", "val") if split == "train" else ("test",):
        for entry in sorted(json.loads((folder / "train_test_split" / f"shuffled_{part}_file_list.json").read_bytes())):
            synset, name = entry.split("/")[-2:]
            if synset in synsets:
                paths = [folder / synset / f"{name}.txt", folder / synset / "points" / f"{name}.pts"]
                listed.append((name, synsets.index(synset), paths))
    return _present(listed, list(SHAPENET_PART), ordered=False)


def _cloud_files(folder: Path) -> list[tuple[str, ...]]:
    """Paths under the folder, as their parts; a ``glob`` would not follow links to class folders."""
    files = []
    for entry in folder.iterdir():
        if (
            entry.name.startswith((".", "__MACOSX"))
            or entry.stem.lower() in ("readme", "license")
            or "shape_names" in entry.name
        ):
            continue
        if entry.is_dir():
            files += [(entry.name, *parts) for parts in _cloud_files(entry)]
        elif entry.suffix.lower() in EXTENSIONS:
            files.append((entry.name,))
    return sorted(files)


def _class_folders(folder: Path, split: str) -> CloudSet:
    """<class>/<file>, <class>/<split>/<file> or <split>/<class>/<file>; files with no subfolder have no labels."""
    files = _cloud_files(folder)
    if not files:
        raise InputError(f"holds no clouds; the known file types are {', '.join(EXTENSIONS)}")
    if all(len(parts) == 1 for parts in files):
        names = _unique(Path(name).stem for (name,) in files)
        return CloudSet("", names, np.full(len(files), UNLABELLED), [folder / name for (name,) in files])
    entries = []
    for parts in (parts for parts in files if len(parts) > 1):
        splits = [part.lower() for part in parts[:-1] if part.lower() in SPLITS]
        kind = next((part for part in parts[:-1] if part.lower() not in SPLITS), None)
        if kind is None:
            raise InputError(f"{'/'.join(parts)} is in no class folder")
        entries.append((kind, "test" if "test" in splits else "train" if splits else None, folder.joinpath(*parts)))
    classes, divided = sorted({kind for kind, _, _ in entries}), any(own for _, own, _ in entries)
    chosen = [(kind, path) for kind, own, path in entries if not divided or (own or "train") == split]
    archive = identify(classes) and all(path.suffix.lower() == ".off" for _, path in chosen)
    labels = np.array([classes.index(kind) for kind, _ in chosen], int)
    names, paths = _unique(path.stem for _, path in chosen), [path for _, path in chosen]
    return CloudSet("", names, labels, paths, classes, "z" if archive else None, divided=divided)
