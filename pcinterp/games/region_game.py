"""The cooperative game among the regions of one cloud."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import InputError, require_range
from pcinterp.games.evaluator import Evaluator
from pcinterp.geometry.regions import as_cloud, as_regions, as_tensor, partition


class _Snapshot:
    """Tells whether a network has changed. It compares values, as writes through ``.data`` leave no other trace."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.form, self.values = self._form(), [tensor.clone() for tensor in self._tensors()]

    def _tensors(self) -> list[Tensor]:
        tensors = [tensor.detach() for tensor in chain(self.network.parameters(), self.network.buffers())]
        if tensors and tensors[0].device.type != "cpu":  # one comparison, so one wait for the device
            return [torch.cat([tensor.flatten().view(torch.uint8) for tensor in tensors])]
        return tensors

    def _form(self) -> list[Any]:
        return [
            (type(m), m.extra_repr(), len(m._forward_hooks), len(m._forward_pre_hooks), vars(m).get("forward"))
            for m in self.network.modules()
        ] + [(tensor.device, tensor.dtype) for tensor in self.network.parameters()]

    def stale(self) -> bool:
        return self.form != self._form() or not all(map(torch.equal, self._tensors(), self.values))


class RegionGame:
    """v(S) = log p/(1 - p) of ``label`` when the points outside the regions S sit at the cloud's mean.

    Args:
        network: maps (B, N, C) to logits; see :func:`pcinterp.wrap` for other forms.
        points: (N, C), with xyz first.
        regions: (N,) any partition of the points; by default ``partition(points)``.
        fast: use the network's collapsed evaluation, if it offers one.
        precision: ``auto`` or ``float32``.
        chunk_size: the most clouds in one pass; by default it suits the cache or the card.
    """

    def __init__(
        self,
        network: Callable[..., Any],
        points: Any,
        label: int,
        regions: Any = None,
        *,
        fast: bool = True,
        precision: str = "auto",
        chunk_size: int | None = None,
    ) -> None:
        self.points, self.label = as_cloud(points), int(label)
        require_range("the label", self.label, 0, 2**31)
        self.regions = partition(self.points) if regions is None else as_regions(regions, len(self.points))
        self.num_players = int(self.regions.max()) + 1
        device = points.device if isinstance(points, Tensor) else None
        self._build = partial(Evaluator, network, fast, precision, chunk_size, device)
        self._refresh()

    def _refresh(self) -> None:
        self.evaluator = self._build()
        self._snapshot = _Snapshot(self.evaluator.network) if self.evaluator.collapsed else None

    def __call__(self, coalitions: Any) -> Tensor:
        """(B, n) bool -> (B,) float32 values, on the device of ``coalitions``."""
        members = as_tensor(coalitions).bool()
        if members.dim() != 2 or members.shape[1] != self.num_players:
            raise InputError(f"coalitions must have the shape (B, {self.num_players}), got {tuple(members.shape)}")
        if self._snapshot.stale() if self._snapshot else self.evaluator.moved():
            self._refresh()
        values = torch.zeros(0)
        if len(members):
            values = self.evaluator.values(self.points[None], self.regions, members, [self.label])[0][0, 0].float()
        return values.to(coalitions.device) if isinstance(coalitions, Tensor) else values
