"""Says what each element of a recorded tensor is: which column of which stage, at which row.

Reshaping, slicing and gathering are then understood by doing the same to the labels, in whatever layout the network
keeps its features. The row of a point is its slot in the input, and the row of a cloud is 0.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.steps import Step, compact
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import Domain, Joined, Level, Stage

LOWEST, ZERO = -1, -2  # the rows of elements that a mask has set to minus infinity, or to zero
_MOST_PARTS = 128
_MIXING = "it mixes the features of different points other than by pooling"


class Listing(Domain):
    """Rows that each draw on several points. What they stand for is only known once they are pooled."""


@dataclass(frozen=True, eq=False)
class Listed(Stage):
    """The ``rows`` of ``source``, on a :class:`Listing`."""

    source: Stage
    rows: Tensor


class Part(NamedTuple):
    """Some columns of a tensor, and the row of ``stage`` that each of its lines holds."""

    stage: Stage
    rows: Tensor


def compress(tensor: Tensor) -> Tensor:
    """The same tensor, only expanded along each axis that it does not vary along. Most labels are then tiny."""
    small = compact(tensor)
    for axis, size in enumerate(small.shape):
        if size > 1 and torch.equal(small.select(axis, 0), small.select(axis, -1)):
            first = small.narrow(axis, 0, 1)
            small = first.clone() if torch.equal(first.expand_as(small), small) else small
    return small.expand(tensor.shape)


def varying(tensor: Tensor) -> set[int]:
    """The axes that a compressed tensor varies along."""
    return {axis for axis, size in enumerate(compact(tensor).shape) if size > 1}


def along(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """The entries along ``axes`` at the first place of every other axis, flattened."""
    others = [axis for axis in range(tensor.dim()) if axis not in axes]
    return tensor.permute([*others, *axes])[(0,) * len(others)].flatten()


@dataclass(frozen=True)
class Labels:
    row: Tensor
    column: Tensor
    indices: frozenset[Step] = frozenset()  # those that depend on the cloud and have put its rows where they are

    @property
    def shape(self) -> torch.Size:
        return self.row.shape

    @property
    def channel_axes(self) -> list[int]:
        return sorted(varying(self.column))

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Labels":
        return Labels(compress(move(self.row)), compress(move(self.column)), self.indices)

    def expand(self, shape: Sequence[int]) -> "Labels":
        return Labels(self.row.expand(shape), self.column.expand(shape), self.indices)


class Columns:
    """Numbers the columns of all stages, and converts between labels and stages."""

    def __init__(self) -> None:
        self._stages: list[Stage] = []
        self._starts = [0]
        self._selections: dict[tuple[int, bytes], Stage] = {}

    def _number(self, stage: Stage) -> Tensor:
        if isinstance(stage, Joined):
            return torch.cat([self._number(part) for part in stage.parts])
        self._stages.append(stage)
        self._starts.append(self._starts[-1] + stage.width)
        return torch.arange(*self._starts[-2:], dtype=torch.int32)

    def label(self, part: Part, shape: Sequence[int], axes: Sequence[int], indices: frozenset[Step]) -> Labels:
        """A tensor that has the columns of ``part`` along ``axes``, in ascending order, and its rows along the rest."""
        column = self._number(part.stage).view([size if axis in axes else 1 for axis, size in enumerate(shape)])
        row = part.rows.int().reshape([1 if axis in axes else size for axis, size in enumerate(shape)])
        return Labels(compress(row), column, indices).expand(shape)

    def label_constant(self, tensor: Tensor) -> Labels:
        values = compact(compress(tensor.cpu()))
        column = self._number(folding.constant(values.flatten().float())).view(values.shape)
        return Labels(torch.zeros((), dtype=torch.int32), column).expand(tensor.shape)

    def parts(self, labels: Labels, axes: Sequence[int]) -> list[Part]:
        """The tensor as a matrix with its columns along ``axes``, cut where their stage or their rows change."""
        if not varying(labels.column) <= set(axes):
            raise Unrecognised(_MIXING)
        others = [axis for axis in range(len(labels.shape)) if axis not in axes]
        columns = along(labels.column, axes).long()
        stages = torch.bucketize(columns, torch.tensor(self._starts), right=True)
        changes = stages.diff() != 0
        if varying(labels.row) & set(axes):
            rows = labels.row.permute([*others, *axes]).reshape(-1, len(columns))
            changes |= (rows[:, 1:] != rows[:, :-1]).any(0)
        else:
            rows = along(labels.row, others)[:, None].expand(-1, len(columns))
        cuts = [0, *(changes.nonzero()[:, 0] + 1).tolist(), len(columns)]
        if len(cuts) > _MOST_PARTS:
            raise Unrecognised(_MIXING)
        return [Part(self._select(columns[start:stop]), rows[:, start].long()) for start, stop in pairwise(cuts)]

    def _select(self, columns: Tensor) -> Stage:
        """The same columns are the same stage, so that nothing is computed or searched twice."""
        number = bisect_right(self._starts, int(columns[0])) - 1
        if (key := (number, columns.numpy().tobytes())) not in self._selections:
            self._selections[key] = folding.select(self._stages[number], columns - self._starts[number])
        return self._selections[key]

    def matrices(self, operands: Sequence[Labels], axes: Sequence[int]) -> tuple[list[Stage], Tensor]:
        """Tensors of one shape as one stage each, all on one domain, and the rows of it that they have."""
        tables = [self.parts(labels, axes) for labels in operands]
        stages, rows = _meet([part for table in tables for part in table])
        remaining = iter(stages)
        return [folding.join([next(remaining) for _ in table]) for table in tables], rows

    def matrix(self, labels: Labels, axes: Sequence[int]) -> Part:
        (stage,), rows = self.matrices([labels], axes)
        return Part(stage, rows)


def deepest(domains: Sequence[Domain | None]) -> Level | None:
    """The level among ``domains`` that all the others lead to, if there is one."""
    levels = (domain for domain in domains if isinstance(domain, Level))
    return next((level for level in levels if set(domains) <= {None, *level.lineage()}), None)


def _meet(parts: list[Part]) -> tuple[list[Stage], Tensor]:
    """A layer on gathered points is the layer on all points, gathered; only one on different points needs a listing."""
    if any(part.rows.min() < 0 for part in parts):
        raise Unrecognised("it computes on features after masking some of them")
    domains, placed = [part.stage.domain for part in parts], [part for part in parts if part.stage.domain is not None]
    if all(torch.equal(part.rows, placed[0].rows) for part in placed[1:]):
        if len(set(domains)) == 1:
            return [part.stage for part in parts], parts[0].rows
        if level := deepest(domains):
            return [folding.carry(part.stage, level) for part in parts], placed[0].rows
    listing = Listing()
    return [Listed(listing, part.stage.width, *part) for part in parts], torch.arange(len(parts[0].rows))
