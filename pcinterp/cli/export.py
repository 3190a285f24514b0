"""``pcinterp export``."""

import argparse
from pathlib import Path


def as_flags(message: str) -> str:
    return message.replace("`colour`", "--colour")


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "pcinterp export", description="Write a result's clouds as coloured PLY files, for MeshLab and CloudCompare."
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the results of pcinterp analyze")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: ply in that folder")
    parser.add_argument(
        "--colour",
        "--color",
        default="attribution",
        metavar="NAME",
        help="attribution (default), or a transform's name for the sensitivity to it; all are written as scalar fields",
    )
    args = parser.parse_args(arguments)

    from pcinterp.presentation.report import Report
    from pcinterp.presentation.wording import counted

    out = args.out or args.folder / "ply"
    print(f"Wrote {counted(len(Report.load(args.folder).to_ply(out, args.colour)), 'PLY file')} to {out}")
