"""All rotations."""

import math
from dataclasses import dataclass

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from pcinterp.errors import MAX_POSES, whole_number
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import Transform, units

_PSI = 1.533751168755204  # the root of ψ⁴ = ψ + 4


@dataclass(frozen=True)
class SO3(Transform):
    """Turns the cloud every way, evenly over all rotations.

    The rotations lie on a super-Fibonacci spiral (Alexa, CVPR 2022). Each is given as its axis times its angle.
    """

    so3_steps: int = 120

    units = units(x="rad", y="rad", z="rad")
    strength_unit = "angle", "rad"
    picture = "whole"
    passes = 40_000

    def __post_init__(self) -> None:
        whole_number("so3_steps", self.so3_steps, 2, MAX_POSES)

    def parameters(self, cloud: Cloud) -> Tensor:
        step = torch.arange(self.so3_steps, dtype=torch.float64) + 0.5
        inner, outer = (step / self.so3_steps).sqrt(), (1 - step / self.so3_steps).sqrt()
        alpha, beta = math.tau * step / math.sqrt(2), math.tau * step / _PSI
        quaternions = torch.stack([inner * alpha.sin(), inner * alpha.cos(), outer * beta.sin(), outer * beta.cos()], 1)
        return torch.from_numpy(Rotation.from_quat(quaternions.numpy()).as_rotvec())

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        return cloud.turned(torch.from_numpy(Rotation.from_rotvec(parameters.numpy()).as_matrix()))

    def strength(self, parameters: Tensor) -> Tensor:
        return parameters.norm(dim=1)
