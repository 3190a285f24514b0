"""Brings a cloud to the size, scale and orientation that a network was trained on."""

from dataclasses import dataclass

import numpy as np

from pcinterp.errors import MAX_POINTS, InputError, require_choice, require_range

AXES = ("x", "y", "z")
DEFAULT_POINTS = 1024
_UNIT_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Preprocessing:
    num_points: int | None = DEFAULT_POINTS  # None keeps a cloud's own points
    normalize: bool = True  # centre it, and scale it to the unit ball
    up: str | None = None  # the axis that should point up; None leaves clouds unturned
    channels: int = 3  # xyz and any that follow, such as normals

    def __post_init__(self) -> None:
        if self.num_points is not None:
            require_range("the number of points", self.num_points, 2, MAX_POINTS)
        if self.up is not None:
            require_choice("the up axis", self.up, AXES)
        require_range("channels", self.channels, 3, 1024)

    def __call__(
        self, points: np.ndarray, up: str | None, ordered: bool = False, without: np.ndarray | None = None
    ) -> np.ndarray:
        """``up`` is the cloud's own up axis, and ``without`` marks points to leave out.

        An ``ordered`` cloud has an even sample in every prefix.
        """
        if points.dtype.kind not in "fiu" or points.ndim != 2 or points.shape[1] < self.channels or not len(points):
            raise InputError(
                f"expected numbers of the shape (points, {self.channels} or more), got {points.dtype} {points.shape}"
            )
        points, kept = points[:, : self.channels], np.ones(len(points), bool) if without is None else ~without
        if (broken := kept & ~np.isfinite(points).all(1)).any() or not kept.any():
            raise InputError(f"point {broken.argmax() + 1} is NaN or infinite")
        points = points if kept.all() else points[kept]
        points = _resample(points, self.num_points or len(points), ordered).astype(np.float64)
        if self.normalize:
            points[:, :3] = _to_unit_ball(points[:, :3])
        elif np.abs(points[:, :3]).max() > 1e4 * np.ptp(points[:, :3], axis=0).max() > 0:
            raise InputError("it lies so far from the origin that float32 would lose its shape; let it be normalised")
        if up and self.up and up != self.up:
            _turn(points, AXES.index(up), AXES.index(self.up))
        return points.astype(np.float32)


def _resample(points: np.ndarray, count: int, ordered: bool) -> np.ndarray:
    if len(points) == count or (ordered and len(points) > count):
        return points[:count]
    order = np.random.RandomState(0).permutation(len(points))  # this generator's stream never changes
    return points[np.resize(order, count)]


def _to_unit_ball(xyz: np.ndarray) -> np.ndarray:
    centre = xyz.mean(0)
    radius = np.linalg.norm(xyz - centre, axis=1).max()
    if not np.ptp(xyz, axis=0).any():
        raise InputError("all its points coincide")
    if max(np.linalg.norm(centre), abs(radius - 1)) < _UNIT_TOLERANCE:  # prepared data keeps its exact numbers
        return xyz
    return (xyz - centre) / radius


def _turn(points: np.ndarray, source: int, target: int) -> None:
    """A quarter turn, not a mirror image, that takes one axis to the other. Normals turn too."""
    normals = has_normals(points)
    for start in (0, 3) if normals else (0,):
        points[:, start + target], points[:, start + source] = (
            points[:, start + source].copy(),
            -points[:, start + target],
        )


def has_normals(points: np.ndarray) -> bool:
    """Whether channels 3 to 5 of (..., C) are unit vectors, apart from the odd degenerate one."""
    return points.shape[-1] >= 6 and bool((np.abs(np.linalg.norm(points[..., 3:6], axis=-1) - 1) < 0.02).mean() > 0.95)
