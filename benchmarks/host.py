"""What the host does for a coalition while a GPU would score it. It needs no GPU.

``analyze`` runs with a fast path that costs nothing. Its processor time counts from the clouds to the finished result,
with the preflight and the writing of pieces, and without the report's files or what a process sets up only once.
Three functions are left out, as they are tensor work on the device: the means of the poses, log-odds, and filling in.
In their place, every op that the same analysis asks of the stand-in for a card is charged as a launch.
"""

import time
from contextlib import ExitStack
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch import nn

import pcinterp
from benchmarks.card import CARD, HOST, pretend_card
from benchmarks.common import clouds, show
from pcinterp.pipeline import workers

LAUNCH_SECONDS = 10e-6  # assumed for one op on CUDA, from Python to the queue
CLOUDS = {"monitor": 10, "quick": 10, "paper": 30}  # as on ModelNet10
ON_DEVICE = ("games.collapsed.with_mean", "pipeline.workers.log_odds", "estimators.sharing.filling._filled")


_NOISE = torch.randn(2**18, 10, generator=torch.Generator().manual_seed(0))


class Free(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("noise", _NOISE)

    def forward(self, points):
        return self.noise[:1].repeat(len(points), 1)

    def fast_path(self, ops, dtype):
        return FreePath(self.noise)


class FreePath(pcinterp.FastPath):
    needs_rows = False

    def __init__(self, noise) -> None:
        self.noise = noise

    def logits(self, prepared, batch):
        return self.noise[: len(batch.pose)]


def analyze(points: torch.Tensor, preset: str, device: torch.device) -> int:
    """In calls and chunks of a GPU's sizes, and with its copy to pinned memory. Gives the number of coalitions."""
    with TemporaryDirectory() as out, ExitStack() as stack:
        for name, value in {
            "games.preflight.Preflight.disagreement": lambda *arguments: 0.0,
            "pipeline.analysis.write_report": lambda *arguments: None,
            "games.collapsed._CPU_ROWS": 2**30,
            "games.collapsed._GPU_BYTES": 2**44,
            "games.collapsed._POINTS_PREPARED_AT_ONCE": dict.fromkeys(("cpu", "other"), 270_000),
            "games.collapsed.sent": lambda tensor, device: tensor.clone().to(device, non_blocking=True),
            "pipeline.workers._CALL_SIZES": dict.fromkeys(("cpu", "other"), workers._CALL_SIZES["other"]),
        }.items():
            stack.enter_context(patch(f"pcinterp.{name}", value))
        return pcinterp.analyze(Free().to(device), points, preset=preset, out=out).description["coalitions"]


def host_seconds(points: torch.Tensor, preset: str) -> float:
    left_out = []

    def timed(function):
        def run(*arguments):
            start, result = time.thread_time(), function(*arguments)
            left_out.append(time.thread_time() - start)
            return result

        return run

    with ExitStack() as stack:
        for name in ON_DEVICE:
            stack.enter_context(patch(f"pcinterp.{name}", timed(resolve_name(f"pcinterp.{name}"))))
        start = time.process_time()
        analyze(points, preset, HOST)
        return time.process_time() - start - sum(left_out)


def main() -> None:
    rows, threads = [], torch.get_num_threads()
    torch.set_num_threads(1)
    for preset, count in CLOUDS.items():
        points, _ = clouds(count)
        with pretend_card() as card:
            coalitions = analyze(points, preset, CARD)
        seconds, launches = min(host_seconds(points, preset) for _ in range(2)), card.calls.total()
        rows.append(
            {"preset": preset, "clouds": count, "coalitions": f"{coalitions:,}"}
            | {"host ms a cloud": f"{seconds / count * 1e3:.1f}", "launches a cloud": f"{launches / count:,.0f}"}
            | {"µs a coalition": f"{seconds / coalitions * 1e6:.2f}"}
            | {"with launches": f"{(seconds + launches * LAUNCH_SECONDS) / coalitions * 1e6:.2f}"}
        )
    torch.set_num_threads(threads)
    show("Host time with a network that costs nothing, on one thread; the target is 0.5 µs a coalition", rows)
