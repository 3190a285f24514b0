"""Chooses a kernel's tile sizes on the user's card."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from torch import Tensor
from triton.runtime.errors import OutOfResources

from pcinterp.caches import writable
from pcinterp.ops import tuning

WORTH_TUNING = 2**31  # multiply-adds in a launch; a smaller one says little about a tile, and costs little
LEAST_SHARED_BYTES = 99 * 1024  # what every card since Ampere gives a block

if (_folder := str(writable(triton.knobs.cache.dir))) != triton.knobs.cache.dir:
    triton.knobs.cache.dir = _folder


def block_for(size: int, most: int = 2**30) -> int:
    return min(max(triton.next_power_of_2(size), 16), most)


def unit_stride(x: Tensor) -> Tensor:
    return x if x.stride(1) == 1 else x.contiguous()


def shared_bytes(device: torch.device) -> int:
    card: Any = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
    return card.shared_memory_per_block_optin if card else LEAST_SHARED_BYTES


def tile(warps: int, stages: int, **sizes: int) -> triton.Config:
    return triton.Config(sizes, num_warps=warps, num_stages=stages)


class Tiled:
    """A kernel with its fixed ``sizes``, and the ``tiles`` that it may use, the usual one first.

    The first tile that fits the card serves until a large launch is under check. That has Triton time them all, or
    read the times from its cache on disk, and the fastest is kept. A kernel must not write to what it reads.
    """

    def __init__(self, kernel: Any, tiles: Sequence[triton.Config], **sizes: int) -> None:
        self.kernel, self.tiles, self.sizes = kernel, list(dict.fromkeys(tiles)), sizes
        self._tuned = triton.knobs.runtime.interpret

    def launch(self, grid: Callable[[dict[str, Any]], tuple[int, ...]], work: int, *arguments: Any) -> bool:
        """False if no tile fits."""
        while self.tiles:
            try:
                if not self._tuned and work >= WORTH_TUNING and tuning.allowed.get():
                    self._tune(grid, arguments)
                else:
                    self.kernel[grid](*arguments, **self.sizes, **self.tiles[0].all_kwargs())
                return True
            except OutOfResources:
                del self.tiles[0]
        return False

    def _tune(self, grid: Callable[[dict[str, Any]], tuple[int, ...]], arguments: Sequence[Any]) -> None:
        self._tuned = True
        tuning.trusted.clear()
        tuner = triton.autotune(self.tiles, key=list(self.sizes), cache_results=True)(self.kernel)
        tuner[grid](*arguments, **self.sizes)
        self.tiles.sort(key=lambda config: config != tuner.best_config)
