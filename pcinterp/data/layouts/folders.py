"""Anyone's own files: one of them, a folder of them, or a folder for each class."""

import os
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcinterp.data.catalogue import SCANOBJECTNN, identify
from pcinterp.data.cloud_set import UNLABELLED, CloudSet, unique_names
from pcinterp.data.layouts.arrays import CLASS_FILES, ArrayFile, array_clouds, holds_clouds, joined
from pcinterp.data.layouts.source import POOL, SPLIT_WORD, SPLITS, WHOLE, Source, Wish, split_in
from pcinterp.data.readers import EXTENSIONS
from pcinterp.data.readers.arrays import ARRAY_FILES
from pcinterp.errors import InputError, blaming

_NO_CLOUD = re.compile(r"\..*|__MACOSX.*|(readme|licen[cs]e)(\.\w+)?|.*shape_names.*", re.IGNORECASE)
_BESIDE_A_SCAN = re.compile(r"_(indices|part)\.bin$")  # in ScanObjectNN's raw objects
_MOST_LOOKED_INTO = 100


class _Entry(NamedTuple):
    path: Path
    kind: str | None
    split: str | None


def unpacked_modelnet(folder: Path, wish: Wish) -> Source | None:
    """The folder that the ``ModelNet`` DataModule downloads to."""
    archives = [folder / f"ModelNet{number}" for number in ((40, 10) if wish.classes == 40 else (10, 40))]
    return next((own_files(archive) for archive in archives if archive.is_dir()), None)


def own_files(path: Path) -> Source:
    """<class>/<file>, <class>/<split>/<file> or <split>/<class>/<file>. Files in no class folder have no labels."""
    if path.is_file():
        return Source({WHOLE: partial(_unlabelled, [path])})
    if not (files := _cloud_files(os.fspath(path))):
        raise InputError(f"holds no clouds; the known file types are {', '.join(EXTENSIONS)}")
    entries = _entries(path, [parts for parts in files if len(parts) > 1] or files)
    classes = _classes(entries)
    parts = {WHOLE: entries}
    if any(entry.split for entry in entries):
        parts = {split: [entry for entry in entries if (entry.split or "train") == split] for split in SPLITS}
        parts[POOL] = [entry for entry in entries if entry.split != "test"]
    return Source({name: partial(_listed, chosen, classes) for name, chosen in parts.items() if chosen})


def _cloud_files(folder: str) -> list[tuple[str, ...]]:
    """Paths under the folder, as their parts; a ``glob`` would not follow links to class folders."""
    files: list[tuple[str, ...]] = []
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in scan}
    for name, entry in entries.items():
        if _NO_CLOUD.fullmatch(name) or name in CLASS_FILES:
            continue
        if entry.is_dir():
            files += [(name, *parts) for parts in _cloud_files(entry.path)]
        elif name.lower().endswith(EXTENSIONS):
            scan_name = _BESIDE_A_SCAN.sub(".bin", name)
            if scan_name == name or scan_name not in entries:
                files.append((name,))
    return sorted(files)


def _entries(root: Path, files: list[tuple[str, ...]]) -> list[_Entry]:
    places = {}
    for folders in {parts[:-1] for parts in files}:
        splits = [split_in(name) for name in folders if SPLIT_WORD.fullmatch(name)]
        kind = next((name for name in folders if not SPLIT_WORD.fullmatch(name)), None)
        split = next((split for split in reversed(SPLITS) if split in splits), None)
        places[folders] = root.joinpath(*folders), kind, split
    return [_Entry(places[parts[:-1]][0] / parts[-1], *places[parts[:-1]][1:]) for parts in files]


def _classes(entries: list[_Entry]) -> list[str]:
    classes = sorted({entry.kind for entry in entries if entry.kind})
    if classes and (stray := next((entry.path for entry in entries if not entry.kind), None)):
        raise InputError(f"{stray.parent.name}/{stray.name} is in no class folder")
    raw_scans = identify(classes) == "scanobjectnn" and all(entry.path.suffix == ".bin" for entry in entries)
    return list(SCANOBJECTNN) if raw_scans else classes


def _listed(entries: list[_Entry], classes: list[str]) -> CloudSet:
    paths = [entry.path for entry in entries]
    if not classes:
        return _loose(paths)
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[entry.kind or ""] for entry in entries])
    modelnet = identify(classes) in ("modelnet10", "modelnet40")
    up = "z" if modelnet and all(path.suffix.lower() == ".off" for path in paths) else None
    return CloudSet("", unique_names(path.stem for path in paths), labels, paths, classes, up)


def _unlabelled(paths: list[Path]) -> CloudSet:
    return CloudSet("", unique_names(path.stem for path in paths), np.full(len(paths), UNLABELLED), paths)


def _loose(paths: list[Path]) -> CloudSet:
    """An array file may hold many clouds. Where there are many such files, the first speaks for all."""
    arrays = [path for path in paths if holds_clouds(path)]
    if len(arrays) > _MOST_LOOKED_INTO:
        data_sets = set(arrays if _is_data_set(arrays[0]) else ())
    else:
        data_sets = set(filter(_is_data_set, arrays))
    if not data_sets:
        return _unlabelled(paths)
    kept = [path for path in paths if path.suffix.lower() not in ARRAY_FILES or holds_clouds(path)]
    return joined([array_clouds(path) if path in data_sets else _unlabelled([path]) for path in kept])


def _is_data_set(path: Path) -> bool:
    try:
        with blaming(path, "damaged"):
            return ArrayFile(path).is_data_set()
    except InputError:  # it is named if it is ever read
        return False
