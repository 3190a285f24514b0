"""Tries each layout in turn."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from pcinterp.data.cloud_set import CloudSet
from pcinterp.data.layouts.arrays import array_file, split_arrays
from pcinterp.data.layouts.benchmarks import corruptions, scanobjectnn
from pcinterp.data.layouts.folders import own_files, unpacked_modelnet
from pcinterp.data.layouts.listed import listed_modelnet, shapenet_part
from pcinterp.data.layouts.source import SPLITS, Source, Wish
from pcinterp.data.shapes import make_shapes
from pcinterp.errors import InputError, blaming, require_choice

BUILT_IN = "shapes"

# Each gives None for a path that is not in its layout. The more particular ones come first.
_FILE_LAYOUTS = (scanobjectnn, corruptions, array_file)
_FOLDER_LAYOUTS = (scanobjectnn, corruptions, listed_modelnet, split_arrays, shapenet_part, unpacked_modelnet)


def open_clouds(
    source: str | PathLike[str],
    split: str = "test",
    variant: str | None = None,
    val_fraction: float | None = None,
    split_seed: int = 0,
    *,
    outputs: int | None = None,
    trained_variant: str | None = None,
) -> CloudSet:
    """The clouds of a file, a folder in any known layout, or the built-in ``shapes``. None is read yet.

    Args:
        source: see ``docs/data.md``. A source with no splits of its own is all ``test``.
        split: ``train``, ``val`` or ``test``.
        variant: a ScanObjectNN variant, a ModelNet-C corruption, or the classes of ModelNet (10, 40) or ShapeNet
            Part (10, 16).
        val_fraction: the share of each class that is held out of training as ``val``. By default ``val`` is the
            source's own validation set, or a tenth if it has none.
        split_seed: chooses that share.
        outputs: the network's number of classes, which picks among those of ModelNet or ShapeNet Part.
        trained_variant: the variant that the network was trained on, which is preferred to the standard one.

    Example:
        >>> clouds = open_clouds("shapes", "val")
        >>> len(clouds), clouds.classes[:2], clouds.up
        (72, ['bed', 'chair'], 'z')
    """
    require_choice("`split`", split, SPLITS)
    found = open_source(source, variant, outputs=outputs, trained_variant=trained_variant)
    if split == "test":
        return found.test()
    if split == "val" and (own := found.own_validation(val_fraction)):  # there need be no training set beside it
        return own
    return found.training(val_fraction, split_seed)[split == "val"]


def open_pool(source: str | PathLike[str], split: str) -> CloudSet:
    """The ``test`` set, or the ``train`` set with nothing held out."""
    found = open_source(source)
    return found.test() if split == "test" else found.pool()


def open_source(
    source: str | PathLike[str],
    variant: str | int | None = None,
    *,
    outputs: int | None = None,
    trained_variant: str | None = None,
) -> Source:
    """The source with all its splits; the arguments are those of :func:`open_clouds`."""
    path, wish = Path(source), Wish(None if variant is None else str(variant), trained_variant, outputs)
    if str(source) == BUILT_IN and not path.exists():
        found = Source({split: partial(make_shapes, split) for split in ("train", "test")})
    elif not path.exists():
        raise InputError(f"{source}: no such file or folder")
    else:
        with blaming(source, "damaged, or not in a known layout"):
            layouts = _FILE_LAYOUTS if path.is_file() else _FOLDER_LAYOUTS
            found = next(filter(None, (layout(path, wish) for layout in layouts)), None) or own_files(path)
    return replace(found, origin=str(source), wish=wish)
