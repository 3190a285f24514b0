"""Sensor noise."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import require_range
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import units
from pcinterp.transforms.corruption import Corruption


@dataclass(frozen=True)
class Jitter(Corruption):
    """Adds Gaussian noise to every point."""

    max_jitter: float = 0.05

    units = units(sigma="radii", draw="")

    def extent(self) -> tuple[float, float]:
        require_range("max_jitter", self.max_jitter, 1e-6, 10)
        return self.max_jitter / 5, self.max_jitter

    def damage(self, cloud: Cloud, strength: float, random: np.random.RandomState) -> Tensor:
        noise = torch.from_numpy(random.normal(size=(1, len(cloud), 3)))
        return cloud.with_xyz(cloud.xyz + strength * cloud.radius * noise)
