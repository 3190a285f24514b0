"""Gives a network's values for coalitions at poses, by the fastest route that is valid for it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import InputError, require_choice, require_range
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.dense import DenseScorer
from pcinterp.games.isolation import device_of, eval_mode, isolated
from pcinterp.networks.fast import offered_fast_path
from pcinterp.networks.wrapping import as_wrapped
from pcinterp.ops import backend

PRECISIONS = ("auto", "float32")
_COALITIONS_AT_ONCE = 2**16


def log_odds(logits: Tensor, label: int) -> Tensor:
    """log p/(1 - p) of ``label``: its logit minus the logsumexp of the others."""
    logits = logits.double()
    return logits[..., label] - torch.cat([logits[..., :label], logits[..., label + 1 :]], -1).logsumexp(-1)


class Evaluator:
    """Holds the network as it is now: make a new one after its weights change.

    Args:
        fast: use the network's fast path, if it offers one.
        precision: ``auto`` lets a fast path on CUDA multiply in float16; ``float32`` also rules out TF32.
        chunk_size: the most clouds in one pass; by default it suits the cache or the card.
    """

    def __init__(
        self,
        network: Callable[..., Any],
        fast: bool = True,
        precision: str = "auto",
        chunk_size: int | None = None,
        default_device: torch.device | None = None,
    ) -> None:
        require_choice("precision", precision, PRECISIONS)
        if chunk_size is not None:
            require_range("chunk_size", chunk_size, 1, 2**31)
        self.network, self.precision, self.chunk_size = as_wrapped(network), precision, chunk_size
        self.device = device_of(self.network, default_device)
        self.dtype = torch.float16 if self.device.type == "cuda" and precision == "auto" else torch.float32
        self.dense = DenseScorer(self.network, self.device, chunk_size)
        self.collapsed = self._fold() if fast else None

    def _fold(self) -> CollapsedScorer | None:
        if not hasattr(self.network.model, "fast_path"):
            return None
        with eval_mode(self.network), torch.autocast(self.device.type, enabled=False):
            path = offered_fast_path(self.network, backend(self.device), self.dtype)
        return CollapsedScorer(path, self.device, self.chunk_size) if path else None

    def moved(self) -> bool:
        return device_of(self.network, self.device) != self.device

    @property
    def route(self) -> str:
        return "collapsed" if self.collapsed else "dense"

    def logits(self, poses: Tensor, regions: Tensor, coalitions: Tensor) -> Tensor:
        """(P, B, classes) for poses (P, N, C) and coalitions (B, n). All of these are on the host."""
        if self.collapsed and poses.shape[-1] != 3:
            raise InputError(f"this network takes 3 channels a point, got {poses.shape[-1]}")
        scorer = self.collapsed or self.dense
        exposed = nn.Module() if self.collapsed else self.network  # a fast path works on a copy
        with isolated(exposed, self.device, ieee=bool(self.collapsed) or self.precision == "float32"):
            while True:
                try:
                    logits = scorer.logits(poses, regions, coalitions)
                    break
                except RuntimeError as error:  # only CUDA has a class of its own for this
                    exhausted = isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
                    if not (exhausted and scorer.shrink()):
                        raise
        if self.collapsed and self.dtype == torch.float16 and not logits.isfinite().all():  # it overflowed
            self.dtype = torch.float32
            self.collapsed = self._fold()
            return self.logits(poses, regions, coalitions)
        if logits.isnan().any() or logits.isposinf().any():
            where = coalitions[(~logits.isfinite()).any(2).any(0).byte().argmax()]
            raise InputError(
                f"the network returned NaN or infinity with {int(where.sum())} of {len(where)} regions present"
            )
        return logits

    def values(
        self, poses: Tensor, regions: Tensor, coalitions: Tensor, labels: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """v (labels, P, B) in float64, and the class (P,) predicted for the last coalition."""
        parts = []
        for part in coalitions.split(max(1, _COALITIONS_AT_ONCE // len(poses))):
            logits = self.logits(poses, regions, part)
            for label in labels:
                require_range("the label", label, 0, logits.shape[-1] - 1)
            parts.append(torch.stack([log_odds(logits, label) for label in labels]))
        values = torch.cat(parts, -1)
        if not values.isfinite().all():
            raise InputError("the network gives a class the probability 0 or 1; have it return logits instead")
        return values, logits[:, -1].argmax(-1)

    def whole_logits(self, poses: Tensor) -> Tensor:
        """(P, classes) for unmasked clouds."""
        regions, everything = torch.zeros(poses.shape[1], dtype=torch.int64), torch.ones(1, 1, dtype=torch.bool)
        return self.logits(poses, regions, everything)[:, 0]
