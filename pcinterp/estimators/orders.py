"""What the estimators of interactions share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

Pairs = tuple[tuple[int, int], ...]
CORNER_SIGNS = torch.tensor([1.0, -1.0, -1.0, 1.0], dtype=torch.float64)  # of S, S ∪ {i}, S ∪ {j} and S ∪ {i, j}


def means_by_size(values: Tensor, sizes: Tensor) -> Tensor:
    counts = sizes.bincount()
    return values.new_zeros(len(values), len(counts)).index_add_(1, sizes, values) / counts


@dataclass(frozen=True)
class Pooling:
    """Averages neighbouring orders. ``bands`` holds the first and last order of each."""

    bands: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, players: int, middle_bands: int | None) -> "Pooling":
        """Every order by itself, or the two end orders with ``middle_bands`` between them."""
        orders = np.arange(players - 1)
        if middle_bands is None or players - 3 <= middle_bands:
            return cls(tuple((int(m), int(m)) for m in orders))
        groups = [orders[:1], *np.array_split(orders[1:-1], middle_bands), orders[-1:]]
        return cls(tuple((int(group[0]), int(group[-1])) for group in groups))

    def __call__(self, by_order: Tensor) -> Tensor:
        return torch.stack([by_order[..., first : last + 1].mean(-1) for first, last in self.bands], -1)
