"""``pcinterp compare``."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pcinterp.cli.analyze import as_flags as as_flags


def compare(folders: Sequence[Path], out: Path, names: Sequence[str] | None = None) -> None:
    import pcinterp

    comparison = pcinterp.compare(folders, names=names)
    page = comparison.save(out.resolve())
    warnings = [f"Warning: {as_flags(text)}" for text in comparison.warnings]
    print(comparison.table(), "\n".join([*warnings, *comparison.findings()]), f"Comparison report: {page}", sep="\n\n")


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("pcinterp compare", description="Set several results side by side.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results; differences are from the first")
    parser.add_argument(
        "--names",
        nargs="+",
        metavar="NAME",
        help="one for each folder (default: the folders' own); folders of one name are pooled as training seeds",
    )
    parser.add_argument("--out", type=Path, default=Path("runs/comparison"), metavar="DIR", help="default %(default)s")
    args = parser.parse_args(arguments)
    compare(args.folders, args.out, args.names)
