"""Stray returns."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import require_range
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import units
from pcinterp.transforms.corruption import Corruption, lowest


@dataclass(frozen=True)
class Outliers(Corruption):
    """Moves a few points to random places in the cloud's ball."""

    max_outliers: float = 0.05

    units = units(moved="share of points", draw="")

    def extent(self) -> tuple[float, float]:
        require_range("max_outliers", self.max_outliers, 1e-6, 1)
        return self.max_outliers / 5, self.max_outliers

    def damage(self, cloud: Cloud, strength: float, random: np.random.RandomState) -> Tensor:
        moved = lowest(random.rand(len(cloud)), strength)
        directions = random.normal(size=(len(cloud), 3))
        lengths = random.rand(len(cloud), 1) ** (1 / 3)  # evenly by volume
        in_ball = torch.from_numpy(lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True))
        return cloud.with_xyz(torch.where(moved[..., None], cloud.centre + cloud.radius * in_ball, cloud.xyz))
