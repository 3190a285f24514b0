"""Deforms all regions of a cloud at once, towards more or less of a shape descriptor."""

import numpy as np
import torch
from torch import Tensor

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


def _descriptor(variances: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The descriptor (n,), and its gradient (n, 3) with respect to the unsorted variances."""
    rank = (-variances).argsort(1, kind="stable").argsort(1)
    largest = np.maximum(variances.max(1, keepdims=True), 1e-300)
    value = (coefficients[rank] * variances).sum(1, keepdims=True) / largest
    return value[:, 0], (coefficients[rank] - value * (rank == 0)) / largest


def _walk(variances: np.ndarray, local: np.ndarray, regions: np.ndarray, coefficients: np.ndarray) -> list[np.ndarray]:
    """Each round's stretch (n, 3) of the regions along their axes, ascending the descriptor.

    A variance's gradient is proportional to the points' coordinates on its axis, so a step only rescales the axes.
    """
    sizes = np.bincount(regions)
    stretch, squared = np.ones_like(variances), local**2
    live = sizes >= 4
    rounds: list[np.ndarray] = []
    while not rounds or (live.any() and len(rounds) < _MOST_ROUNDS):
        start, _ = _descriptor(variances * stretch**2, coefficients)
        moving = live.copy()
        for _ in range(_MOST_STEPS + 1):
            current = variances * stretch**2
            gradient = _descriptor(current, coefficients)[1] * (np.abs(current - variances) <= _VARIANCE_BOUND)
            gradient[current <= 1e-14 * current.max(1, keepdims=True)] = 0  # a flat axis has nothing to stretch
            norm = np.sqrt((gradient**2 * current).sum(1) * (sizes - 1))
            live &= ~moving | (norm > 1e-9)
            moving &= live
            stretch[moving] *= 1 + _STEP * gradient[moving] / norm[moving, None]
            drifted = (squared * ((stretch - 1) ** 2)[regions]).sum(1) > _DRIFT_BOUND**2
            live &= np.bincount(regions, drifted) <= sizes / 2
            moving &= live & (np.abs(_descriptor(variances * stretch**2, coefficients)[0] - start) < _ROUND_CHANGE)
            if not moving.any():
                break
        live &= ~moving
        rounds.append(stretch.copy())
    return rounds


def deform(cloud: Tensor, regions: Tensor, descriptor: str) -> tuple[Tensor, Tensor]:
    """The coordinates (rounds, N, 3) of the walk that raises ``descriptor``, and of the one that lowers it."""
    xyz, unit = cloud[:, :3].double(), radius(cloud)
    variances, axes, local = _principal_frames(xyz / unit, regions)
    walks = []
    for sign in (1, -1):
        rounds = _walk(variances.numpy(), local.numpy(), regions.numpy(), sign * np.array(DESCRIPTORS[descriptor]))
        shifts = (torch.from_numpy(np.stack(rounds))[:, regions] - 1) * local
        walks.append((xyz + unit * torch.einsum("nij,rnj->rni", axes[regions], shifts)).float())
    return walks[0], walks[1]
