"""Rotations about the up axis."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pcinterp.data.preprocessing import AXES
from pcinterp.errors import MAX_POSES, whole_number
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.rotations import rotation_matrices
from pcinterp.transforms.base import Transform, units


@dataclass(frozen=True)
class Spin(Transform):
    """Turns the cloud once round its up axis, as on a turntable."""

    spin_steps: int = 36

    units = units(angle="rad")
    picture = "whole"
    needs_up = True
    passes = 14_000

    def __post_init__(self) -> None:
        whole_number("spin_steps", self.spin_steps, 2, MAX_POSES)

    def parameters(self, cloud: Cloud) -> Tensor:
        steps = torch.arange(self.spin_steps, dtype=torch.float64) - (self.spin_steps - 1) // 2
        return steps * math.tau / self.spin_steps

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        axis = torch.eye(3, dtype=torch.float64)[AXES.index(cloud.up or "z")]
        return cloud.turned(rotation_matrices(parameters * axis))

    def strength(self, parameters: Tensor) -> Tensor:
        return parameters[:, 0].abs()
