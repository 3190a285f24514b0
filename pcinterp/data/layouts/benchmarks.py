"""Benchmarks that hold the same objects several times over. One variant is chosen; they are never merged."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from pcinterp.data.catalogue import CLASS_LISTS, SCANOBJECTNN, plain_name
from pcinterp.data.cloud_set import CloudSet
from pcinterp.data.layouts.arrays import ArrayFile
from pcinterp.data.layouts.source import WHOLE, Source, Wish

_SCAN_ENDINGS = {
    "_augmentedrot_scale75": "PB_T50_RS",
    "": "OBJ_BG",
    "_augmentedrot": "PB_T50_R",
    "_augmented25rot": "PB_T25_R",
    "_augmented25_norot": "PB_T25",
}
_SCAN_FILE = re.compile(rf"(train|test)(?:ing)?_objectdataset({'|'.join(_SCAN_ENDINGS)})\.h5")
_SCAN_FOLDER = re.compile(r"(main_split|split\d)(_nobg)?")
_SCAN_STANDARD = ("PB_T50_RS", "OBJ_BG", "OBJ_ONLY")

# ModelNet-C (Ren et al., 2022) in HDF5, and ModelNet40-C (Sun et al., 2022) in NumPy files beside label.npy.
_CORRUPTION_FILE = re.compile(
    r"(clean|(?:scale|jitter|rotate|(?:add|dropout)_(?:global|local))_\d)\.h5"
    r"|data_(original|(?:uniform|gaussian|background|impulse|upsampling|shear|rotation|cutout|occlusion|lidar"
    r"|density(?:_inc)?|distortion(?:_rbf(?:_inv)?)?)_\d)\.npy"
)
_TELLING_CORRUPTION = re.compile(r"add_|dropout_|background|impulse|upsampling|cutout|density_inc|distortion_rbf")
# Other test sets have been corrupted under the same file names: a word of the folder's name, and the set's size.
_CORRUPTED = {
    "modelnet40": ("modelnet", 2468),
    "scanobjectnn": ("scanobj", 2882),
    "shapenet_part16": ("shapenet", 2874),
}


def scanobjectnn(path: Path, wish: Wish) -> Source | None:
    """One file, a split's folder, or the folder of those, with or without ``h5_files`` between."""
    variants: dict[str, dict[str, Path]] = defaultdict(dict)
    for file, found in scanobjectnn_files(path).items():
        name = _scan_variant(_SCAN_ENDINGS[found[2]], file.absolute().parent.name, path not in (file, file.parent))
        variants[name][WHOLE if file == path else found[1]] = file
    if not variants:
        return None
    chosen = wish.choose(sorted(variants, key=lambda name: ("/" in name, "nobg" in name, name)), _SCAN_STANDARD)
    return Source({part: partial(_scans, file) for part, file in variants[chosen].items()}, chosen)


def scanobjectnn_files(path: Path) -> dict[Path, re.Match[str]]:
    parents = [folder for folder in (path, path / "h5_files") if folder.is_dir()]
    splits = [folder for parent in parents for folder in parent.glob("*split*") if _SCAN_FOLDER.fullmatch(folder.name)]
    files = [path] if path.is_file() else [file for folder in (*parents, *splits) for file in folder.glob("*.h5")]
    return {file: found for file in files if (found := _SCAN_FILE.fullmatch(file.name))}


def _scan_variant(name: str, folder: str, among_splits: bool) -> str:
    """The files with and without background have the same names; only their folder tells them apart."""
    if folder.endswith("_nobg"):
        name = "OBJ_ONLY" if name == "OBJ_BG" else f"{name}_nobg"
    return f"{folder.removesuffix('_nobg')}/{name}" if among_splits and folder.startswith("split") else name


def _scans(file: Path) -> CloudSet:
    return replace(ArrayFile(file).clouds(classes=SCANOBJECTNN), up="y")


def corruptions(path: Path, wish: Wish) -> Source | None:
    """One file of ModelNet-C or its kin, or their folder. Added points come last, so no prefix is a fair sample."""
    if path.is_file() and not _CORRUPTION_FILE.fullmatch(path.name):
        return None
    folder = path.absolute().parent if path.is_file() else path.absolute()
    matches = filter(None, (_CORRUPTION_FILE.fullmatch(file.name) for file in sorted(folder.iterdir())))
    files = {found[1] or found[2]: folder / found[0] for found in matches}
    named = next((dataset for dataset, (word, _) in _CORRUPTED.items() if word in plain_name(folder.name)), None)
    # Anyone may have a clean.h5 or a scale_1.h5.
    if not files or not (any(map(_TELLING_CORRUPTION.match, files)) or (named and folder.name.lower().endswith("c"))):
        return None
    offered = [name for name, file in files.items() if path.is_dir() or file.name == path.name]
    chosen = wish.choose(offered, ("clean", "original"))
    return Source({"test": partial(_corrupted, files[chosen], named)}, chosen)


def _corrupted(file: Path, dataset: str | None) -> CloudSet:
    arrays = ArrayFile(file)
    clouds = arrays.clouds()
    dataset = dataset or next((name for name, (_, size) in _CORRUPTED.items() if size == len(clouds)), None)
    if not dataset and 16 <= clouds.labels.max() < 40:  # too many classes for the other two
        dataset = "modelnet40"
    return replace(arrays.clouds(classes=CLASS_LISTS.get(dataset or "")), up="y")
