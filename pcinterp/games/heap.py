"""Keeps glibc from handing a forward pass's memory back to the system, only to fault it in again for the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_RETAINING = {_TRIM_THRESHOLD: 2**30, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 65_536}  # where glibc's own tuning ends up
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _set(options: dict[int, int]) -> None:
    for option, value in options.items() if _LIBC else ():
        _LIBC.mallopt(option, value)  # type: ignore[union-attr]


@contextmanager
def retained_heap() -> Iterator[None]:
    _set(_RETAINING)
    try:
        yield
    finally:
        _set(_USUAL)
