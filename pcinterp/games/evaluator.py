"""Scores masked clouds by the fastest route that gives the network's own numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import first_line, require_choice, require_range, whole_number
from pcinterp.games.agreement import rounding_of
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.contact import first_contact
from pcinterp.games.dense import DenseScorer
from pcinterp.games.isolation import device_of, isolated
from pcinterp.games.play import Play
from pcinterp.games.preflight import Preflight, Scorer, require_finite, within_memory
from pcinterp.games.routes import Source, own_source, recognised_source, scorers
from pcinterp.logs import log
from pcinterp.networks.recognition import Unrecognised
from pcinterp.networks.wrapping import as_wrapped
from pcinterp.transfers import fetched, sent

PRECISIONS = ("auto", "float32")
_HALF_DEVICES = ("cuda",)

Digest = Callable[[list[Tensor]], Tensor]  # from the logits of each play to all that the host needs of them


def log_odds(logits: Tensor, label: int) -> Tensor:
    """log p/(1 - p) of ``label``: its logit minus the logsumexp of the others."""
    require_range("the label", label, 0, logits.shape[-1] - 1)
    logits = logits.float() if logits.is_mps else logits.double()
    return logits[..., label] - torch.cat([logits[..., :label], logits[..., label + 1 :]], -1).logsumexp(-1)


class Evaluator:
    """Holds the network as it is now. Until :meth:`check` has run, it scores each cloud densely and alone.

    Args:
        cloud: (N, C), one of those that it will meet.
        fast: use a fast path, if there is one that gives the same numbers.
        precision: ``auto`` allows float16 products on CUDA; ``float32`` rules them out.
        chunk_size: the most clouds in one pass; by default it suits the cache or the card.
    """

    def __init__(
        self,
        network: Callable[..., Any],
        cloud: Tensor,
        fast: bool = True,
        precision: str = "auto",
        chunk_size: int | None = None,
        default_device: torch.device | None = None,
    ) -> None:
        require_choice("`precision`", precision, PRECISIONS)
        self.chunk_size = None if chunk_size is None else whole_number("`chunk_size`", chunk_size, 1, 2**31)
        self.dense = first_contact(as_wrapped(network), cloud, default_device)
        self.dense.wanted = self.chunk_size
        self.cloud, self.fast, self.device = cloud, fast, self.dense.device
        self.half = self.device.type in _HALF_DEVICES and precision == "auto"
        self.scorer: CollapsedScorer | DenseScorer = self.dense
        self.source: Source | None = None  # of the fast path
        self.undefined_when_empty, self.setback, self._why = False, "", ""

    @property
    def collapsed(self) -> CollapsedScorer | None:
        return self.scorer if isinstance(self.scorer, CollapsedScorer) else None

    @property
    def route(self) -> str:
        return "collapsed" if self.collapsed else "dense"

    @property
    def arithmetic(self) -> str:
        """What the rounding of the scores depends on."""
        if isinstance(self.scorer, CollapsedScorer):
            return f"{self.device.type} {self.scorer.kernels} {self.scorer.dtype}"
        return f"{self.device.type} dense" + f" {torch.float16}" * self.scorer.half

    def describe_route(self) -> str:
        """The route and the reason for it, to follow "by"."""
        if isinstance(self.scorer, CollapsedScorer):
            half = " in float16" * (self.scorer.dtype == torch.float16)
            return f"the collapsed path ({self._why}, on {self.scorer.kernels} kernels{half})"
        manner = " in float16" * self.scorer.half + ", one cloud at a time" * (self.scorer.most == 1)
        return f"the dense path{manner}" + f" ({self._why})" * bool(self._why)

    def scores_alone(self, cloud: Tensor) -> Tensor:
        """The network's own logits as it is now, whatever the route."""
        with isolated(self.dense.modules, self.device):
            return self.dense.alone(cloud[None])

    def moved(self) -> bool:
        return device_of(self.dense.modules, self.device) != self.device

    def check(self, probes: Sequence[Play], clouds: Sequence[Tensor] = ()) -> None:
        """Run the preflight on ``probes``, and settle on a route for ``clouds``; by default for the first one."""
        self._by_shape = {cloud.shape: cloud for cloud in clouds or [self.cloud]}
        with isolated(self.dense.modules, self.device):
            self._preflight = Preflight(self.dense, probes)
        self.undefined_when_empty = self._preflight.undefined_when_empty
        self._routes = chain[CollapsedScorer | DenseScorer](self._collapsed_routes(), self._dense_routes())
        self._take_next_route()

    def _take_next_route(self) -> None:
        with isolated(self.dense.modules, self.device):
            self.scorer = next(self._routes)
        if self.setback:
            log.warning("%s, so the work goes by %s.", self.setback, self.describe_route())
            self.setback = ""

    def _collapsed_routes(self) -> Iterator[CollapsedScorer]:
        """Whatever goes wrong on a fast route is a setback and never an error, as the dense route is left."""
        for source in self._sources() if self.fast else ():
            for build in scorers(source, self.device, self.half, self.chunk_size):
                try:
                    if not (scorer := build()):
                        break
                    rounding = rounding_of(self.dense.dtype, scorer.dtype)
                    trials = (partial(within_memory, scorer, way=way) for way in scorer.trials())
                    gaps = (self._preflight.disagreement(trial, rounding) for trial in trials)
                    if not (gap := next(filter(None, gaps), 0.0)):
                        self._why, self.source = source.description, source
                        yield scorer
                        self._why = ""
                        continue
                    problem = f"is off by {gap:.2g} in a logit" if gap < torch.inf else "overflowed"
                except Exception as error:
                    problem = f"failed ({first_line(error)})"
                self.setback = self.setback or f"The fast path of {source.description} {problem}"

    def _dense_routes(self) -> Iterator[DenseScorer]:
        batched = self._preflight.batched()
        may_be_half = self.half and batched.dtype == torch.float32 and batched.most != 1 and not batched.scripted
        if may_be_half and self._preflight.bears_half_precision(half := replace(batched, half=True)):
            yield half
        yield batched
        yield self.dense

    def _sources(self) -> Iterator[Source]:
        reasons = []
        for find in (own_source, recognised_source):
            try:
                if source := find(self.dense, list(self._by_shape.values())):
                    yield source
            except Exception as error:
                known = isinstance(error, Unrecognised)
                reasons.append(str(error) if known else f"it cannot be traced ({first_line(error)})")
        self._why = f"no fast path fits: {reasons[0]}" if reasons and not self.setback else ""

    def logits(self, plays: Sequence[Play]) -> list[Tensor]:
        """(B, classes) for each play, on the host."""
        return list(self.queue(plays, torch.cat)().split([len(play) for play in plays]))

    def queue(self, plays: Sequence[Play], digest: Digest) -> Callable[[], Tensor]:
        """Hands the plays to the device. What this returns waits for them, and gives their digest on the host.

        More may be queued in between. Work that fails or overflows is done again by the next route.
        """
        unchecked = self.collapsed and any(play.poses.shape[1:] not in self._by_shape for play in plays)
        scorer = self.dense if unchecked else self.scorer
        is_last = isinstance(scorer, DenseScorer) and not (scorer.half or scorer.replays)
        name = "The fast path" if isinstance(scorer, CollapsedScorer) else "Scoring in batches"

        def again(setback: str) -> Callable[[], Tensor]:
            if self.scorer is scorer:  # or else earlier work has already met the fault
                self.setback = setback
                self._take_next_route()
            return self.queue(plays, digest)

        try:
            # A fast path works on a copy of the weights.
            with isolated(self.dense.modules if isinstance(scorer, DenseScorer) else nn.Module(), self.device):
                joined = [Play.joined(list(same)) for _, same in groupby(plays, lambda play: id(play.regions))]
                logits = torch.cat([self._score(scorer, play) for play in joined])
        except Exception as error:
            if is_last:
                raise
            setback = f"{name} failed ({first_line(error)})"
        else:
            finite, digested = (
                fetched(logits.isfinite().all()),
                fetched(digest(list(logits.split(list(map(len, plays)))))),
            )

            def result() -> Tensor:
                if finite():
                    return digested()
                if is_last:
                    require_finite(logits, plays)
                return again(f"{name} overflowed")()

            return result
        return again(setback)

    def _score(self, scorer: Scorer, play: Play) -> Tensor:
        """Where the empty cloud is undefined, it counts as saying nothing: every class gets the same score."""
        if not self.undefined_when_empty:
            return within_memory(scorer, play)
        filled_up = play.coalitions | ~play.coalitions.any(1, keepdim=True)
        logits = within_memory(scorer, replace(play, coalitions=filled_up))
        return logits.masked_fill(sent(play.empty[:, None], logits.device), 0)

    def predict(self, clouds: Sequence[Tensor]) -> Tensor:
        """(B, classes) on the host, for whole clouds of any sizes."""
        return torch.cat(self.logits([Play.whole(cloud[None]) for cloud in clouds]))
