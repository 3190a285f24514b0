"""``pcinterp analyze``. Its flags are the keywords of :func:`pcinterp.analyze`, which does the work."""

import argparse
import ast
import re
from typing import Any

from pcinterp.errors import InputError


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval(value.capitalize() if value in ("true", "false") else value)
    except (ValueError, SyntaxError):
        return name, value


def number(text: str) -> int | float:
    """Takes ``1e3`` too."""
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _index_or_key(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdigit() else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pcinterp analyze",
        description="Measure what a trained network has learnt.",
        epilog="--traceback shows where an error came from.",
        argument_default=argparse.SUPPRESS,  # the defaults are the library's
    )
    pairs: dict[str, Any] = {"type": _setting, "action": "append", "metavar": "NAME=VALUE"}
    names: dict[str, Any] = {"nargs": "+", "metavar": "NAME"}
    count: dict[str, Any] = {"type": number, "metavar": "N"}
    toggle = argparse.BooleanOptionalAction
    add = parser.add_argument
    add("paths", nargs="+", metavar="[CHECKPOINT] DATA", help="DATA is a file, a folder, or the built-in 'shapes'")
    add("--out", required=True, metavar="DIR", help="results folder; the same command carries on after an interruption")
    add("--wandb", nargs="?", const="pcinterp", metavar="PROJECT", help="also log the results to W&B")

    add = parser.add_argument_group("network").add_argument
    add("--arch", help="pointnet, pointnet2, pointconv, dgcnn or gcnn, where the file does not tell")
    add("--options", "--option", **pairs, help="a setting that the file lacks, such as k=40, or an argument of --model")
    add("--weights-key", metavar="KEY", help="which weights to take, where the file holds several sets")
    add("--model", metavar="MODULE:CALLABLE", help="builds your own model")
    add("--weights", metavar="FILE", help="its state dict")
    add("--input", help="what it takes: bnc, bcn, pyg or pyg_batch (default: the first that works)")
    add("--output", help="what it gives: logits, log_probabilities or probabilities")
    add("--select", type=_index_or_key, help="index or key of its scores")
    add("--class-names", **names, help="its classes in order, a data set's name such as modelnet40, or a file of them")

    add = parser.add_argument_group("data").add_argument
    add("--split", help="test (default), val or train")
    add("--variant", help="where the data has several, such as ScanObjectNN's OBJ_BG or ModelNet-C's jitter_2")
    add("--points", **count, help="points a cloud; 0 keeps each cloud's own")
    add("--normalize", action=toggle, help="centre clouds and scale them to the unit ball")
    add("--channels", **count, help="channels a point: 3, or 6 with normals")
    add("--normals", action=toggle, help="whether channels 3 to 5 turn with the cloud (default: if of unit length)")
    add("--up", choices=list("xyz"), help="the data's up axis, where its layout does not tell")
    add("--network-up", choices=list("xyz"), help="the up axis of its training data, where the file does not tell")
    add("--label", help="class, by name or number, of clouds that have none (default: the predicted class)")
    add("--clouds", **count, help="how many, class by class in turn (default: 10 to 40)")
    add("--names", **names, help="only these clouds")
    add("--classes", **names, help="only these classes")
    add("--exclude-classes", **names, help="not these classes")
    add("--correct-only", action="store_true", help="only clouds that are classified correctly")
    add("--allow-low-accuracy", action="store_true", help="go on when the accuracy suggests a mistake")

    add = parser.add_argument_group("measures").add_argument
    add("--preset", help="quick (default), paper or monitor: the same poses, at other precision")
    add("--transforms", **names, help="built-in ones, or your own as MODULE:NAME (default: the paper's six)")
    add("--poses", "--pose", **pairs, help="a setting of the built-in transforms, such as max_angle=1.57")
    add("--regions", **count, help="regions a cloud (default 32)")
    add("--budget", **count, help="coalitions a pose in the table of values (default: 32 a region)")
    add("--full-table", action="store_true", help="play all of that table, rather than filling most of it in")
    add("--interactions", action=toggle, help="measure the interaction curves (default: yes)")
    add("--interaction-budget", **count, help="coalitions a curve")
    add("--estimator", help="kriging (default), or the paper's permutation")
    add("--seed", **count)

    add = parser.add_argument_group("hardware").add_argument
    add("--accelerator", choices=["auto", "cpu", "cuda", "mps"], help="auto (default) is cuda if there is one")
    add("--devices", type=int, metavar="N", help="processes on each node")
    add("--precision", help="auto (float16 products on CUDA) or float32")
    add("--fast", action=toggle, help="use a fast path, if one gives the same numbers (default: yes)")
    add("--dense", dest="fast", action="store_false", help="the same as --no-fast")
    add("--chunk-size", **count, help="most clouds in one forward pass")
    return parser


def as_flags(message: str) -> str:
    """The library names its keywords in backticks."""
    known = _parser().format_help()

    def flag(keyword: re.Match[str]) -> str:
        name, value = keyword[1].replace("_", "-"), keyword[2]
        if not re.search(rf"--{name}\b", known):
            return keyword[0]
        return {None: f"--{name}", "True": f"--{name}", "False": f"--no-{name}"}.get(value, f"--{name} {value}")

    return re.sub(r'`(\w+)(?:="?(\w+)"?)?`', flag, message)


def run(arguments: list[str]) -> None:
    parser = _parser()
    keywords = vars(parser.parse_intermixed_args(arguments))
    *checkpoints, data = keywords.pop("paths")
    checkpoints += [keywords.pop("weights")] if "weights" in keywords else []
    if len(checkpoints) > 1 or not (checkpoints or "model" in keywords):
        parser.error("give CHECKPOINT DATA, or DATA with --model and --weights")
    keywords |= {name: dict(keywords[name]) for name in ("options", "poses") if name in keywords}
    project = keywords.pop("wandb", None)

    from pcinterp.cli.devices import launched
    from pcinterp.cli.printing import show_report
    from pcinterp.pipeline.api import analyze

    with launched(keywords.pop("accelerator", "auto"), keywords.pop("devices", None)) as (device, rank):
        try:
            network = checkpoints[0] if checkpoints else None
            report = analyze(network, data, accelerator=device, distributed=True, progress=True, **keywords)
        except InputError:
            if rank:  # rank 0 has the same error, and fails for all; a launcher would kill it before it could speak
                return
            raise
    if rank == 0:
        show_report(report, keywords["out"], project)
