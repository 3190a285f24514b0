"""Scores pieces of work: on many ranks, in large calls, and only those that are not stored already."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcinterp.files import Arrays
from pcinterp.games.evaluator import Evaluator, log_odds
from pcinterp.games.play import Play
from pcinterp.pipeline.ranks import Ranks, share_out
from pcinterp.report.pieces import PieceStore

PIECE_SIZE = 1024
_CALL_SIZES = {"cpu": 16_384, "other": 131_072}  # the dense path on a CPU takes one piece at a time


@dataclass(frozen=True, eq=False)
class Piece:
    """Its result has ``values`` (labels, size) and ``predicted`` (size,)."""

    key: str  # a fingerprint of the cloud, poses, coalitions and labels
    labels: Sequence[int]
    source: Callable[[slice], Play]  # gives any span of a list of masked clouds
    span: slice

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start


def spans(count: int) -> list[slice]:
    return [slice(start, min(start + PIECE_SIZE, count)) for start in range(0, count, PIECE_SIZE)]


def _runs(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Pieces that follow each other in one source are played as one."""
    runs: list[list[Piece]] = []
    for piece in pieces:
        if runs and runs[-1][-1].source is piece.source and runs[-1][-1].span.stop == piece.span.start:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return runs


def queue(evaluator: Evaluator, pieces: Sequence[Piece]) -> Callable[[], dict[str, Arrays]]:
    """One call of the network. What this returns waits for it."""
    runs = _runs(pieces)
    plays = [run[0].source(slice(run[0].span.start, run[-1].span.stop)) for run in runs]

    def digest(logits: list[Tensor]) -> Tensor:
        lines = []
        for run, own in zip(runs, logits, strict=True):
            lines += [*(log_odds(own, label).float() for label in run[0].labels), own.argmax(1).float()]
        return torch.cat(lines)

    def results() -> dict[str, Arrays]:
        left, found = waiting().numpy(), {}
        for run, play in zip(runs, plays, strict=True):
            block, left = np.split(left, [(len(run[0].labels) + 1) * len(play)])
            lines, first = block.reshape(-1, len(play)), run[0].span.start
            for piece in run:
                own = lines[:, piece.span.start - first : piece.span.stop - first]
                found[piece.key] = {"values": own[:-1].copy(), "predicted": own[-1].astype(np.int32)}
        return found

    waiting = evaluator.queue(plays, digest)
    return results


class Workers:
    """``done`` holds the result of every piece so far, on every rank."""

    def __init__(self, evaluator: Evaluator, ranks: Ranks, store: PieceStore | None) -> None:
        self.evaluator, self.ranks, self.store = evaluator, ranks, store
        self.done: dict[str, Arrays] = {}
        self.reused = self.scored = 0
        self._resumes = bool(store) and ranks.first(lambda: bool(store and any(store.path.glob("*.npz"))))

    def missing(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Those that are neither done nor stored."""
        left = {piece.key: piece for piece in pieces if piece.key not in self.done}
        if self._resumes and (store := self.store):
            stored = self.ranks.first(lambda: store.read(left))
            self.reused += sum(left.pop(key).size for key in stored)
            self.done |= stored
        return list(left.values())

    def complete(self, left: Sequence[Piece], progress: Any) -> None:
        """``progress`` is a tqdm bar over coalitions."""
        total = sum(piece.size for piece in left)
        own = left[share_out([piece.size for piece in left], self.ranks.size)[self.ranks.rank]]
        pace = total / max(sum(piece.size for piece in own), 1)
        progress.total = max(progress.total, progress.n + total)

        def work() -> dict[str, Arrays]:
            results: dict[str, Arrays] = {}
            with ThreadPoolExecutor(1) as writer:  # the disk works while the network does
                writing = None
                for call, fresh in self._scored(own):
                    results |= fresh
                    if writing:
                        writing.result()
                    writing = self.store and writer.submit(self.store.write, fresh)
                    progress.update(min(round(sum(piece.size for piece in call) * pace), progress.total - progress.n))
                if writing:
                    writing.result()
            return results

        for results in self.ranks.each(work):
            self.done |= results
        self.scored += total
        if self.store and self.ranks.size > 1:
            self.ranks.first(lambda: self._keep_the_others({piece.key for piece in left}))

    def _scored(self, pieces: Sequence[Piece]) -> Iterator[tuple[list[Piece], dict[str, Arrays]]]:
        """A device gets its next call before the last one is waited for, so that it never stands idle."""
        ahead = self.evaluator.device.type != "cpu"
        queued = deque[tuple[list[Piece], Callable[[], dict[str, Arrays]]]]()
        for call in self._calls(pieces):
            queued.append((call, queue(self.evaluator, call)))
            if len(queued) > ahead:
                oldest, wait = queued.popleft()
                yield oldest, wait()
        yield from ((call, wait()) for call, wait in queued)

    def _keep_the_others(self, keys: set[str]) -> None:
        """Other nodes may have disks of their own."""
        assert self.store
        if absent := keys - self.store.read(keys).keys():
            self.store.write({key: self.done[key] for key in sorted(absent)})

    def _calls(self, pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
        """The first calls are small, so that progress shows and is saved soon."""
        on_cpu, call, size, limit = self.evaluator.device.type == "cpu", [], 0, PIECE_SIZE
        for piece in pieces:
            call.append(piece)
            if (size := size + piece.size) >= limit:
                yield call
                largest = _CALL_SIZES["cpu" if on_cpu else "other"] if self.evaluator.collapsed or not on_cpu else 1
                call, size, limit = [], 0, min(4 * limit, largest)
        if call:
            yield call
