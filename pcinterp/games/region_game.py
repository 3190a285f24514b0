"""The cooperative game among the regions of one cloud."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import InputError, whole_number
from pcinterp.games.evaluator import Evaluator, log_odds
from pcinterp.games.play import Play
from pcinterp.games.preflight import probe_coalitions
from pcinterp.geometry.regions import as_cloud, as_regions, as_tensor, partition


class _Snapshot:
    """Tells whether a network has changed. It compares values, as writes through ``.data`` leave no other trace.

    Code other than a backbone's may read anything, such as a global temperature, so it also scores a cloud again.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.network = evaluator, evaluator.dense.modules
        self.form, self.values = self._form(), [tensor.clone() for tensor in self._tensors()]
        is_network = evaluator.source and evaluator.source.is_network
        self.scores = None if is_network else evaluator.scores_alone(evaluator.cloud)

    def _tensors(self) -> list[Tensor]:
        tensors = [tensor.detach() for tensor in chain(self.network.parameters(), self.network.buffers())]
        if tensors and tensors[0].device.type != "cpu":  # one comparison, so one wait for the device
            return [torch.cat([tensor.flatten().view(torch.uint8) for tensor in tensors])]
        return tensors

    def _form(self) -> list[Any]:
        """Each module's class, plain settings and hooks."""
        plain = bool | int | float | str | tuple
        hooks = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
        form: list[Any] = [list(own) for own in hooks]
        for module in self.network.modules():
            settings = {k: v for k, v in vars(module).items() if isinstance(v, plain) and k != "training"}
            form += [type(module), repr(settings), module.extra_repr(), vars(module).get("forward")]
            form += [list(module._forward_hooks), list(module._forward_pre_hooks)]
        return form + [(tensor.device, tensor.dtype) for tensor in self.network.parameters()]

    def stale(self) -> bool:
        if self.form != self._form() or not all(map(torch.equal, self._tensors(), self.values)):
            return True
        if self.scores is None:
            return False
        return not self.evaluator.scores_alone(self.evaluator.cloud).allclose(self.scores, 1e-5, 1e-6)


class RegionGame:
    """v(S) = log p/(1 - p) of ``label`` when the points outside the regions S sit at the cloud's mean.

    Args:
        network: maps (B, N, C) to logits; see :func:`pcinterp.wrap` for other forms.
        points: (N, C), with xyz first.
        label: the class that is scored.
        regions: (N,) any partition of the points, or how many to make; by default 32.
        fast: use a fast path, if there is one that gives the same numbers; ``route`` tells.
        precision: ``auto`` or ``float32``.
        chunk_size: the most clouds in one pass; by default it suits the cache or the card.

    Example:
        >>> import torch
        >>> import pcinterp
        >>> game = pcinterp.RegionGame(lambda clouds: clouds.amax(1), torch.randn(64, 3), label=0, regions=4)
        >>> game(torch.tensor([[True, True, False, False]])).shape
        torch.Size([1])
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
        self.points, self.label = as_cloud(points), whole_number("the label", label, 0, 2**31)
        self.regions = partition(self.points) if regions is None else as_regions(regions, self.points)
        self.num_players = int(self.regions.max()) + 1
        device = points.device if isinstance(points, Tensor) else None
        self._build = partial(Evaluator, network, self.points, fast, precision, chunk_size, device)
        self._refresh()

    def __repr__(self) -> str:
        return f"RegionGame({self.num_players} regions, label {self.label}, {self.route})"

    @property
    def route(self) -> str:
        """``collapsed`` or ``dense``."""
        return self.evaluator.route

    def _refresh(self) -> None:
        self.evaluator = self._build()
        self.evaluator.check([Play.every(self.points[None], self.regions, probe_coalitions(self.num_players))])
        self._snapshot = _Snapshot(self.evaluator) if self.evaluator.collapsed else None

    def __call__(self, coalitions: Any) -> Tensor:
        """(B, n) bool -> (B,) float32 values, on the device of ``coalitions``."""
        members = as_tensor(coalitions).bool()
        if members.dim() != 2 or members.shape[1] != self.num_players:
            raise InputError(f"coalitions must have the shape (B, {self.num_players}), got {tuple(members.shape)}")
        if self._snapshot.stale() if self._snapshot else self.evaluator.moved():
            self._refresh()
        values = torch.zeros(0)
        if len(members):
            play = Play.every(self.points[None], self.regions, members)
            values = self.evaluator.queue([play], lambda logits: log_odds(logits[0], self.label).float())()
        return values.to(coalitions.device if isinstance(coalitions, Tensor) else "cpu")
