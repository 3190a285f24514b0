"""Compiles every Triton launch of the five backbones for real cards, and reads the result. It needs no GPU.

Triton's own launcher and autotuner run, on ``meta`` tensors, with a driver that loads nothing.
"""

import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from benchmarks.card import CARD
from benchmarks.common import even_coalitions, show
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.play import Play
from pcinterp.networks import BACKBONES
from pcinterp.ops import backend
from pcinterp.ops.cuda import layers, searches
from pcinterp.ops.tuning import under_check

SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 90: 227 * 1024}  # that a block may have


@contextmanager
def compiling_for(capability: int, shared_bytes: int | None = None) -> Iterator[SimpleNamespace]:
    """Gives the kernels that are ``launched``, and counts those that are ``timed``; later tiles seem the faster."""
    room, seen = shared_bytes or SHARED_BYTES[capability], SimpleNamespace(launched={}, timed=0)

    def bench(call, quantiles):
        call()
        seen.timed += 1
        return [1 / seen.timed] * len(quantiles)

    def run(kernel, *arguments, **named):
        compiled = real_run(kernel, *arguments, **named)
        return seen.launched.setdefault(compiled.hash, compiled)

    driver = SimpleNamespace(
        get_current_device=lambda: (capability, room),  # Triton keeps its kernels by device
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_benchmarker=lambda: bench,
        launcher_cls=lambda source, metadata: lambda *arguments: None,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": room},
            load_binary=lambda *arguments: (object(), None, 0, 0, 1024),
            unload_module=lambda module: None,
        ),
    )
    for remembered in (layers._product, layers._grouping, searches._feature_search):
        remembered.cache_clear()
    real_run = triton.JITFunction.run
    with ExitStack() as stack:
        stack.enter_context(patch.object(triton.runtime.driver, "_active", driver))
        stack.enter_context(patch.object(triton.JITFunction, "run", run))
        stack.enter_context(patch("pcinterp.ops.cuda.tiling.LEAST_SHARED_BYTES", room))
        yield seen


def play(arch: str, dtype: torch.dtype, coalitions: int, brief: bool = False) -> None:
    path = BACKBONES[arch]().eval().to(CARD).fast_path(backend(CARD, "triton"), dtype)
    clouds = Play.every(torch.rand(1, 1024, 3), torch.arange(1024) % 32, even_coalitions(coalitions))
    with torch.no_grad(), under_check():
        CollapsedScorer(path, CARD, "triton", dtype, None).logits(clouds, coalitions * brief)


def registers(kernel) -> tuple[int, int]:
    """Of a thread, and the bytes that it spills."""
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return int(re.search(r"REG:(\d+)", usage)[1]), int(re.search(r"STACK:(\d+)", usage)[1])


def main() -> None:
    rows = []
    for capability in SHARED_BYTES:
        with compiling_for(capability) as seen:
            for arch in BACKBONES:
                play(arch, torch.float32, 2, brief=True)
                play(arch, torch.float16, 1024)
        for name in sorted({kernel.name for kernel in seen.launched.values()}):
            own = [kernel for kernel in seen.launched.values() if kernel.name == name]
            used, spilt = zip(*map(registers, own), strict=True)
            rows.append(
                {"card": f"sm_{capability}", "kernel": name, "variants": len(own)}
                | {"most shared KiB": f"{max(kernel.metadata.shared for kernel in own) / 1024:.0f}"}
                | {"most registers": max(used), "variants that spill": sum(map(bool, spilt))}
            )
    show("Triton kernels: every tile in float16, and the usual one in float32", rows)
