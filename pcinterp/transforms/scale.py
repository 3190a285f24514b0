"""The paper's changes of size."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcinterp.errors import MAX_POSES, require_range, whole_number
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import Transform, units


@dataclass(frozen=True)
class Scale(Transform):
    """Shrinks and enlarges the cloud about its centre."""

    scale_steps: int = 30
    min_scale: float = 0.5
    max_scale: float = 2.0

    units = units(factor="×")
    picture = "whole"
    passes = 4_100

    def __post_init__(self) -> None:
        whole_number("scale_steps", self.scale_steps, 2, MAX_POSES)
        require_range("min_scale", self.min_scale, 1e-6, 1e3)
        require_range("max_scale", self.max_scale, 1e-6, 1e3)

    def parameters(self, cloud: Cloud) -> Tensor:
        return torch.linspace(self.min_scale, self.max_scale, int(self.scale_steps), dtype=torch.float64)

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        return cloud.with_xyz(cloud.centre + parameters[:, None] * (cloud.xyz - cloud.centre))
