"""Scores masked clouds on a network's fast path."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pcinterp.games.masking import count_rows, with_mean
from pcinterp.games.play import Play
from pcinterp.networks.fast import FastPath, Outlook, Packed
from pcinterp.networks.wrapping import with_two_classes
from pcinterp.ops.tuning import under_check
from pcinterp.transfers import sent

_CPU_ROWS = 6_144  # the widest features of a chunk then stay in the last-level cache
_GPU_BYTES = 3 * 2**30
_POINTS_PREPARED_AT_ONCE = {"cpu": 10_000, "other": 270_000}
_HEAD_ROWS = 24  # what a cloud counts for when only a network's head runs for it
_BRIEF = 40  # with up to so many coalitions, searching a pose afresh costs less than sorting its neighbours

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def _on_cores(cores: int, work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
    """One job a core, so that no core waits for another or shares its cache."""
    if min(cores, len(jobs)) == 1:
        return [work(job) for job in jobs]

    def single_threaded() -> None:
        torch.get_num_threads()  # a thread's first call resets its count, so it has to come first
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)

    try:
        with ThreadPoolExecutor(cores, initializer=single_threaded) as pool:
            return list(pool.map(work, jobs))
    finally:
        torch.set_num_threads(cores)  # the workers also changed the default for new threads


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """NumPy sorts values many times faster than it finds a stable order, so the low bits carry the index."""
    bits = len(keys).bit_length()
    return np.sort(keys << bits | np.arange(len(keys))) & (2**bits - 1)


class CollapsedScorer:
    """``kernels`` names the backend that ``path`` was made with, and ``dtype`` the precision of its products."""

    def __init__(
        self, path: FastPath, device: torch.device, kernels: str, dtype: torch.dtype, chunk_size: int | None
    ) -> None:
        self.path, self.device, self.kernels, self.dtype, self.chunk_size = path, device, kernels, dtype, chunk_size
        if device.type == "cpu":
            self.rows = _CPU_ROWS if kernels == "numba" else _CPU_ROWS // 4
        else:  # plain ops hold every pair of a group at once
            self.rows = _GPU_BYTES // (path.bytes_per_row if kernels == "triton" else 250_000)
        self.points_at_once = _POINTS_PREPARED_AT_ONCE["cpu" if device.type == "cpu" else "other"]

    def shrink(self) -> bool:
        self.rows, self.points_at_once = self.rows // 2, self.points_at_once // 2
        return self.rows >= 256

    def trials(self) -> list[Callable[[Play], Tensor]]:
        """Ways to score the preflight's few clouds that, between them, run all that the long work will."""
        busy = self._in_a_full_chunk if self.kernels == "triton" and self.device.type != "cpu" else self._as_if_busy
        return [busy, self.logits] if self.path.minds_brevity else [busy]

    def _as_if_busy(self, play: Play) -> Tensor:
        return self.logits(play, brief=0)

    def _in_a_full_chunk(self, play: Play) -> Tensor:
        """Triton chooses its tiles here, on launches of the real size, so those that it keeps are checked."""
        copies = max(1, min(self.rows // len(play.regions), self.chunk_size or self.rows) // len(play))
        repeated = replace(play, pose_of=play.pose_of.repeat(copies), coalition_of=play.coalition_of.repeat(copies))
        with under_check():
            return self._as_if_busy(repeated)[-len(play) :]

    def logits(self, play: Play, brief: int = _BRIEF) -> Tensor:
        """Poses are prepared in groups. In each, the longest clouds come first, so a chunk's are of like length."""
        cores, slots = torch.get_num_threads() if self.kernels == "numba" else 1, len(play.regions)
        groups = self._groups(play, brief * self.path.minds_brevity, cores)
        group_of, place_of = np.empty((2, len(play.poses)), np.int64)
        for number, (own, _) in enumerate(groups):
            group_of[own], place_of[own] = number, np.arange(len(own))
        pose_of, coalition_of = play.pose_of.numpy(), play.coalition_of.numpy()
        rows = count_rows(play.coalitions, play.regions).numpy()[coalition_of]
        order = _stable_order(group_of[pose_of] * (slots + 1) + slots - rows)
        lengths, starts = torch.from_numpy(rows[order]), [0, *np.bincount(group_of[pose_of]).cumsum().tolist()]

        poses, regions, coalitions = (sent(part, self.device) for part in (play.poses, play.regions, play.coalitions))
        indices = np.stack([place_of[pose_of[order]], coalition_of[order], order])
        places, columns, destinations = sent(torch.from_numpy(indices), self.device)
        numbers = sent(torch.from_numpy(np.concatenate([own for own, _ in groups])), self.device)
        grouped = with_mean(poses).index_select(0, numbers).split([len(own) for own, _ in groups])
        outlook = partial(Outlook, play.regions.bincount())

        def prepare(number: int) -> Any:
            return self.path.prepare_for(grouped[number], regions, outlook(groups[number][1]))

        def score(job: tuple[Tensor, Any, slice]) -> Tensor:
            group, prepared, chunk = job
            members = coalitions.index_select(0, columns[chunk])
            return self.path.logits(prepared, Packed(group, regions, places[chunk], members, lengths[chunk])).float()

        parts = []
        for first in range(0, len(groups), cores):
            wave = range(first, min(first + cores, len(groups)))
            jobs = [
                (grouped[number], prepared, chunk)
                for number, prepared in zip(wave, _on_cores(cores, prepare, wave), strict=True)
                for chunk in self._chunks(lengths[starts[number] : starts[number + 1]], starts[number], slots, cores)
            ]
            parts += _on_cores(cores, score, jobs)
            del jobs  # and with them what was prepared, before the next wave takes as much again
        logits = torch.cat(parts)
        return with_two_classes(torch.empty_like(logits).index_copy_(0, destinations, logits))

    def _groups(self, play: Play, brief: int, cores: int) -> list[tuple[np.ndarray, bool]]:
        """The numbers of the poses that are prepared together, and whether those meet only a few coalitions each."""
        counts, groups = np.bincount(play.pose_of.numpy()), []
        for is_brief in (False, True):
            own = np.flatnonzero((counts > 0) & ((counts <= brief) == is_brief))
            at_once = max(1, min(self.points_at_once // len(play.regions), -(-len(own) // cores)))
            groups += [(own[start : start + at_once], is_brief) for start in range(0, len(own), at_once)]
        return groups

    def _chunks(self, lengths: Tensor, offset: int, slots: int, cores: int) -> list[slice]:
        costs = lengths.clamp(min=slots // 8)  # even a tiny cloud has N slots to index
        ends = (costs if self.path.needs_rows else torch.full_like(costs, _HEAD_ROWS)).cumsum(0)
        total = int(ends[-1]) if len(ends) else 0
        count = -(-total // (self.rows * cores)) * cores
        cuts = {0, *torch.searchsorted(ends, torch.arange(1, count + 1) * total // max(count, 1), right=True).tolist()}
        if self.chunk_size:
            cuts.update(range(0, len(ends), self.chunk_size))
        return [slice(offset + start, offset + stop) for start, stop in pairwise(sorted(cuts))]
