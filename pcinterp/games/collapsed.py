"""Scores coalitions on a network's fast path."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from pcinterp.games.masking import count_rows, with_mean
from pcinterp.networks.fast import FastPath, Packed
from pcinterp.ops import backend_name

_CPU_ROWS = 6_144  # the widest features of a chunk then stay in the last-level cache
_GPU_BYTES = 3 * 2**30
_POINTS_PREPARED_AT_ONCE = 20_000
_HEAD_ROWS = 24  # what a cloud counts for when only a network's head runs for it
_Chunk = TypeVar("_Chunk")


def _on_all_cores(work: Callable[[_Chunk], Tensor], chunks: Sequence[_Chunk]) -> list[Tensor]:
    """One chunk a core, so that no core waits for another or shares its cache."""
    threads = torch.get_num_threads()
    if min(threads, len(chunks)) == 1:
        return [work(chunk) for chunk in chunks]

    def single_threaded() -> None:
        torch.get_num_threads()  # a thread's first call resets its count, so it has to come first
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)

    try:
        with ThreadPoolExecutor(threads, initializer=single_threaded) as pool:
            return list(pool.map(work, chunks))
    finally:
        torch.set_num_threads(threads)  # the workers also changed the default for new threads


class CollapsedScorer:
    def __init__(self, path: FastPath, device: torch.device, chunk_size: int | None) -> None:
        self.path, self.device, self.chunk_size = path, device, chunk_size
        backend = backend_name(device)
        self.threaded = backend == "numba"
        if device.type == "cpu":
            self.rows = _CPU_ROWS if self.threaded else _CPU_ROWS // 4
        else:  # plain ops hold every pair of a group at once
            self.rows = _GPU_BYTES // (path.bytes_per_row if backend == "triton" else 250_000)

    def shrink(self) -> bool:
        self.rows //= 2
        return self.rows >= 256

    def logits(self, poses: Tensor, regions: Tensor, coalitions: Tensor) -> Tensor:
        lengths, order = count_rows(coalitions, regions).sort(descending=True, stable=True)
        inputs = regions.to(self.device), coalitions[order].to(self.device), lengths
        at_once = max(1, _POINTS_PREPARED_AT_ONCE // poses.shape[1])

        def score(group: Tensor) -> Tensor:
            return self._group(with_mean(group).to(self.device), *inputs)

        if self.threaded and not self.path.needs_rows:  # preparing is then much of the work, so each core takes poses
            parts = _on_all_cores(score, poses.split(min(at_once, -(-len(poses) // torch.get_num_threads()))))
        else:
            parts = [score(group) for group in poses.split(at_once)]
        return torch.cat(parts).cpu()[:, order.argsort()]

    def _group(self, poses: Tensor, regions: Tensor, coalitions: Tensor, lengths: Tensor) -> Tensor:
        """Takes each coalition at every pose in turn, so that the clouds of a chunk are of like length."""
        prepared = self.path.prepare(poses, regions)
        lengths = lengths.repeat_interleave(len(poses))

        def score(chunk: slice) -> Tensor:
            items = torch.arange(chunk.start, chunk.stop, device=self.device)
            batch = Packed(poses, regions, items % len(poses), coalitions[items // len(poses)], lengths[chunk])
            return self.path.logits(prepared, batch).float()

        costs = lengths.clamp(min=len(regions) // 8)  # even a tiny cloud has N slots to index
        chunks = self._chunks(costs if self.path.needs_rows else torch.full_like(costs, _HEAD_ROWS))
        parts = _on_all_cores(score, chunks) if self.threaded else [score(chunk) for chunk in chunks]
        return torch.cat(parts).unflatten(0, (-1, len(poses))).transpose(0, 1)

    def _chunks(self, costs: Tensor) -> list[slice]:
        ends = costs.cumsum(0)
        total, cores = int(ends[-1]), torch.get_num_threads() if self.threaded else 1
        count = -(-total // (self.rows * cores)) * cores
        cuts = {0, *torch.searchsorted(ends, torch.arange(1, count + 1) * total // count, right=True).tolist()}
        if self.chunk_size:
            cuts.update(range(0, len(costs), self.chunk_size))
        return [slice(*bounds) for bounds in pairwise(sorted(cuts))]
