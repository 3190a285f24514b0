"""A sparser scan."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pcinterp.errors import require_range
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import units
from pcinterp.transforms.corruption import Corruption, lowest


@dataclass(frozen=True)
class Dropout(Corruption):
    """Drops points at random, all over the cloud."""

    max_dropout: float = 0.75

    units = units(dropped="share of points", draw="")

    def extent(self) -> tuple[float, float]:
        require_range("max_dropout", self.max_dropout, 1e-6, 1)
        return self.max_dropout / 3, self.max_dropout

    def damage(self, cloud: Cloud, strength: float, random: np.random.RandomState) -> Tensor:
        return cloud.without(lowest(random.rand(len(cloud)), strength))
