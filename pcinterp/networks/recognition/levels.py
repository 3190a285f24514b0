"""Recognises how a network samples its points."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pcinterp.networks.recognition.evidence import Evidence, squared_distances
from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.steps import Step
from pcinterp.networks.staged.stages import FarthestSample, FixedSample, Level

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reading


class Levels:
    """The levels found so far, each with the slots of the input that it held in the recorded pass."""

    def __init__(self, reading: "Reading", root: Level, choices: list[Step]) -> None:
        self.reading, self.choices = reading, choices
        self.chosen = torch.cat([step.notes["index"] for step in choices]).cpu() if choices else torch.zeros(0)
        self._slots = {root: torch.arange(reading.points)}

    def __getitem__(self, level: Level) -> Tensor:
        return self._slots[level]

    def below(self, above: Level) -> list[Level]:
        """``above`` and the levels that descend from it, the latest first."""
        return [level for level in reversed(self._slots) if above in level.lineage()]

    def find(self, slots: Tensor, above: Level) -> Level:
        """The level, at or below ``above``, that has ``slots`` in this order."""
        candidates = self.below(above)
        if known := next((level for level in candidates if torch.equal(self[level], slots)), None):
            return known
        parents = [(level, places) for level in candidates if (places := self._places(slots, level)) is not None]
        found: Level | None = next(filter(None, (self._farthest(*parent) for parent in parents)), None)
        if found is None and parents and self.reading.is_fixed_order(slots):
            found = FixedSample(parent=parents[-1][0], slots=parents[-1][1])
        if found is None:
            raise Unrecognised("it chooses points other than by farthest-point sampling")
        self._slots[found] = slots
        return found

    def _places(self, slots: Tensor, level: Level) -> Tensor | None:
        """Where in ``level`` each of ``slots`` first comes, if they all do."""
        size = len(self[level])
        first = torch.full((self.reading.points,), size).scatter_reduce_(0, self[level], torch.arange(size), "amin")
        return first[slots] if (first[slots] < size).all() else None

    def _farthest(self, parent: Level, picks: Tensor) -> FarthestSample | None:
        """Farthest-point sampling has one choice for each pick after the first, so its choices are easy to find."""
        if not 0 < len(picks) - 1 <= len(self.chosen):
            return None
        matches = (self.chosen.unfold(0, len(picks) - 1, 1) == picks[1:]).all(1).nonzero()[:, 0].tolist()
        for first in sorted(matches, key=lambda first: self.choices[first] in self.reading.explained):
            run = self.choices[first : first + len(picks) - 1]
            evidence = Evidence(self.reading, run)
            for space in evidence.spaces():
                if space.stage.width != 3 or not space.covers(parent, self[parent]):
                    continue
                points = space.values[self[parent]]
                if (farthest_next := _farthest_after(points, picks)) is not None:
                    start = self._start(first - 1, points, int(picks[0]))
                    self._explain_if_among(first + len(run), farthest_next)  # most loops choose once too often
                    self.reading.explained.update(run, evidence.decisions("comparison"))
                    once = bool(run[-1].notes["least"] < 0)  # it marks its picks with a negative distance
                    return FarthestSample(
                        parent=parent, space=space.stage, count=len(picks), start=start, each_slot_once=once
                    )
        return None

    def _start(self, number: int, points: Tensor, first_pick: int) -> int | None:
        """None if choice ``number``, the one before the sampling, took the point farthest from the mean."""
        outermost = torch.arange(len(points)) == (points - points.mean(0)).square().sum(1).argmax()
        return None if outermost[first_pick] and self._explain_if_among(number, outermost) else first_pick

    def _explain_if_among(self, number: int, allowed: Tensor) -> bool:
        if not 0 <= number < len(self.choices) or self.choices[number] in self.reading.explained:
            return False
        if among := bool(self.chosen[number] < len(allowed) and allowed[self.chosen[number]]):
            self.reading.explained.add(self.choices[number])
        return among


def _farthest_after(points: Tensor, picks: Tensor) -> Tensor | None:
    """Which points could be picked next; None unless each pick is as far as any from those before it."""
    gaps = torch.full((1, len(points)), torch.inf, dtype=torch.float64)
    for block in picks.split(128):
        distances, rounding = squared_distances(points[block], points)
        gaps = torch.cat([gaps[-1:], distances]).cummin(0).values
        farthest = gaps >= gaps.amax(1, keepdim=True) - rounding
        if not farthest[torch.arange(len(block)), block].all():
            return None
    return farthest[-1]
