"""``pcinterp study``."""

import argparse
import shlex
from pathlib import Path

from pcinterp.cli.compare import compare
from pcinterp.cli.experiments import command, trained

_NETWORKS = ("pointnet", "pointnet2", "pointconv", "dgcnn", "gcnn", "gcnn_adv")


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "pcinterp study", description="Train, analyse and compare the paper's networks. The same command resumes."
    )
    parser.add_argument("--out", type=Path, default=Path("runs/study"), metavar="DIR", help="default %(default)s")
    parser.add_argument("--modelnet10", metavar="DIR", help="your copy; by default it is downloaded to data/")
    parser.add_argument("--shapenet-part", metavar="DIR", help="your copy; without one, that half is left out")
    parser.add_argument("--networks", nargs="+", choices=_NETWORKS, default=_NETWORKS, metavar="NAME")
    parser.add_argument("--train-args", type=shlex.split, default=[], metavar="'...'", help="more for pcinterp train")
    parser.add_argument(
        "--analyze-args", type=shlex.split, default=[], metavar="'...'", help="more for pcinterp analyze"
    )
    args = parser.parse_args(arguments)

    from pcinterp.data.catalogue import MODELNET_ARCHIVES, fetch
    from pcinterp.data.layouts import open_pool

    roots = {"shapenet_part": args.shapenet_part} if args.shapenet_part else {}
    for root in roots.values():  # a wrong path should not surface after days of training
        open_pool(root, "test")
    roots = {"modelnet10": args.modelnet10 or fetch(MODELNET_ARCHIVES[10], Path("data")), **roots}
    for dataset, root in roots.items():
        folder = args.out / dataset
        for network in args.networks:
            start: list[object] = []
            for stage in ("gcnn_rotated", network) if network == "gcnn_adv" else (network,):
                configs = ["--config", dataset, "--config", stage, "--data.root", root]
                checkpoints = trained(folder / "training" / stage, [*configs, *start, *args.train_args])
                start = ["--model.init_from", checkpoints / "last.ckpt"]
            command(
                "analyze",
                checkpoints / "best.ckpt",
                root,
                "--preset",
                "paper",
                "--out",
                folder / network,
                *args.analyze_args,
            )
        compare([folder / network for network in args.networks], folder)
