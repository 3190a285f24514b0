"""A kernel may only change its tiles in a call whose result is then checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

allowed = ContextVar("tuning", default=False)
trusted: set[tuple[Any, ...]] = set()  # the searches that have been checked since any tile last changed


@contextmanager
def under_check() -> Iterator[None]:
    token = allowed.set(True)
    try:
        yield
    finally:
        allowed.reset(token)
