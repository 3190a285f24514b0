"""Coloured PLY files, for MeshLab and CloudCompare."""

import re
from pathlib import Path

import numpy as np

from pcinterp.errors import blaming, require_choice
from pcinterp.files import atomic
from pcinterp.presentation.colours import coloured, largest
from pcinterp.report.records import CloudResult
from pcinterp.report.result import Result


def write_cloud(cloud: CloudResult, path: Path, colour: str = "attribution") -> None:
    """CloudCompare loads each ``scalar_`` property as a field. MeshLab has one, ``quality``, which gets ``colour``."""
    fields = {"attribution": cloud.original.shapley[0], "attribution_stderr": cloud.original.stderr[0]}
    fields |= {f"{name}_sensitivity": own["sensitivity"][0] for name, own in cloud.measures.items()}
    shown = {"attribution": fields["attribution"]} | {name: fields[f"{name}_sensitivity"] for name in cloud.transforms}
    require_choice("`colour`", colour, shown)
    rgb = coloured(shown[colour], colour == "attribution", largest(shown[colour]))[cloud.regions]

    columns = [(axis, "float", values) for axis, values in zip("xyz", cloud.points.T, strict=False)]
    columns += [(name, "uchar", values) for name, values in zip(("red", "green", "blue"), rgb.T, strict=True)]
    columns += [("quality", "float", shown[colour][cloud.regions]), ("scalar_region", "float", cloud.regions)]
    columns += [(f"scalar_{name}", "float", values[cloud.regions]) for name, values in fields.items()]
    rows = np.rec.fromarrays(
        [values for *_, values in columns], [(name, "<f4" if kind == "float" else "u1") for name, kind, _ in columns]
    )
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    header += [*(f"property {kind} {name}" for name, kind, _ in columns), "end_header", ""]
    with blaming(path, "cannot be written"), atomic(path) as partial:
        partial.write_bytes("\n".join(header).encode("ascii", "backslashreplace") + rows.tobytes())


def write_clouds(result: Result, folder: Path, colour: str = "attribution") -> list[Path]:
    """A file's name starts with its cloud's number, so that no two collide, whatever the clouds are called."""
    digits, paths = len(str(len(result.clouds) - 1)), []
    for number, cloud in enumerate(result.clouds):
        stem = re.sub(r"[^\w-]+", "_", cloud.name).strip("_")[-60:]
        paths.append(folder / f"{number:0{digits}}_{stem}.ply")
        write_cloud(cloud, paths[-1], colour)
    return paths
