"""The paper's three local deformations."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.deformation import deform
from pcinterp.transforms.base import Transform, units


@dataclass(frozen=True)
class _Deformation(Transform):
    """A pose is the cloud after a round of the walk that raises the descriptor or, if negative, that lowers it."""

    whole_walks: bool = True  # every round, or only the end of each walk

    units = units(round="")
    passes = 5_200

    def _walks(self, cloud: Cloud) -> tuple[Tensor, Tensor]:
        return cloud.remembered(self.name, lambda: deform(cloud.points, cloud.regions, self.name))

    def parameters(self, cloud: Cloud) -> Tensor:
        up, down = map(len, self._walks(cloud))
        return torch.tensor([*range(1, up + 1), *range(-1, -down - 1, -1)] if self.whole_walks else [up, -down])

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        up, down = self._walks(cloud)
        rounds = parameters[:, 0].long()
        return cloud.with_xyz(torch.cat([up, down])[torch.where(rounds > 0, rounds - 1, len(up) - rounds - 1)])

    def pictured(self, strength: Tensor, worst: int) -> list[int]:
        ends = [int(strength.argmax()), int(strength.argmin())]
        return list(dict.fromkeys([*ends, *super().pictured(strength, worst)]))


class Linearity(_Deformation):
    """Makes every region more, and then less, like an edge."""


class Planarity(_Deformation):
    """Makes every region more, and then less, like a flat surface."""


class Scattering(_Deformation):
    """Makes every region more, and then less, like a solid mass."""
