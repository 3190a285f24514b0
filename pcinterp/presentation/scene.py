"""Where a cloud's points are drawn: upright, centred, and in units of its radius."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pcinterp.report.description import TransformDescription
from pcinterp.report.records import Attributions, CloudResult

AZIMUTH, ELEVATION = -55.0, 24.0  # degrees; the first view of every cloud
_NEIGHBOURS = 12


class Scene:
    """At most ``most_points`` are drawn, and they are the same ones in every pose."""

    def __init__(self, cloud: CloudResult, up: str | None, most_points: int) -> None:
        self.cloud, xyz = cloud, cloud.points[:, :3].astype(float)
        self.centre = xyz.mean(0)
        self.radius = np.linalg.norm(xyz - self.centre, axis=1).max()
        self.axes = np.roll(np.eye(3), 2 - "xyz".index(up or "z"), 1)  # a turn that brings the up axis last
        self.drawn = np.sort(np.random.RandomState(0).permutation(len(xyz))[:most_points])
        self.points, self.regions = self.placed(xyz), cloud.regions[self.drawn]

    def placed(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz[self.drawn] - self.centre) / self.radius @ self.axes

    def matrices(self, matrices: np.ndarray) -> np.ndarray:
        """(P, 4, 3) the same affine maps, for placed points."""
        linear, shift = matrices[:, :3], matrices[:, 3:]
        moved = (self.centre[None] @ linear + shift - self.centre) / self.radius
        return np.concatenate([self.axes.T @ linear, moved], 1) @ self.axes

    @cached_property
    def _neighbourhoods(self) -> tuple[np.ndarray, np.ndarray]:
        return KDTree(self.points).query(self.points, min(_NEIGHBOURS, len(self.points)))

    @cached_property
    def dot_radius(self) -> float:
        """Dots of this size about close up a surface."""
        return float(np.clip(0.32 * np.median(self._neighbourhoods[0][:, -1]), 0.008, 0.06))

    @cached_property
    def normals(self) -> np.ndarray:
        """(N, 3) for lighting. They are short where the points lie on no surface, as on a thin leg."""
        near = self.points[self._neighbourhoods[1]]
        near = near - near.mean(1, keepdims=True)
        variances, directions = np.linalg.eigh(near.mT @ near)
        flatness = 1 - variances[:, 0] / np.maximum(variances[:, 1], 1e-12)
        return directions[..., 0] * np.clip(flatness, 0, 1)[:, None] * (variances[:, 1:2] > 1e-12)


def kept_poses(cloud: CloudResult, transform: str) -> dict[int, np.ndarray]:
    """The points (N, 3) of the few poses that a result keeps them for."""
    return dict(zip(cloud.transforms[transform].pictured.tolist(), cloud.shown.get(transform, ()), strict=False))


def along(found: Attributions) -> np.ndarray:
    """(P,) what poses are lined up by: their parameter if there is just one, and else their strength."""
    return found.parameters[:, 0] if found.parameters.shape[1] == 1 else found.strength


def along_what(transform: TransformDescription) -> tuple[str, str]:
    """The name and unit of :func:`along`."""
    name, unit = next(iter(transform["units"].items())) if len(transform["units"]) == 1 else transform["strength"]
    return name, unit
