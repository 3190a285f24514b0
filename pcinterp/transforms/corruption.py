"""What the corruptions share. Their default strengths follow ModelNet-C (Ren, Pan and Liu, ICML 2022)."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import whole_number
from pcinterp.geometry.cloud import Cloud
from pcinterp.transforms.base import Transform


@dataclass(frozen=True, kw_only=True)
class Corruption(Transform):
    """The clean cloud, and a few random draws of the damage at each of several even steps of strength."""

    corruption_levels: int = 5
    corruption_draws: int = 4

    passes = 12_000

    def __post_init__(self) -> None:
        whole_number("corruption_levels", self.corruption_levels, 1, 99)
        whole_number("corruption_draws", self.corruption_draws, 1, 99)

    @abstractmethod
    def extent(self) -> tuple[float, float]:
        """The weakest and the strongest level."""

    @abstractmethod
    def damage(self, cloud: Cloud, strength: float, random: np.random.RandomState) -> Tensor:
        """One pose (1, N, C). A draw has the same ``random`` at every strength, so that its damage only grows."""

    def parameters(self, cloud: Cloud) -> Tensor:
        weakest, strongest = self.extent()
        levels = torch.linspace(strongest, weakest, int(self.corruption_levels), dtype=torch.float64).flip(0)
        damaged = torch.cartesian_prod(levels, torch.arange(self.corruption_draws, dtype=torch.float64))
        return torch.cat([damaged.new_zeros(1, 2), damaged])

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        rows = parameters.tolist()
        return torch.cat([self.damage(cloud, strength, np.random.RandomState(int(draw))) for strength, draw in rows])


def lowest(keys: np.ndarray, share: float) -> Tensor:
    """(1, N) which points have the lowest ``share`` of the ``keys``: at least one unless it is 0, and never all."""
    count = np.clip(round(share * len(keys)), share > 0, len(keys) - 1)
    return torch.from_numpy(keys.argsort(kind="stable").argsort() < count)[None]
