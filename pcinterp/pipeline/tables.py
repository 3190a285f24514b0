"""The table of values of one cloud: a row for each pose of a transform, and a column for each coalition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcinterp.estimators.plans import Estimate, ShapleyPlan, plan_on
from pcinterp.estimators.sharing.coalition_prior import EMPTY, FULL, coalition_prior
from pcinterp.estimators.sharing.filling import Filled, fill_in_all
from pcinterp.estimators.sharing.staircase import order_games, staircase
from pcinterp.files import Arrays
from pcinterp.fingerprints import fingerprint
from pcinterp.games.play import Play
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.workers import Piece, spans
from pcinterp.transfers import sent
from pcinterp.transforms.poses import Block

_UNRELATED = 0.6  # poses with more novelty than this have nothing to share
_NEGLIGIBLE = 1e-4  # a sensitivity that is not worth more passes
_ESTIMATED_AT_ONCE = 2**17  # entries of a full table
_FILLED_AT_ONCE = 16  # tables, which take up to 100 MB each on the way

Done = dict[str, Arrays]


@lru_cache(maxsize=8)
def columns_of(plan: ShapleyPlan, shared: bool) -> tuple[Tensor, Tensor, str]:
    """The order in which the plan's coalitions are played, those coalitions, and their fingerprint. N and ∅ lead."""
    count = len(plan.coalitions)
    order = coalition_prior(plan).order if shared else torch.arange(count).roll(1)
    return order, plan.coalitions[order], fingerprint(plan.coalitions[order].numpy())


def values_of(pieces: list[Piece], done: Done, part: str = "values") -> Tensor:
    """(..., size) the results of ``pieces``, end to end."""
    return torch.from_numpy(np.concatenate([done[piece.key][part] for piece in pieces], -1))


def pieces_at(subject: Subject, pose: Tensor, coalitions: Tensor, labels: list[int]) -> list[Piece]:
    """For all ``coalitions`` at one ``pose`` (1, N, C)."""
    identity = fingerprint(subject.fingerprint, pose.numpy(), labels)

    def source(span: slice) -> Play:
        return Play.every(pose, subject.regions, coalitions[span])

    members = coalitions.numpy()
    return [Piece(fingerprint(identity, members[span]), labels, source, span) for span in spans(len(members))]


@dataclass(frozen=True)
class Found:
    """The estimates at each pose, and whether they are precise enough."""

    columns: Arrays  # those fields of ``Attributions`` that the network decides
    wanted_passes: float | None = None


def _found(estimate: Estimate, ends: Tensor, predicted: Tensor, places: Tensor) -> Arrays:
    tensors = {"shapley": estimate.values, "stderr": estimate.stderr, "draws": estimate.draws.float()}
    tensors |= {"full": ends[:, FULL].double(), "empty": ends[:, EMPTY].double(), "predicted": predicted.long()}
    return {name: tensor.cpu().numpy()[places.numpy()] for name, tensor in tensors.items()}


class Original:
    """The untransformed cloud, at every coalition of a plan."""

    def __init__(self, subject: Subject, budget: int) -> None:
        self.plan = subject.plan(budget)
        self.pieces = pieces_at(subject, subject.points[None], self.plan.coalitions, [subject.label])

    def values(self, done: Done) -> Tensor:
        return values_of(self.pieces, done)[0]

    def predicted(self, done: Done) -> Tensor:
        return values_of(self.pieces, done, "predicted")[-1:]

    def estimate(self, done: Done) -> Found:
        values = self.values(done)[None].double()
        return Found(_found(self.plan.estimate(values), values[:, [-1, 0]], self.predicted(done), torch.tensor([0])))


