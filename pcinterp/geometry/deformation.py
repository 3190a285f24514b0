"""Deforms every region of a cloud towards more or less of a shape descriptor."""

from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from pcinterp.compiling import compiled
from pcinterp.geometry.regions import radius, region_means

# A descriptor is (c · λ) / λ1 for the sorted variances λ1 ≥ λ2 ≥ λ3 of a region.
DESCRIPTORS = {"linearity": (1.0, -1.0, 0.0), "planarity": (0.0, 1.0, -1.0), "scattering": (0.0, 0.0, 1.0)}

_STEP = 1e-3
_VARIANCE_BOUND = 0.003
_ROUND_CHANGE = 0.05
_DRIFT_BOUND = 0.03
_MOST_STEPS = 100
_MOST_ROUNDS = 50


def _principal_frames(xyz: Tensor, regions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each region's variances (n, 3) and axes (n, 3, 3), and each point's coordinates along them."""
    centred = xyz - region_means(xyz, regions)[regions]
    sizes = regions.bincount()
    moments = region_means((centred[:, :, None] * centred[:, None]).flatten(1), regions).view(-1, 3, 3)
    variances, axes = torch.linalg.eigh(moments * (sizes / (sizes - 1).clamp(min=1))[:, None, None])
    return variances.clamp(min=0), axes, (centred[:, None] @ axes[regions])[:, 0]


def describe(cloud: Tensor, regions: Tensor) -> Tensor:
    """(n, 3) the linearity, planarity and scattering of each region; NaN where its points coincide."""
    variances = _principal_frames(cloud[:, :3].double(), regions)[0].flip(1)
    return variances @ torch.tensor(list(DESCRIPTORS.values()), dtype=torch.float64).T / variances[:, :1]


@compiled("f8(f8[::1], f8[::1], f8[::1])")
def _descriptor(variances: np.ndarray, coefficients: np.ndarray, gradient: np.ndarray) -> float:
    """A region's descriptor; its gradient with respect to the unsorted variances goes to ``gradient``."""
    largest, value, first = max(variances[0], variances[1], variances[2], 1e-300), 0.0, 0
    for axis in range(3):
        rank = 0
        for other in range(3):
            rank += variances[other] > variances[axis] or (variances[other] == variances[axis] and other < axis)
        gradient[axis] = coefficients[rank] / largest
        value += gradient[axis] * variances[axis]
        first = axis if rank == 0 else first
    gradient[first] -= value / largest
    return value


@compiled("b1(f8[:, ::1], f8[::1])")
def _has_drifted(local: np.ndarray, stretch: np.ndarray) -> bool:
    """Whether most of a region's points are too far from where they began."""
    x, y, z, drifted = stretch[0] - 1, stretch[1] - 1, stretch[2] - 1, 0
    for i in range(len(local)):
        drifted += (local[i, 0] * x) ** 2 + (local[i, 1] * y) ** 2 + (local[i, 2] * z) ** 2 > _DRIFT_BOUND**2
    return 2 * drifted > len(local)


@compiled("i8(f8[::1], f8[:, ::1], f8[::1], f8[:, ::1])")
def _walk(variances: np.ndarray, local: np.ndarray, coefficients: np.ndarray, stretches: np.ndarray) -> int:
    """Ascend one region's descriptor, fill in its ``stretches`` (rounds, 3), and return the rounds that it lived.

    A variance's gradient is proportional to the points' coordinates on its axis, so a step only rescales the axes.
    """
    stretch, current, gradient = np.ones(3), variances.copy(), np.empty(3)
    for done in range(_MOST_ROUNDS):
        start, live = _descriptor(current, coefficients, gradient), False
        for _ in range(_MOST_STEPS + 1):
            norm, largest = 0.0, max(current[0], current[1], current[2])
            for axis in range(3):
                flat = current[axis] <= 1e-14 * largest  # it has nothing to stretch
                gradient[axis] *= not flat and abs(current[axis] - variances[axis]) <= _VARIANCE_BOUND
                norm += gradient[axis] ** 2 * current[axis] * (len(local) - 1)
            if len(local) < 4 or norm < 1e-18:
                break
            for axis in range(3):
                stretch[axis] *= 1 + _STEP * gradient[axis] / np.sqrt(norm)
                current[axis] = variances[axis] * stretch[axis] ** 2
            if _has_drifted(local, stretch):
                break
            live = abs(_descriptor(current, coefficients, gradient) - start) >= _ROUND_CHANGE
            if live:
                break
        stretches[done] = stretch
        if not live:
            break
    for later in range(done + 1, _MOST_ROUNDS):
        for axis in range(3):
            stretches[later, axis] = stretch[axis]
    return done + 1


@compiled("f4[:, :, ::1](f8[:, :], f8[:, :, :], i8[:], f8[:, :, :])")
def _stretched(xyz: np.ndarray, along_axes: np.ndarray, regions: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """(rounds, N, 3) from each region's ``stretches`` (n, rounds, 3)."""
    moved = np.empty((stretches.shape[1], len(xyz), 3), np.float32)
    for done, point in np.ndindex(moved.shape[:2]):
        for coordinate in range(3):
            shift = 0.0
            for axis in range(3):
                shift += (stretches[regions[point], done, axis] - 1) * along_axes[point, axis, coordinate]
            moved[done, point, coordinate] = xyz[point, coordinate] + shift
    return moved


def deform(cloud: Tensor, regions: Tensor, descriptor: str) -> tuple[Tensor, Tensor]:
    """The coordinates (rounds, N, 3) of the walk that raises ``descriptor``, and of the one that lowers it."""
    xyz, unit = cloud[:, :3].double(), radius(cloud)
    variances, axes, local = _principal_frames(xyz / unit, regions)
    by_region = np.split(local[regions.argsort()].numpy(), regions.bincount().cumsum(0)[:-1].tolist())
    along_axes = (unit * axes[regions] * local[:, None]).mT  # (N, axis, 3) what stretching each axis adds to a point
    walks = []
    for sign in (1, -1):
        coefficients, stretches = sign * np.array(DESCRIPTORS[descriptor]), np.empty((len(axes), _MOST_ROUNDS, 3))
        rounds = max(map(_walk, variances.contiguous().numpy(), by_region, repeat(coefficients), stretches))
        walks.append(
            torch.from_numpy(_stretched(xyz.numpy(), along_axes.numpy(), regions.numpy(), stretches[:, :rounds]))
        )
    return walks[0], walks[1]
