"""The paper's rotations."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from pcinterp.errors import require_range, whole_number
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.rotations import rotation_matrices
from pcinterp.transforms.base import Transform, units


@dataclass(frozen=True)
class Rotation(Transform):
    """Turns the cloud about all three axes, on a grid of angles."""

    rotation_steps: int = 6
    max_angle: float = math.pi / 4
    inner_rotations: bool = False  # adds four small rotations, for grids too coarse to come near the original

    units = units(x="rad", y="rad", z="rad")
    strength_unit = "angle", "rad"
    picture = "whole"
    passes = 18_800

    def __post_init__(self) -> None:
        whole_number("rotation_steps", self.rotation_steps, 2, 21)
        require_range("max_angle", self.max_angle, 1e-6, 1e3)

    def parameters(self, cloud: Cloud) -> Tensor:
        steps = int(self.rotation_steps)
        extent = min(self.max_angle, math.pi * (1 - 1 / steps))  # any wider, and the two ends close in on each other
        angles = torch.cartesian_prod(*[torch.linspace(-extent, extent, steps, dtype=torch.float64)] * 3)
        if self.inner_rotations:
            tetrahedron = [signs for signs in product((-1, 1), repeat=3) if math.prod(signs) > 0]
            angles = torch.cat([angles, torch.tensor(tetrahedron, dtype=torch.float64) * extent / 5])
        return angles if extent < math.pi / 2 else _without_repeats(angles)

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        return cloud.turned(rotation_matrices(parameters))

    def strength(self, parameters: Tensor) -> Tensor:
        trace = rotation_matrices(parameters).diagonal(0, -2, -1).sum(-1)
        return ((trace - 1) / 2).clamp(-1, 1).acos()


def _without_repeats(angles: Tensor) -> Tensor:
    """From a quarter turn on, different Euler angles can name one rotation."""
    entries = rotation_matrices(angles).flatten(1).mul(1e9).round().long()
    first = {tuple(row): pose for pose, row in reversed(list(enumerate(entries.tolist())))}
    return angles[sorted(first.values())]
