"""The paper's translations."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcinterp.errors import require_range, whole_number
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import Transform, units


@dataclass(frozen=True)
class Translation(Transform):
    """Shifts the cloud in every direction."""

    translation_steps: int = 6
    max_shift: float = 0.5

    units = units(x="radii", y="radii", z="radii")
    strength_unit = "distance", "radii"
    picture = "whole"
    passes = 9_000

    def __post_init__(self) -> None:
        whole_number("translation_steps", self.translation_steps, 2, 21)
        require_range("max_shift", self.max_shift, 1e-6, 1e3)

    def parameters(self, cloud: Cloud) -> Tensor:
        line = torch.linspace(-self.max_shift, self.max_shift, int(self.translation_steps), dtype=torch.float64)
        return torch.cartesian_prod(line, line, line).renorm(2, 0, self.max_shift)

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        return cloud.with_xyz(cloud.xyz + cloud.radius * parameters[:, None])

    def strength(self, parameters: Tensor) -> Tensor:
        return parameters.norm(dim=1)
