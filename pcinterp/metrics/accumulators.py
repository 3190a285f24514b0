"""torchmetrics twins of the measures. Each ``update`` takes one cloud; ``compute`` gives the mean so far."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from pcinterp.errors import InputError
from pcinterp.metrics import functional


class _DefinedMean(Metric):
    """Fixed-shape sums, so that a rank with no cloud can still take part."""

    full_state_update = False
    is_differentiable = False
    total: Tensor
    count: Tensor

    def __init__(self, shape: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("total", torch.zeros(shape), dist_reduce_fx="sum")
        self.add_state("count", torch.zeros(shape), dist_reduce_fx="sum")

    def _add(self, values: Tensor) -> None:
        values = values.to(self.total).reshape(-1, *self.total.shape)
        self.total += values.nansum(0)
        self.count += values.isfinite().sum(0)

    def compute(self) -> Tensor:
        """NaN where no cloud gave a defined value."""
        return self.total / self.count


def _by_pose(shapley: Tensor) -> Tensor:
    if shapley.dim() not in (2, 3):
        raise InputError(f"shapley must have the shape ([clouds,] poses, regions), got {tuple(shapley.shape)}")
    return shapley


class Sensitivity(_DefinedMean):
    higher_is_better = False

    def update(self, shapley: Tensor) -> None:
        self._add(functional.sensitivity(_by_pose(shapley)))


class Correlation(_DefinedMean):
    def update(self, shapley: Tensor) -> None:
        self._add(functional.correlation(_by_pose(shapley)))


class NonSmoothness(_DefinedMean):
    higher_is_better = False

    def update(self, shapley: Tensor, adjacency: Tensor) -> None:
        self._add(functional.non_smoothness(_by_pose(shapley), adjacency))


class InteractionStrength(_DefinedMean):
    """The mean over clouds of |I^(m)|, for curves of ``orders`` points."""

    def __init__(self, orders: int, **kwargs: Any) -> None:
        super().__init__((orders,), **kwargs)

    def update(self, interactions: Tensor) -> None:
        if interactions.shape[-1:] != self.total.shape:
            raise InputError(f"interactions must have {len(self.total)} orders, got {tuple(interactions.shape)}")
        self._add(interactions.abs())
