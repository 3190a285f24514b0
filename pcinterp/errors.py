"""The error that bad input raises, and the limits past which input is refused."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

MAX_POINTS = 32_768
MAX_REGIONS = 256
MAX_BUDGET = 1_000_000
MAX_INTERACTION_BUDGET = 5_000_000
MAX_POSES = 10_000
MAX_FILE_BYTES = 2 * 2**30
MAX_ARRAY_BYTES = 16 * 2**30


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line that names it and the cause."""


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, got {value:,}")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


@contextmanager
def blaming(subject: object, problem: str) -> Iterator[None]:
    """Turn whatever a library or a user's code raises into one line about ``subject``."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{subject}: {error.strerror}") from error
        raise InputError(f"{subject}: {problem} ({first_line(error)})") from error
