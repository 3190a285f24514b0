"""A scanner writes a beam that met nothing as NaN or as (0, 0, 0). Such a point is no part of the shape."""

import numpy as np

_FEWEST_TO_JUDGE = 16


def at_origin(points: np.ndarray) -> np.ndarray:
    return (points[:, :3] == 0).all(axis=1)


def is_pile(marked: np.ndarray) -> bool:
    """Whether too many points are marked for chance: one or two may really lie at the origin."""
    return bool(marked.sum() >= max(4, len(marked) / 200))


def no_returns(points: np.ndarray, padded: bool) -> np.ndarray:
    """Which points to drop. In a batch that may be ``padded`` with zeros, those within the shape stay as they are.

    Example:
        >>> no_returns(np.array([[1, 2, 3], [np.nan] * 3, [0, 0, 0]]), padded=False).tolist()
        [False, True, False]
    """
    finite, zero = np.isfinite(points[:, :3]), at_origin(points)
    missing = ~finite.any(1)
    if zero.any() and len(rest := points[finite.all(1) & ~zero, :3]) >= _FEWEST_TO_JUDGE:
        low, high = rest.min(0).astype(float), rest.max(0).astype(float)
        far = np.linalg.norm(np.clip(0, low, high)) > np.linalg.norm(high - low) / 2
        if far or (is_pile(zero) and not padded):
            return missing | zero
    return missing
