"""Finds the clouds among a file's arrays, under the names and in the shapes that people give them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcinterp.data.readers.arrays import StoredArray, list_arrays
from pcinterp.data.readers.tables import named_columns
from pcinterp.errors import InputError

_POINT_KEYS = re.compile(r"(point)?clouds?|xyzs?|pos(itions)?|pcd?s?|pts|coord(s|inates)?|vert(s|ices)|x|inputs?")
_OTHER_KEYS = re.compile(r"normals?|colou?rs?|rgb|labels?|y|targets?|masks?|pid|seg|faces?|faceid")
_MOST_CHANNELS_FIRST = 16  # a cloud of so few points is of no use
_MOST_COLUMNS = 128


def plain_key(key: str) -> str:
    """``scans/Point_Cloud`` is ``pointcloud``."""
    return re.sub(r"[\W_]", "", key.strip("/").rpartition("/")[2].lower())


def points_first(cloud: np.ndarray) -> np.ndarray:
    """(N, C), from that, (C, N) or records with fields named x, y and z."""
    if cloud.dtype.names:
        return named_columns({name: cloud[name] for name in cloud.dtype.names})
    return cloud.T if _channels_first(*cloud.shape) else cloud


def _channels_first(rows: int, columns: int) -> bool:
    return 3 <= rows <= _MOST_CHANNELS_FIRST < columns


def _shape_as_clouds(array: StoredArray) -> tuple[int, ...] | None:
    shape = (*array.shape, len(array.dtype.names)) if array.dtype.names else array.shape
    numeric = array.dtype.names or array.dtype.kind in "fiu"
    return shape if numeric and len(shape) in (2, 3) and shape[-1] >= 3 else None


@dataclass(frozen=True, eq=False)
class Stack:
    """The clouds of one array."""

    points: StoredArray
    normals: StoredArray | None

    @property
    def batched(self) -> bool:
        return len(_shape_as_clouds(self.points) or ()) == 3

    @property
    def size(self) -> int:
        """Points a cloud."""
        rows, columns = (_shape_as_clouds(self.points) or ())[-2:]
        return columns if _channels_first(rows, columns) else rows

    def __len__(self) -> int:
        return self.points.shape[0] if self.batched else 1

    def read(self, indices: Sequence[int]) -> list[np.ndarray]:
        arrays = [array for array in (self.points, self.normals) if array]
        parts = [array.rows(indices) if self.batched else [array.whole()] * len(indices) for array in arrays]
        return [np.hstack(list(map(points_first, cloud))) for cloud in zip(*parts, strict=True)]


class Row(NamedTuple):
    """One cloud of a stack, not yet read."""

    stack: Stack
    number: int


def find_stack(arrays: Mapping[StoredArray, str]) -> Stack:
    """``arrays`` gives each array's :func:`plain_key`."""
    points = _find_points(arrays)
    rows, columns = (shape := _shape_as_clouds(points) or ())[-2:]
    if len(shape) == 2 and columns > _MOST_COLUMNS and not _channels_first(rows, columns):
        raise InputError(f"{shape} could be an image or flattened clouds; give it the shape (clouds, points, channels)")
    normals = (array for array, key in arrays.items() if key in ("normal", "normals") and array.shape == points.shape)
    return Stack(points, next(normals, None))


def _find_points(arrays: Mapping[StoredArray, str]) -> StoredArray:
    shaped = {array: key for array, key in arrays.items() if _shape_as_clouds(array)}
    for candidates in (
        [array for array, key in shaped.items() if key == "points"],
        [array for array, key in shaped.items() if key == "data"],
        [array for array, key in shaped.items() if _POINT_KEYS.fullmatch(key)],
        [array for array, key in shaped.items() if not _OTHER_KEYS.fullmatch(key)],
    ):
        if len(candidates) > 1:
            keys = " or ".join(array.key for array in candidates[:4])
            raise InputError(f"the clouds could be {keys}; save them as one array named points")
        if candidates:
            return candidates[0]
    if pickled := [array for array in arrays if array.dtype.hasobject and array.path.suffix.lower().startswith(".np")]:
        pickled[0].whole()  # which says why it is refused
    held = ", ".join(f"{array.key} {array.shape}" for array in list(arrays)[:6]) or "nothing"
    raise InputError(f"has no points of the shape (points, 3 or more) or (clouds, points, 3 or more), only {held}")


def read_only_cloud(path: Path) -> np.ndarray:
    stack = find_stack({array: plain_key(array.key) for array in list_arrays(path)})
    if len(stack) != 1:
        raise InputError(f"holds {len(stack):,} clouds where one is expected; give this file, or its own folder")
    return stack.read([0])[0]
