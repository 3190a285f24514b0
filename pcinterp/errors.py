"""The error that bad input raises, and the limits past which input is refused."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_POINTS = 32_768
MAX_REGIONS = 256
MAX_BUDGET = 1_000_000
MAX_INTERACTION_BUDGET = 5_000_000
MAX_POSES = 10_000
MAX_FILE_BYTES = 2 * 2**30
MAX_ARRAY_BYTES = 16 * 2**30

_PACKAGE = Path(__file__).parent
_PROGRAMMING_ERRORS = (AssertionError, AttributeError, ImportError, NameError, TypeError)


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line that names it and the cause.

    A message names a keyword in backticks, as in "say which with `arch`", and the command prints its flag instead.

    Example:
        >>> import pcinterp
        >>> try:
        ...     pcinterp.partition([[0, 0, 0], [1, 1, 1]], 5)
        ... except pcinterp.InputError as error:
        ...     print(error)
        the cloud has 2 distinct points, fewer than the 5 regions
    """


def require_range(name: str, value: float, low: float, high: float) -> None:
    try:
        inside = bool(low <= value <= high)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be a number, got {value!r:.60}") from None
    if not inside:
        raise InputError(f"{name} must be between {low:,} and {high:,}, got {value:,}")


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """``value`` as an int, so that ``1e3`` and NumPy's integers serve too."""
    require_range(name, value, low, high)
    if value != int(value):
        raise InputError(f"{name} must be a whole number, got {value}")
    return int(value)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value!r:.60}")


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


def ran_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a class for it."""
    return type(error).__name__ == "OutOfMemoryError" or "out of memory" in str(error)


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Put ``subject`` in front of an :class:`InputError`. Anything else is our bug, and passes."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


@contextmanager
def blaming(subject: object, problem: str) -> Iterator[None]:
    """Around a call of a library on the user's file: turn whatever it raises into one line about ``subject``."""
    with naming(subject):
        try:
            yield
        except Exception as error:
            if isinstance(error, InputError | MemoryError) or _is_our_bug(error):
                raise
            if isinstance(error, OSError) and error.filename:
                raise InputError(error.strerror) from error
            raise InputError(f"{problem} ({first_line(error)})") from error


def _is_our_bug(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, _PROGRAMMING_ERRORS) and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE)
