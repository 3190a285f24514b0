"""Checks a network on a few masked clouds before the long work. Every verdict here rests on numbers alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from pcinterp.errors import InputError, ran_out_of_memory
from pcinterp.games.agreement import centred, gaps, rounding_of, spread_of, suspects
from pcinterp.games.dense import DenseScorer, NetworkFailed
from pcinterp.games.isolation import unchanged_weights
from pcinterp.games.masking import masked, with_mean
from pcinterp.games.play import Play
from pcinterp.networks.wrapping import refuse_undeclared_probabilities

_RETRIES = 8  # a DGCNN that takes distances from a product flips some neighbour in up to half of its passes
_NUDGE = 2e-4  # of a cloud's size: far more than rounding, and far less than any transform
_HALF_ROUNDING = 2e-3  # what half precision may usually move someone's scores by, as a share of their spread
_HALF_SHARE = 0.02  # and at most, as a share of what a pose changes in them


class Scorer(Protocol):
    def logits(self, play: Play) -> Tensor:
        """(B, classes), on the network's device."""

    def shrink(self) -> bool:
        """Use less memory from now on, if that can be done."""


def within_memory(scorer: Scorer, play: Play, way: Callable[[Play], Tensor] | None = None) -> Tensor:
    while True:
        try:
            return (way or scorer.logits)(play)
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

    def batched(self) -> DenseScorer:
        """The dense scorer with the largest batches in which every cloud scores as it does alone."""
        ways = (
            [(None, True)] * self.dense.random + [(None, False)] + [(self.dense.least, False)] * (self.dense.least > 1)
        )
        for most, replays in ways:
            scorer = replace(self.dense, most=most, replays=replays)
            with suppress(NetworkFailed):
                if not self.disagreement(partial(within_memory, scorer), rounding_of(self.dense.dtype)):
                    return scorer
        return self.dense

    def bears_half_precision(self, scorer: DenseScorer) -> bool:
        """Whether its errors are small, also beside what each pose changes, so that an invariant network stays so."""
        try:
            found = torch.cat([within_memory(scorer, probe).cpu() for probe in self.probes])
        except InputError:
            return False
        if suspects(gaps(found, self.expected) / self.spread, _HALF_ROUNDING).any():
            return False
        sizes, floor = [len(probe) for probe in self.probes], rounding_of(torch.float32) * self.spread
        errors = centred(found) - centred(self.expected)
        for probe, error, scores in zip(
            self.probes, errors.split(sizes), centred(self.expected).split(sizes), strict=True
        ):
            at_first_pose = (probe.coalition_of[:, None] == probe.coalition_of).byte().argmax(1)
            false_change, change = ((x - x[at_first_pose]).abs().amax(1) for x in (error, scores))
            for own in (probe.pose_of == pose for pose in range(len(probe.poses))):
                if false_change[own].max() > max(floor, _HALF_SHARE * float(change[own].max())):
                    return False
        return True


def require_finite(logits: Tensor, plays: Sequence[Play]) -> None:
    if (broken := (logits.isnan() | logits.isposinf()).any(1).cpu()).any():
        sizes = torch.cat([play.coalitions.sum(1)[play.coalition_of] for play in plays])
        raise InputError(f"the network returned NaN or infinity with {int(sizes[broken].max())} regions present")
    if logits.isneginf().any():
        raise InputError("the network scores a class -inf; have it return logits, with -1e9 for a class that it masks")
