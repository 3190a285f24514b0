"""Labels as people store them: numbers, names or one-hot rows."""

from collections.abc import Sequence

import numpy as np

from pcinterp.errors import InputError


def as_text(values: np.ndarray) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values.ravel().tolist()]


def as_labels(values: np.ndarray, count: int, classes: Sequence[str] | None) -> tuple[np.ndarray, Sequence[str] | None]:
    """A number for each of ``count`` clouds, and the classes: those given, or the labels' own names in sorted order.

    Example:
        >>> as_labels(np.array(["mug", "cap", "mug"]), 3, None)
        (array([1, 0, 1]), ['cap', 'mug'])
    """
    values = values.argmax(1) if _is_one_hot(values, count) else values.ravel()
    if len(values) != count:
        raise InputError(f"has {count} clouds but {len(values)} labels")
    if values.dtype.kind in "SUO":
        names = as_text(values)
        if not all(name.isdecimal() and name not in (classes or ()) for name in names):
            return _numbered(names, classes or sorted(set(names)))
        values = np.array(names, int)
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all() or (values != values.astype(int)).any():
        raise InputError("labels must be whole numbers or names")
    if len(wrong := values[(values < 0) | (values >= (len(classes) if classes else np.inf))]):
        raise InputError(f"the label {wrong[0]} is out of range" + (f" for {len(classes)} classes" if classes else ""))
    return values.astype(int), classes


def _is_one_hot(values: np.ndarray, count: int) -> bool:
    if values.dtype.kind not in "fiub" or values.ndim != 2 or len(values) != count or values.shape[1] < 2:
        return False
    return bool(((values == 1).sum(1) == 1).all() and np.count_nonzero(values) == count)


def _numbered(names: list[str], classes: Sequence[str]) -> tuple[np.ndarray, Sequence[str]]:
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := [name for name in names if name not in numbers]:
        raise InputError(f"the label {unknown[0]!r:.60} is not among its classes")
    return np.array([numbers[name] for name in names], int), classes
