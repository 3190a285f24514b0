"""``pcinterp demo``."""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcinterp.cli.compare import compare
from pcinterp.cli.experiments import trained
from pcinterp.logs import silenced

_TRAINING = {
    "normal": "Training a small GCNN to tell six kinds of built-in shapes apart",
    "adversarial": "Training it further, on the rotations and shifts that harm it most",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pcinterp demo",
        description="Train a small network normally and adversarially on built-in shapes, and compare the two.",
        epilog="Other arguments go to pcinterp train.",
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default %(default)s")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--clouds", type=int, metavar="N", help="test clouds to analyse (default 10)")
    parser.add_argument("--regions", type=int, metavar="N", help="regions a cloud in that analysis (default 32)")
    return parser


def run(arguments: list[str]) -> None:
    args, extra = _parser().parse_known_args(arguments)
    os.environ.setdefault("WANDB_MODE", "offline")  # a demo uploads nothing unless it is asked to
    args.out.mkdir(parents=True, exist_ok=True)
    log = args.out / "training.log"
    print(f"The demo takes a few minutes. What training prints goes to {log}.")

    adversarial: list[object] = []
    for number, (name, purpose) in enumerate(_TRAINING.items()):
        with _stage(2 * number + 1, purpose):
            training = ["--config", "demo", *adversarial, "--seed_everything", args.seed, *extra]
            checkpoint = trained(args.out / "training" / name, training, log) / "last.ckpt"
            print(f"  Checkpoint: {checkpoint}")
        with _stage(2 * number + 2, f"Measuring how the {name} network's attributions move with the pose"):
            _analyse(checkpoint, args.out / name, args.clouds, args.regions)
        adversarial = ["--config", "demo_adv", "--model.init_from", checkpoint]
    print("\n[5/5] Comparing the two\n")
    compare([args.out / name for name in _TRAINING], args.out)


@contextmanager
def _stage(number: int, purpose: str) -> Iterator[None]:
    print(f"\n[{number}/5] {purpose}", flush=True)
    start = time.monotonic()
    yield
    print(f"  That took {time.monotonic() - start:.0f} s.", flush=True)


def _analyse(checkpoint: Path, out: Path, clouds: int | None, regions: int | None) -> None:
    from pcinterp.pipeline.api import analyze

    with silenced(True):
        report = analyze(checkpoint, "shapes", out=out, clouds=clouds, regions=regions, allow_low_accuracy=True)
    summary = report.summary()
    sensitivity, accuracy = summary["sensitivity"]["rotation"], summary["pose_accuracy"]["rotation"]
    interval = " (95% interval {:.3f} to {:.3f})".format(*sensitivity["interval"]) if sensitivity["interval"] else ""
    print(f"  Accuracy on {len(report.clouds)} test clouds: {accuracy['clean']:.0%}; rotated: {accuracy['mean']:.0%}")
    if sensitivity["mean"] is not None:
        print(f"  Sensitivity to rotation: {sensitivity['mean']:.3f}{interval}")
    print(*(f"  {warning}" for warning in report.warnings), f"  Report: {out / 'report.html'}", sep="\n")
