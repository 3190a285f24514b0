"""The arguments of ``pcinterp analyze``."""

import argparse
import ast
from typing import Any


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval(value.capitalize() if value in ("true", "false") else value)
    except (ValueError, SyntaxError):
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pcinterp analyze", description="Measure what a trained network has learnt.")
    pairs: dict[str, Any] = {"type": _setting, "action": "append", "default": [], "metavar": "NAME=VALUE"}
    names: dict[str, Any] = {"nargs": "+", "metavar": "NAME"}
    count: dict[str, Any] = {"type": int, "metavar": "N"}
    toggle = argparse.BooleanOptionalAction
    add = parser.add_argument
    add("paths", nargs="+", metavar="[CHECKPOINT] DATA", help="DATA is a file, a folder, or the built-in 'shapes'")
    add("--out", required=True, metavar="DIR", help="results folder; the same command carries on after an interruption")
    add("--wandb", nargs="?", const="pcinterp", metavar="PROJECT", help="also log the results to W&B")

    add = parser.add_argument_group("network").add_argument
    add("--arch", help="pointnet, pointnet2, pointconv, dgcnn or gcnn, where the file does not tell")
    add("--option", **pairs, help="a setting that the file does not hold, such as k=40, or an argument of --model")
    add("--model", metavar="MODULE:CALLABLE", help="builds your own model")
    add("--weights", metavar="FILE", help="its state dict")
    add("--input", help="what it takes: bnc (default), bcn, pyg or pyg_batch")
    add("--output", help="what it gives: logits, log_probabilities or probabilities")
    add(
        "--select",
        type=lambda text: int(text) if text.lstrip("-").isdigit() else text,
        help="index or key of its scores",
    )
    add("--class-names", **names, help="its classes in order, or modelnet10 or shapenet_part")

    add = parser.add_argument_group("data").add_argument
    add("--split", default="test", help="test (default), val or train")
    add("--points", **count, help="points a cloud; 0 keeps each cloud's own")
    add("--normalize", action=toggle, help="centre clouds and scale them to the unit ball")
    add("--channels", **count, help="channels a point: 3, or 6 with normals")
    add("--up", choices=list("xyz"), help="the data's up axis, where its layout does not tell")
    add("--network-up", choices=list("xyz"), help="the up axis of its training data, where the file does not tell")
    add("--label", help="class, by name or number, of clouds that have none (default: the predicted class)")
    add("--clouds", **count, help="how many, class by class in turn (default: the preset's)")
    add("--names", **names, help="only these clouds")
    add("--classes", **names, help="only these classes")
    add("--exclude-classes", **names, help="not these classes")
    add("--correct-only", action="store_true", help="only clouds that are classified correctly")
    add("--allow-low-accuracy", action="store_true", help="go on when accuracy is near chance")

    add = parser.add_argument_group("measures").add_argument
    add("--preset", default="quick", help="quick (default), paper or monitor")
    add("--transforms", **names, help="of rotation, translation, scale, linearity, planarity, scattering")
    add("--pose", **pairs, help="a setting of the poses, such as max_angle=1.57")
    add("--regions", **count, default=32, help="regions a cloud (default 32)")
    add("--budget", **count, help="coalitions a pose (default: 32 a region)")
    add("--interaction-budget", **count, help="coalitions a curve")
    add("--no-interactions", action="store_true")
    add("--estimator", default="kriging", help="kriging (default), or the paper's permutation")
    add("--seed", **count, default=0)

    add = parser.add_argument_group("hardware").add_argument
    add("--accelerator", default="auto", choices=["auto", "cpu", "cuda", "mps"], help="auto is cuda if there is one")
    add("--devices", **count, help="processes on each node")
    add("--precision", default="auto", help="auto (float16 products on CUDA) or float32")
    add("--dense", action="store_true", help="do not use the network's fast path")
    add("--chunk-size", **count, help="most clouds in one forward pass")
    return parser


def run(arguments: list[str]) -> None:
    parser = _parser()
    args = parser.parse_intermixed_args(arguments)
    *checkpoints, args.data = args.paths
    checkpoints += [args.weights] * bool(args.weights)
    if len(checkpoints) > 1 or not (checkpoints or args.model):
        parser.error("give CHECKPOINT DATA, or DATA with --model and --weights")
    args.checkpoint = checkpoints[0] if checkpoints else None

    from pcinterp.cli.analyze_job import analyze_checkpoint

    analyze_checkpoint(args)
