"""The arrays in an .npy, .npz or HDF5 file. They are listed at once, and read only as far as they are asked for."""

import math
import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from pcinterp.errors import MAX_ARRAY_BYTES, InputError

HDF5_FILES = (".h5", ".hdf5")
ARRAY_FILES = (".npy", ".npz", *HDF5_FILES)
_CHUNK_CACHE = 64 * 2**20  # a compressed HDF5 chunk spans many clouds, and should be unpacked only once


@dataclass(frozen=True, eq=False)
class StoredArray:
    """It holds no file open, so it can be pickled."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def _opened(self) -> AbstractContextManager[Any]:
        raise NotImplementedError

    def _require_fit(self, shape: Sequence[int]) -> None:
        if math.prod(shape) * self.dtype.itemsize > MAX_ARRAY_BYTES:
            raise InputError(f"{self.key} unpacks to more than the limit of {MAX_ARRAY_BYTES // 2**30} GiB")

    def whole(self) -> np.ndarray:
        self._require_fit(self.shape)
        with self._opened() as array:
            return np.array(array[()])

    def rows(self, indices: Sequence[int]) -> list[np.ndarray]:
        self._require_fit([len(indices), *self.shape[1:]])
        with self._opened() as array:
            return [np.array(array[index]) for index in indices]


@dataclass(frozen=True, eq=False)
class _NumpyArray(StoredArray):
    fortran_order: bool
    offset: int | None  # of its numbers in the file; None if they are compressed

    @cached_property
    def _unpacked(self) -> np.ndarray:
        self._require_fit(self.shape)
        with np.load(self.path, allow_pickle=False) as archive:
            return archive[self.key]

    def _opened(self) -> AbstractContextManager[Any]:
        if self.dtype.hasobject:
            raise InputError(f"{self.key} is pickled, and opening that could run code; save plain numbers or strings")
        if self.offset is None:
            return nullcontext(self._unpacked)
        order: Any = "F" if self.fortran_order else "C"
        return nullcontext(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, order))


class _Hdf5Dataset(StoredArray):
    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import h5py

        with h5py.File(self.path, rdcc_nbytes=_CHUNK_CACHE) as file:
            yield file[self.key] if self.key in file else np.asarray(file.attrs[self.key])


def list_arrays(path: Path) -> list[StoredArray]:
    if not path.stat().st_size:
        raise InputError("the file is empty")
    if path.suffix.lower() in HDF5_FILES:
        return _list_hdf5(path)
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return [_read_header(file, path, "points", 0)]
        with zipfile.ZipFile(file) as archive:
            return [
                _read_header(archive.open(member), path, member.filename[:-4], _start_of(member, file))
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            ]


def _start_of(member: zipfile.ZipInfo, file: IO[bytes]) -> int | None:
    """Where a member that is not compressed lies: after 30 bytes that end with the lengths of two more fields."""
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    file.seek(member.header_offset + 26)
    return member.header_offset + 30 + sum(struct.unpack("<2H", file.read(4)))


def _read_header(file: IO[bytes], path: Path, key: str, start: int | None) -> StoredArray:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read(file)
    return _NumpyArray(path, key, shape, dtype, fortran_order, None if start is None else start + file.tell())


def _list_hdf5(path: Path) -> list[StoredArray]:
    import h5py

    found: dict[str, Any] = {}
    with h5py.File(path) as file:
        found |= {key: np.asarray(value) for key, value in file.attrs.items()}
        file.visititems(lambda key, item: found.update({key: item}) if isinstance(item, h5py.Dataset) else None)
        return [_Hdf5Dataset(path, key, array.shape or (), array.dtype) for key, array in found.items()]
