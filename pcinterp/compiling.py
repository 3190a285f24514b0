"""Compilers only make the work faster, so one that fails gives way, with one line that says so."""

from collections.abc import Callable
from typing import Any

from pcinterp.errors import first_line
from pcinterp.logs import log

broken: set[str] = set()  # the compilers that have failed in this process


def give_up(compiler: str, error: Exception) -> None:
    if compiler not in broken:
        broken.add(compiler)
        log.warning("%s cannot be used here (%s), so slower code takes its place.", compiler, first_line(error))


def with_numba(function: Callable[..., Any], signature: str, **options: Any) -> Any:
    """``function`` compiled, and kept on disk if numba finds room for it."""
    import numba

    try:
        return numba.njit(signature, cache=True, **options)(function)
    except (RuntimeError, OSError):
        return numba.njit(signature, **options)(function)


def compiled(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """For a function that is also plain NumPy, and so still runs if numba does not."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return with_numba(function, signature)
        except Exception as error:
            give_up("numba", error)
            return function

    return decorate