class Table:
    """One block of poses. Its rows are the distinct ones, in their order of play; row p gets ``counts[p]`` columns."""

    def __init__(self, subject: Subject, block: Block, poses_of: Callable[[Block, list[int]], Tensor]) -> None:
        settings, poses = subject.settings, block.poses
        self.subject, self.block, self._poses_of = subject, block, poses_of
        self.reference = Original(subject, settings.width_for(subject.players))
        self.plan, self.width = self.reference.plan, len(self.reference.plan.coalitions)
        self.rows, self.places = order_games(block.distances)  # row 0 is the original, which is not played again
        self.distances = block.distances.index_select(0, self.rows).index_select(1, self.rows)
        self.games = len(self.rows) - 1
        passes = settings.passes_for(poses.transform, len(poses), subject.players) * len(block) / len(poses)
        self.shared = passes < self.games * self.width
        self.counts = torch.zeros(self.games, dtype=torch.int64)
        self._steps: list[tuple[Tensor, Tensor, list[Piece]]] = []
        self.extend(passes)

    @property
    def pieces(self) -> list[Piece]:
        return [*self.reference.pieces, *(piece for _, _, pieces in self._steps for piece in pieces)]

    @cached_property
    def _columns(self) -> tuple[Tensor, Tensor, str]:
        return columns_of(self.plan, self.shared)

    def extend(self, passes: float) -> None:
        """Ask for more of the table. What has been played stays part of it."""
        before = self.counts
        self.counts = staircase(self.plan, self.games, int(min(passes, self.games * self.width)))
        identity = fingerprint(
            self.subject.fingerprint,
            self.block.fingerprint,
            self._columns[2],
            self.rows.numpy(),
            before.numpy(),
            self.counts.numpy(),
        )
        source, labels = partial(self._play, before, self.counts), [self.subject.label]
        count = int((self.counts - before).sum())
        pieces = [Piece(fingerprint(identity, span), labels, source, span) for span in spans(count)]
        self._steps.append((before, self.counts, pieces))

    def _play(self, before: Tensor, after: Tensor, span: slice) -> Play:
        """Entries ``span`` of those between two staircases, which are numbered row by row."""
        ends = (after - before).cumsum(0).numpy()
        counts = np.diff(ends.clip(span.start, span.stop), prepend=span.start)
        (rows,) = counts.nonzero()
        pose_of = np.arange(len(rows)).repeat(counts[rows])
        columns = np.arange(span.start, span.stop) - (ends - after.numpy()).repeat(counts)
        poses = self._poses_of(self.block, (self.rows[1 + rows] - 1).tolist())
        return Play(poses, self.subject.regions, self._columns[1], *map(torch.from_numpy, (pose_of, columns)))

    def values(self, done: Done) -> tuple[Tensor, Tensor]:
        """(1 + games, width) values, with zeros for what was not played, and the class predicted in each row."""
        table = np.zeros((1 + self.games, self.width), np.float32)
        table[0], predicted = self.reference.values(done)[self._columns[0]].numpy(), [self.reference.predicted(done)]
        for before, after, pieces in (step for step in self._steps if step[2]):
            played, ends = values_of(pieces, done)[0].numpy(), (after - before).cumsum(0)
            for row, start, stop, end in zip(table[1:], before.tolist(), after.tolist(), ends.tolist(), strict=True):
                row[start:stop] = played[end - stop + start : end]
            if not before.any():
                predicted.append(values_of(pieces, done, "predicted")[ends - after + FULL])
        return torch.from_numpy(table), torch.cat(predicted)

    @property
    def is_whole(self) -> bool:
        return bool((self.counts == self.width).all())

    @property
    def growth(self) -> int:
        """The most passes that it may still ask for."""
        return 0 if self.block.poses.transform.passes else int((self.width - self.counts).sum())

    def estimate_whole(self, done: Done, device: torch.device) -> Found:
        table, predicted = self.values(done)
        in_plan_order, plan = self._columns[0].argsort(), plan_on(self.plan, device)
        parts = table.split(max(1, _ESTIMATED_AT_ONCE // self.width))
        estimates = [vars(plan.estimate(sent(part[:, in_plan_order], device).double())) for part in parts]
        estimate = Estimate(**{name: torch.cat([own[name] for own in estimates]) for name in estimates[0]})
        return Found(_found(estimate, table, predicted, self.places))

    def judged(self, filled: Filled, table: Tensor, predicted: Tensor) -> Found:
        """What filling in has found, and how many passes the table wants if that is not precise enough."""
        columns, wanted = _found(filled.estimate, table, predicted, self.places), None
        moves = np.ptp(columns["shapley"], axis=0).mean() > _NEGLIGIBLE * np.abs(columns["shapley"]).sum(1).mean()
        if self.block.poses.transform.passes is None and moves:
            if filled.novelty > _UNRELATED:
                wanted = np.inf
            elif filled.range_error > self.subject.settings.workload.range_error:
                wanted = 2.0 * int(self.counts.sum())
        return Found(columns, wanted)


def alike(tables: Sequence[Table], device: torch.device) -> list[list[Table]]:
    """Tables of one shape, which a device fills in together, as it would otherwise wait for the host's small calls."""
    by_shape: dict[Any, list[Table]] = {}
    for table in tables:
        alone = device.type == "cpu" or table.is_whole
        by_shape.setdefault(table if alone else (table.plan, *table.counts.tolist()), []).append(table)
    return [
        own[start : start + _FILLED_AT_ONCE]
        for own in by_shape.values()
        for start in range(0, len(own), _FILLED_AT_ONCE)
    ]


def estimates(tables: Sequence[Table], done: Done, device: torch.device) -> list[Found]:
    """For tables that are :func:`alike`."""
    first = tables[0]
    if first.is_whole:
        return [table.estimate_whole(done, device) for table in tables]
    values = [table.values(done) for table in tables]
    played, distances = [own for own, _ in values], [table.distances for table in tables]
    filled = fill_in_all(first.plan, played, first.counts, distances, first.subject.settings.seed, device)
    return [table.judged(own, *known) for table, own, known in zip(tables, filled, values, strict=True)]
