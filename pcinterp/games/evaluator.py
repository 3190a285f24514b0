"""Scores masked clouds by the fastest route that gives the network's own numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import first_line, require_choice, require_range, whole_number
from pcinterp.games.agreement import rounding_of
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.contact import first_contact
from pcinterp.games.isolation import device_of, isolated
from pcinterp.games.play import Play
from pcinterp.games.preflight import Preflight, require_finite, within_memory
from pcinterp.games.routes import Source, own_source, recognised_source, scorers
from pcinterp.logs import log
from pcinterp.networks.recognition import Unrecognised
from pcinterp.networks.wrapping import as_wrapped

PRECISIONS = ("auto", "float32")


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
        precision: ``auto`` allows float16 and TF32 products on CUDA; ``float32`` rules them out.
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
        self.half = self.device.type == "cuda" and precision == "auto"
        self.collapsed: CollapsedScorer | None = None
        self.undefined_when_empty, self.setback, self._why = False, "", ""

    @property
    def route(self) -> str:
        return "collapsed" if self.collapsed else "dense"

    def describe_route(self) -> str:
        """The route and the reason for it, to follow "by"."""
        if self.collapsed:
            half = " in float16" * (self.collapsed.dtype == torch.float16)
            return f"the collapsed path ({self._why}, on {self.collapsed.kernels} kernels{half})"
        alone = ", one cloud at a time" * (self.dense.most == 1)
        return f"the dense path{alone}" + f" ({self._why})" * bool(self._why)

    def moved(self) -> bool:
        return device_of(self.dense.modules, self.device) != self.device

    def check(self, probes: Sequence[Play], clouds: Sequence[Tensor] = ()) -> None:
        """Run the preflight on ``probes``, and settle on a route for ``clouds``; by default for the first one."""
        self._by_shape = {cloud.shape: cloud for cloud in clouds or [self.cloud]}
        with isolated(self.dense.modules, self.device):
            self._preflight = Preflight(self.dense, probes)
        self.undefined_when_empty, self._routes = self._preflight.undefined_when_empty, self._verified_scorers()
        self._take_next_route()

    def _take_next_route(self) -> None:
        with isolated(self.dense.modules, self.device):
            self.collapsed = next(self._routes, None)
        if not self.collapsed:
            rounding = rounding_of(self.dense.dtype, torch.float16 if self.half else torch.float32)  # TF32 is as coarse
            with isolated(self.dense.modules, self.device, ieee=not self.half):
                self.dense.most = self._preflight.largest_batch(rounding)
        if self.setback:
            log.warning("%s, so the work goes by %s.", self.setback, self.describe_route())
            self.setback = ""

    def _verified_scorers(self) -> Iterator[CollapsedScorer]:
        """Whatever goes wrong on a fast route is a setback and never an error, as the dense route is left."""
        for source in self._sources() if self.fast else ():
            for build in scorers(source, self.device, self.half, self.chunk_size):
                try:
                    if not (scorer := build()):
                        break
                    rounding = rounding_of(self.dense.dtype, scorer.dtype)
                    if not (gap := self._preflight.disagreement(partial(within_memory, scorer), rounding)):
                        self._why = source.description
                        yield scorer
                        self._why = ""
                        continue
                    problem = f"is off by {gap:.2g} in a logit"
                except Exception as error:
                    problem = f"failed ({first_line(error)})"
                self.setback = self.setback or f"The fast path of {source.description} {problem}"

    def _sources(self) -> Iterator[Source]:
        if own := own_source(self.dense):
            yield own
        try:
            yield recognised_source(self.dense, list(self._by_shape.values()))
        except Exception as error:
            reason = error if isinstance(error, Unrecognised) else f"it cannot be traced ({first_line(error)})"
            self._why = "" if self.setback else f"no fast path fits: {reason}"

    def logits(self, plays: Sequence[Play]) -> list[Tensor]:
        """(B, classes) for each play, on the network's device. All are queued before the device is waited for."""
        while self.collapsed and all(play.poses.shape[1:] in self._by_shape for play in plays):
            try:
                with isolated(nn.Module(), self.device):  # a fast path works on a copy of the weights
                    joined = [Play.joined(list(same)) for _, same in groupby(plays, lambda play: id(play.regions))]
                    logits = torch.cat([self._score(self.collapsed, play) for play in joined])
                if logits.isfinite().all():
                    return list(logits.split([len(play) for play in plays]))
                self.setback = "The fast path overflowed"
            except Exception as error:
                self.setback = f"The fast path failed ({first_line(error)})"
            self._take_next_route()
        with isolated(self.dense.modules, self.device, ieee=not self.half):
            parts = [self._score(self.dense, play) for play in plays]
        require_finite(torch.cat(parts), plays)
        return parts

    def _score(self, scorer: Any, play: Play) -> Tensor:
        """Where the empty cloud is undefined, it counts as saying nothing: every class gets the same score."""
        if not self.undefined_when_empty:
            return within_memory(scorer, play)
        filled_up = play.coalitions | ~play.coalitions.any(1, keepdim=True)
        logits = within_memory(scorer, replace(play, coalitions=filled_up))
        return logits.masked_fill(play.empty[:, None].to(logits.device, non_blocking=True), 0)

    def predict(self, clouds: Sequence[Tensor]) -> Tensor:
        """(B, classes) on the host, for whole clouds of any sizes."""
        return torch.cat(self.logits([Play.whole(cloud[None]) for cloud in clouds])).cpu()
