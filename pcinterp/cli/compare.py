"""``pcinterp compare``."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from pcinterp.errors import InputError


def compare(folders: Sequence[Path], out: Path) -> None:
    from pcinterp.presentation.comparison import Comparison
    from pcinterp.presentation.report import Report

    paths = [folder.resolve() for folder in folders]
    if len(set(paths)) < len(paths):
        raise InputError("a folder is given twice")
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        names = [path.relative_to(os.path.commonpath(paths)).as_posix() for path in paths]
    comparison = Comparison({name: Report.load(folder) for name, folder in zip(names, folders, strict=True)})
    page = comparison.save(out.resolve(), dict(zip(names, paths, strict=True)))
    print(*(table.text() for table in comparison.tables()), "\n".join(comparison.findings()), sep="\n\n")
    print(f"\nComparison report: {page}")


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("pcinterp compare", description="Set several results side by side.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results; differences are from the first")
    parser.add_argument("--out", type=Path, default=Path("runs/comparison"), metavar="DIR", help="default %(default)s")
    args = parser.parse_args(arguments)
    compare(args.folders, args.out)
