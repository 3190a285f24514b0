"""Checks a network on a few masked clouds before the long work. Every verdict here rests on numbers alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from pcinterp.errors import InputError
from pcinterp.games.agreement import gaps, rounding_of, spread_of, suspects
from pcinterp.games.dense import DenseScorer, NetworkFailed, ran_out_of_memory
from pcinterp.games.isolation import unchanged_weights
from pcinterp.games.masking import masked, with_mean
from pcinterp.games.play import Play
from pcinterp.networks.wrapping import refuse_undeclared_probabilities

_RETRIES = 8  # a DGCNN that takes distances from a product flips some neighbour in up to half of its passes
_NUDGE = 2e-4  # of a cloud's size: far more than rounding, and far less than any transform


class Scorer(Protocol):
    def logits(self, play: Play) -> Tensor:
        """(B, classes), on the network's device."""

    def shrink(self) -> bool:
        """Use less memory from now on, if that can be done."""


def within_memory(scorer: Scorer, play: Play) -> Tensor:
    while True:
        try:
            return scorer.logits(play)
        except RuntimeError as error:
            if not (ran_out_of_memory(error) and scorer.shrink()):
                raise


def probe_coalitions(players: int) -> Tensor:
    """N, every other region, a single region, and ∅."""
    numbers = torch.arange(players)
    return torch.stack([numbers >= 0, numbers % 2 == 0, numbers == players - 1, numbers < 0])


def clouds_of(play: Play) -> Tensor:
    return masked(with_mean(play.poses)[play.pose_of], play.coalitions[play.coalition_of][:, play.regions])


class Preflight:
    """Scores the ``probes`` densely and each alone, which is what every faster way has to match."""

    def __init__(self, dense: DenseScorer, probes: Sequence[Play]) -> None:
        self.dense = dense
        with unchanged_weights(dense.modules):
            self.undefined_when_empty = self._undefined_when_empty(probes)
            self.probes = [probe.only(~probe.empty) if self.undefined_when_empty else probe for probe in probes]
            self.expected = torch.cat([dense.alone(clouds_of(probe)).cpu() for probe in self.probes])
        refuse_undeclared_probabilities(dense.network, self.expected.float())
        require_finite(self.expected, self.probes)
        self.spread = spread_of(self.expected)
        again = gaps(dense.alone(clouds_of(self.probes[0])[:1]), self.expected[:1]) / self.spread
        if again.max() > 10 * rounding_of(dense.dtype):
            raise InputError(
                "the network scores the same cloud otherwise each time, which would read as sensitivity; it keeps "
                "state between calls, or draws from a random generator of its own rather than the global ones"
            )

    def _undefined_when_empty(self, probes: Sequence[Play]) -> bool:
        """Whether a cloud that is one point gives an error, NaN, or scores that hang on its last bits.

        Dividing by the cloud's radius does that: the radius is then zero, or else nothing but rounding.
        """
        poses = max(probes, key=lambda probe: float(probe.poses[..., :3].mean(1).abs().max())).poses
        pose = poses[poses[..., :3].mean(1).abs().amax(1).argmax()]
        factors = torch.tensor([1, 1 + 1e-6, 1 - 3e-6, 1 + 7e-6], dtype=torch.float32)[:, None, None]
        empties = torch.cat([pose.mean(0) * factors, 0 * pose[None, :1]]).expand(-1, len(pose), -1)
        whole = self.dense.alone(pose[None])
        try:
            scores = self.dense.alone(empties)
        except NetworkFailed:
            return True
        if not scores.isfinite().all():
            return True
        spread = spread_of(torch.cat([whole, scores]))
        return bool(gaps(scores[1:-1], scores[:1].expand(3, -1)).max() > 10 * rounding_of(self.dense.dtype) * spread)

    def disagreement(self, score: Callable[[Play], Tensor], rounding: float) -> float:
        """0 if ``score`` gives the dense numbers, and otherwise its largest gap in a logit.

        Rounding can flip a near-tied neighbour, which moves one cloud's scores a lot. A tiny nudge of the points ends
        the tie but not a real difference, so each suspect gets a few more tries.
        """
        gap = gaps(torch.cat([score(probe).cpu() for probe in self.probes]), self.expected) / self.spread
        cleared = torch.zeros_like(gap, dtype=torch.bool)
        while (waiting := suspects(gap, rounding) & ~cleared).any():
            worst = int(gap.where(waiting, -1).argmax())
            for attempt in range(_RETRIES):
                gap[worst] = min(gap[worst], self._gap_when_nudged(score, worst, attempt))
                if gap[worst] <= rounding:
                    break
            cleared[worst] = True
            if suspects(gap, rounding)[worst]:
                return float(gap[worst]) * self.spread
        return 0.0

    def _gap_when_nudged(self, score: Callable[[Play], Tensor], index: int, attempt: int) -> Tensor:
        """The cloud keeps its company, as that may be what changes its scores."""
        for probe in self.probes:
            if index < len(probe):
                break
            index -= len(probe)
        noise = torch.randn(probe.poses.shape[1], 3, generator=torch.Generator().manual_seed(attempt)).float()
        poses = probe.poses.clone()
        poses[..., :3] += _NUDGE * poses[..., :3].std(1).mean(1)[:, None, None] * noise
        nudged, own = replace(probe, poses=poses), slice(index, index + 1)
        return gaps(score(nudged)[own], self.dense.alone(clouds_of(nudged.only(own))))[0] / self.spread

    def largest_batch(self, rounding: float) -> int | None:
        """None if the dense network may score any clouds together, and 1 if each has to be alone."""
        for most in dict.fromkeys([None, self.dense.least]):
            with suppress(NetworkFailed):
                if most == 1 or not self.disagreement(partial(within_memory, replace(self.dense, most=most)), rounding):
                    return most
        return 1


def require_finite(logits: Tensor, plays: Sequence[Play]) -> None:
    if (broken := (logits.isnan() | logits.isposinf()).any(1).cpu()).any():
        sizes = torch.cat([play.coalitions.sum(1)[play.coalition_of] for play in plays])
        raise InputError(f"the network returned NaN or infinity with {int(sizes[broken].max())} regions present")
    if logits.isneginf().any():
        raise InputError("the network gives a class the probability 0; have it return logits instead")
