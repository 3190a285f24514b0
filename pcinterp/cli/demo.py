"""``pcinterp demo``."""

import argparse
import os
from pathlib import Path

from pcinterp.cli.compare import compare
from pcinterp.cli.experiments import command, trained


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "pcinterp demo",
        description="Train a small network normally and adversarially on built-in shapes, and compare the two.",
        epilog="Other arguments go to pcinterp train.",
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default %(default)s")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    args, extra = parser.parse_known_args(arguments)
    os.environ.setdefault("WANDB_MODE", "offline")  # a demo uploads nothing unless it is asked to

    results: list[Path] = []
    adversarial: list[object] = []
    for name in ("normal", "adversarial"):
        training = ["--config", "demo", *adversarial, "--seed_everything", args.seed, *extra]
        checkpoints = trained(args.out / "training" / name, training)
        adversarial = ["--config", "demo_adv", "--model.init_from", checkpoints / "last.ckpt"]
        results.append(args.out / name)
        command("analyze", checkpoints / "last.ckpt", "shapes", "--allow-low-accuracy", "--out", results[-1])
    print()
    compare(results, args.out)
