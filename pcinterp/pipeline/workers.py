"""Shares pieces of work among ranks, and keeps each finished piece."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from pcinterp.errors import InputError
from pcinterp.files import Arrays
from pcinterp.report.folder import ResultFolder

T = TypeVar("T")


@dataclass(frozen=True)
class Piece:
    key: str  # a fingerprint of everything that the result depends on, within its folder
    coalitions: int
    compute: Callable[[], Arrays]


class Ranks:
    """The processes of the default process group, or this one alone."""

    def __init__(self, distributed: bool) -> None:
        active = distributed and dist.is_available() and dist.is_initialized()
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if active else (0, 1)

    def each(self, work: Callable[[], T]) -> list[T]:
        """Every rank's result. A failure on one rank is raised on all, so that none is left waiting."""
        if self.size == 1:
            return [work()]
        failure: Exception | None = None
        try:
            outcome: tuple[Any, Exception | None] = work(), None
        except Exception as error:
            failure = error
            outcome = None, error if isinstance(error, InputError) else RuntimeError(f"rank {self.rank}: {error!r}")
        outcomes: list[Any] = [None] * self.size
        with torch.inference_mode(False):
            dist.all_gather_object(outcomes, outcome)
        if failure := failure or next((error for _, error in outcomes if error), None):
            raise failure
        return [result for result, _ in outcomes]

    def own(self, work: Callable[[], T]) -> T:
        """This rank's result, once ``work`` has succeeded on all."""
        results: list[T] = []
        self.each(lambda: results.append(work()))
        return results[0]

    def first(self, work: Callable[[], T]) -> T:
        """The result of ``work`` on rank 0, which alone runs it."""
        return self.each(lambda: work() if self.rank == 0 else None)[0]  # type: ignore[return-value]


def share_out(pieces: Sequence[Piece], ranks: int) -> list[list[Piece]]:
    """Largest first, each to the rank that has least."""
    loads, ranks_of = [(0, rank) for rank in range(ranks)], {}
    for piece in sorted(pieces, key=lambda piece: -piece.coalitions):
        load, ranks_of[piece.key] = loads[0]
        heapq.heapreplace(loads, (load + piece.coalitions, ranks_of[piece.key]))
    return [[piece for piece in pieces if ranks_of[piece.key] == rank] for rank in range(ranks)]


def complete(pieces: Sequence[Piece], ranks: Ranks, folder: ResultFolder | None, progress: Any) -> dict[str, Arrays]:
    """The result of every piece, on every rank. ``progress`` is a tqdm bar over coalitions."""
    pieces = list({piece.key: piece for piece in pieces}.values())
    done = ranks.first(
        lambda: {piece.key: folder.read(piece.key) for piece in pieces if folder and folder.has(piece.key)}
    )
    left = [piece for piece in pieces if piece.key not in done]
    progress.total -= sum(piece.coalitions for piece in pieces if piece.key in done)
    own = share_out(left, ranks.size)[ranks.rank]
    pace = sum(piece.coalitions for piece in left) / max(sum(piece.coalitions for piece in own), 1)

    def work() -> dict[str, Arrays]:
        results = {}
        for piece in own:
            results[piece.key] = piece.compute()
            if folder:
                folder.write(piece.key, results[piece.key])
            progress.update(min(round(piece.coalitions * pace), progress.total - progress.n))
        return results

    for results in ranks.each(work):
        done |= results
    if folder and ranks.rank == 0:  # other nodes may have disks of their own
        for piece in left:
            if not folder.has(piece.key):
                folder.write(piece.key, done[piece.key])
    return done
