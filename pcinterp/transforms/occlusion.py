"""A hidden part."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pcinterp.errors import require_range
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import units
from pcinterp.transforms.corruption import Corruption, lowest


@dataclass(frozen=True)
class Occlusion(Corruption):
    """Drops the points nearest to a random spot, as if something hid them."""

    max_occlusion: float = 0.5

    units = units(hidden="share of points", draw="")

    def extent(self) -> tuple[float, float]:
        require_range("max_occlusion", self.max_occlusion, 1e-6, 1)
        return self.max_occlusion / 5, self.max_occlusion

    def damage(self, cloud: Cloud, strength: float, random: np.random.RandomState) -> Tensor:
        spot = cloud.xyz[random.randint(len(cloud))]
        return cloud.without(lowest((cloud.xyz - spot).norm(dim=1).numpy(), strength))
