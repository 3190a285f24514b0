"""Hands a file to the reader of its type."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pcinterp.data.readers.arrays import ARRAY_FILES
from pcinterp.data.readers.las import read_las
from pcinterp.data.readers.meshes import Geometry, read_mesh, read_obj, sample_points
from pcinterp.data.readers.pcd import read_pcd
from pcinterp.data.readers.ply import read_ply
from pcinterp.data.readers.raw import read_raw
from pcinterp.data.readers.stacks import points_first, read_only_cloud
from pcinterp.data.readers.text import read_text
from pcinterp.errors import MAX_FILE_BYTES, InputError

_GEOMETRY_READERS: dict[str, Callable[[Path], Geometry]] = {
    ".off": read_mesh,
    ".ply": read_ply,
    ".obj": read_obj,
    ".stl": read_mesh,
}
_CLOUD_READERS: dict[str, Callable[[Path], np.ndarray]] = {
    ".pcd": read_pcd,
    ".bin": read_raw,
    **dict.fromkeys(ARRAY_FILES, read_only_cloud),
    **dict.fromkeys(
        (".xyz", ".xyzn", ".xyzrgb", ".pts", ".asc", ".txt", ".csv", ".tsv"), lambda path: points_first(read_text(path))
    ),
}
_STREAMED = (".las", ".laz")  # so they may be of any size
EXTENSIONS = (*_GEOMETRY_READERS, *_STREAMED, *_CLOUD_READERS)


def read_points(path: Path, wanted: int | None) -> np.ndarray:
    """The file's points, of which the caller will keep ``wanted`` (None: all). A mesh gives that many, by area."""
    suffix, size = path.suffix.lower(), path.stat().st_size
    if not size:
        raise InputError("the file is empty")
    if suffix not in EXTENSIONS:
        raise InputError(f"unknown file type; the known ones are {', '.join(EXTENSIONS)}")
    if suffix in _STREAMED:
        return read_las(path, wanted)
    if size > MAX_FILE_BYTES:
        raise InputError(f"the file has {size / 2**30:.1f} GiB, over the limit of {MAX_FILE_BYTES // 2**30} GiB")
    if suffix in _GEOMETRY_READERS:
        return sample_points(_GEOMETRY_READERS[suffix](path), wanted)
    return _CLOUD_READERS[suffix](path)
