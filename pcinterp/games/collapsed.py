"""Scores masked clouds on a network's fast path."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor

from pcinterp.games.masking import count_rows, with_mean
from pcinterp.games.play import Play
from pcinterp.networks.fast import FastPath, Packed
from pcinterp.networks.wrapping import with_two_classes

_CPU_ROWS = 6_144  # the widest features of a chunk then stay in the last-level cache
_GPU_BYTES = 3 * 2**30
_POINTS_PREPARED_AT_ONCE = {"cpu": 10_000, "other": 270_000}
_HEAD_ROWS = 24  # what a cloud counts for when only a network's head runs for it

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

    def logits(self, play: Play) -> Tensor:
        """Poses are prepared in groups. In each, the longest clouds come first, so a chunk's are of like length."""
        cores = torch.get_num_threads() if self.kernels == "numba" else 1
        count, slots, _ = play.poses.shape
        at_once = min(max(1, self.points_at_once // slots), -(-count // cores))
        group_of = play.pose_of // at_once
        lengths = count_rows(play.coalitions, play.regions)[play.coalition_of]
        order = (group_of * (slots + 1) - lengths).argsort(stable=True)
        lengths, starts = lengths[order], [0, *group_of.bincount().cumsum(0).tolist()]
        poses, regions, coalitions, pose_of, coalition_of, order = (
            part.to(self.device, non_blocking=True)
            for part in (
                with_mean(play.poses),
                play.regions,
                play.coalitions,
                play.pose_of[order] % at_once,
                play.coalition_of[order],
                order,
            )
        )
        groups = poses.split(at_once)

        def score(job: tuple[Tensor, Any, slice]) -> Tensor:
            group, prepared, chunk = job
            members = coalitions.index_select(0, coalition_of[chunk])
            return self.path.logits(prepared, Packed(group, regions, pose_of[chunk], members, lengths[chunk])).float()

        parts = []
        for first in range(0, len(starts) - 1, cores):
            wave = groups[first : first + cores]
            prepared = _on_cores(cores, lambda group: self.path.prepare(group, regions), wave)
            jobs = [
                (group, own, chunk)
                for group, own, (start, stop) in zip(wave, prepared, pairwise(starts[first:]), strict=False)
                for chunk in self._chunks(lengths[start:stop], start, slots, cores)
            ]
            parts += _on_cores(cores, score, jobs)
        logits = torch.cat(parts)
        return with_two_classes(torch.empty_like(logits).index_copy_(0, order, logits))

    def _chunks(self, lengths: Tensor, offset: int, slots: int, cores: int) -> list[slice]:
        costs = lengths.clamp(min=slots // 8)  # even a tiny cloud has N slots to index
        ends = (costs if self.path.needs_rows else torch.full_like(costs, _HEAD_ROWS)).cumsum(0)
        total = int(ends[-1]) if len(ends) else 0
        count = -(-total // (self.rows * cores)) * cores
        cuts = {0, *torch.searchsorted(ends, torch.arange(1, count + 1) * total // max(count, 1), right=True).tolist()}
        if self.chunk_size:
            cuts.update(range(0, len(ends), self.chunk_size))
        return [slice(offset + start, offset + stop) for start, stop in pairwise(sorted(cuts))]
