"""What the steps behind an index say about the search that made it.

A search is recognised by its result, so that it may be written in any way. Its steps only have to be of the kinds that
measure and compare distances, and they give what no result can: the exact radius, and the features that were measured.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from pcinterp.networks.recognition import moves
from pcinterp.networks.recognition.labels import Part
from pcinterp.networks.recognition.recording import COMPARISONS, PAIRINGS
from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.steps import Decision, Step, Traced, ancestry
from pcinterp.networks.staged.folding import is_coordinates
from pcinterp.networks.staged.stages import Level, Linear, Stage

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reading

_MEASURING = {"add", "rsub", "mul", "neg", "pow", "sqrt", "sum", "mean", "mv", "dot", "linalg_vector_norm", "abs"}
_SELECTING = {"minimum", "min", "amin", "max", "amax", "sort", "topk", "scatter", "index_fill", "diagonal"}
_ALLOWED = _MEASURING | _SELECTING | PAIRINGS | moves.READERS.keys() | {"input", "as_strided", "relu"}
_OPERANDS_TRIED = 6


class Space(NamedTuple):
    """A stage that distances may have been measured in. ``values`` (N, width) is by slot, and NaN where not seen."""

    stage: Stage
    values: Tensor
    slots: Tensor  # in the order in which the network had them

    def covers(self, level: Level, slots: Tensor) -> bool:
        return self.stage.domain in level.lineage() and not self.values[slots].isnan().any()


def _measures_distances(step: Step) -> bool:
    if step.name in ("clamp", "clamp_min"):  # against rounding below zero, before a square root
        return isinstance(step["min"], int | float) and 0 <= step["min"] <= 1e-6 and step.named.get("max") is None
    return step.name in _ALLOWED or (step.name == "div" and not isinstance(step.args[1], Traced))


class Evidence:
    """The steps that lead to ``indices`` from the path that the logits take."""

    def __init__(self, reading: "Reading", indices: Iterable[Step]) -> None:
        self.reading, self.steps = reading, ancestry(indices, stop=reading.path)
        if odd := next((step for step in self.steps if step.holds_values and not _measures_distances(step)), None):
            raise Unrecognised(f"it uses {odd.name} in choosing points, which has no kernel")

    def decisions(self, *kinds: Decision) -> list[Step]:
        return [step for step in self.steps if step.decision in kinds]

    def limits(self) -> set[int]:
        """The whole numbers that cut lists of indices short."""
        found = set()
        for step in (step for step in self.steps if not step.holds_values and not step.decision):
            if step.name in COMPARISONS and isinstance(step["other"], int):
                found.add(step["other"])
            elif step.name in ("slice", "topk"):
                found.add(step["end" if step.name == "slice" else "k"])
        return found - {None}

    def spaces(self) -> Iterator[Space]:
        """What may have been measured, the likeliest first."""
        operands = [x for step in self.steps if step.name in PAIRINGS for x in step.args if isinstance(x, Traced)]
        operands = [operand for operand in operands if operand.value is not None and operand.step.holds_values]
        ends = {operand.step: operand for operand in operands[: _OPERANDS_TRIED // 2] + operands[-_OPERANDS_TRIED:]}
        found = []
        for operand in ends.values():
            with suppress(Unrecognised):  # such as the squared lengths that a product is subtracted from
                found += self._as_space(operand)
        yield from sorted(found, key=lambda space: _is_rescaled(space.stage))
        yield self.reading.coordinates

    def _as_space(self, operand: Traced) -> list[Space]:
        assert operand.value is not None
        labels = self.reading.aside(operand.step)
        stage, slots = part = self.reading.columns.matrix(labels, axes := labels.channel_axes)
        if not isinstance(stage.domain, Level):
            return []
        self.reading.note_order(labels)
        if is_coordinates(stage):
            return [self.reading.coordinates._replace(slots=slots)]
        return [Space(stage, _by_slot(part, operand.value, axes, self.reading.points), slots)]


def _by_slot(part: Part, value: Tensor, axes: list[int], points: int) -> Tensor:
    values = torch.full((points, part.stage.width), torch.nan)
    values[part.rows] = value.cpu().float().movedim(axes, list(range(len(axes)))).reshape(part.stage.width, -1).T
    return values


def _is_rescaled(stage: Stage) -> bool:
    """Such as the -2x of a product that gives distances, which comes second to x itself."""
    return isinstance(stage, Linear) and stage.slope == 1 and not is_coordinates(stage)


def squared_distances(queries: Tensor, points: Tensor) -> tuple[Tensor, float]:
    """(Q, n) in float64, and how far the network's own may be off if it took them from a float32 product."""
    queries, points = queries.double(), points.double()
    lengths = points.square().sum(1)
    distances = torch.addmm(queries.square().sum(1)[:, None] + lengths, queries, points.T, alpha=-2)
    return distances.clamp_(min=0), 4e-6 * float(lengths.max())
