"""Whole commands: their time, their memory, and how much of the bare game's rate they keep."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import mkdtemp

import pcinterp
from benchmarks.common import DATA, DEVICE, ROOT, SCRATCH, checkpoint, clouds, ours, show
from benchmarks.speed import game_rate

# A child's peak starts at its parent's, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def timed(*arguments: object, threads: int | None = None) -> tuple[float, float, str]:
    """Seconds, peak GB of host memory, and output."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    start, command = time.perf_counter(), [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 2**20, done.stdout


def analyze(arch: str, options: str, threads: int | None = None) -> tuple[float, float, int, Path]:
    out = Path(mkdtemp(dir=SCRATCH.name))
    arguments = [checkpoint(arch), DATA, "--arch", arch, "--allow-low-accuracy", "--out", out, *options.split()]
    elapsed, memory, output = timed("analyze.py", *arguments, threads=threads)
    return elapsed, memory, int(re.search(r"about ([\d,]+) coalitions", output)[1].replace(",", "")), out


def main() -> None:
    starts = {
        "import torch": ("-c", "import torch"),
        "import pcinterp": ("-c", "import pcinterp"),
        "pcinterp --help": ("-m", "pcinterp", "--help"),
    }
    rows = [{"command": name, "seconds": f"{timed(*arguments)[0]:.2f}"} for name, arguments in starts.items()]
    jobs = [
        ("gcnn", "--clouds 1"),
        ("pointnet", "--clouds 1 --preset paper --transforms scale linearity --no-interactions"),
    ]
    if DEVICE.type == "cuda":
        jobs = [
            ("gcnn", "--preset quick"),
            *((arch, "--preset paper") for arch in ("gcnn", "pointnet", "pointnet2", "pointconv", "dgcnn")),
        ]
    for arch, options in jobs:
        (points,), (label,) = clouds(1)
        bare = game_rate(pcinterp.RegionGame(ours(arch), points, label), 1024 if DEVICE.type == "cpu" else 33_000)
        elapsed, memory, coalitions, out = analyze(arch, options)
        cells = {
            "coalitions": f"{coalitions:,}",
            "of the game's rate": f"{coalitions / elapsed / bare:.0%}",
            "GB": f"{memory:.2f}",
        }
        rows.append({"command": f"analyze {arch} {options}", "seconds": f"{elapsed:.1f}", **cells})
    rows.append({"command": "compare", "seconds": f"{timed('-m', 'pcinterp', 'compare', out, '--out', out)[0]:.1f}"})
    show("Whole commands", rows)


def ranks() -> None:
    times = [analyze("pointnet", f"--clouds 2 --accelerator cpu --devices {count}", threads=1)[0] for count in (1, 2)]
    show(
        "Single-threaded ranks",
        [{"one": f"{times[0]:.1f} s", "two": f"{times[1]:.1f} s", "gain": f"{times[0] / times[1]:.2f}×"}],
    )


def memory() -> None:
    short, rows = "--clouds 1 --no-interactions --transforms scale --pose scale_steps=2", []
    cases = [(arch, "--points 10240 --regions 8 --budget 48") for arch in ("gcnn", "dgcnn", "pointnet2", "pointconv")]
    cases += [
        ("gcnn", "--points 256"),
        ("pointnet", "--regions 128 --points 256"),
        ("pointnet", "--budget 100000 --points 64"),
    ]
    for arch, options in cases:
        elapsed, peak, coalitions, _ = analyze(arch, f"{short} {options}")
        rows.append(
            {
                "case": f"{arch} {options}",
                "coalitions": f"{coalitions:,}",
                "seconds": f"{elapsed:.1f}",
                "GB": f"{peak:.2f}",
            }
        )
    show("Peak host memory at other sizes", rows)
