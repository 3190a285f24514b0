"""The Point Cloud Library's PCD."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcinterp.data.readers.tables import named_columns, require_rows
from pcinterp.errors import InputError


def read_pcd(path: Path) -> np.ndarray:
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        header = _read_header(file)
        metadata = MetaData.parse_header(header)
        names = metadata.build_dtype().names or ()
        if metadata.data == "ascii":  # pypcd4 takes only single spaces between numbers
            table = dict(zip(names, np.loadtxt(file, ndmin=2).T, strict=False))
        else:
            respelt: Any = io.BytesIO("\n".join([*header, ""]).encode() + file.read())
            records = PointCloud.from_fileobj(respelt).pc_data
            table = {name: records[name] for name in names}
    points = named_columns(table)
    require_rows(len(points), metadata.points)
    # To PCL, one coordinate that is not finite marks a point with no return.
    return np.where(np.isfinite(points[:, :3]).all(1, keepdims=True), points, np.nan)


def _read_header(file: BinaryIO) -> list[str]:
    """Its lines as version 0.7 spells them. PCL itself also takes lower case, and the shorter headers of old."""
    entries: dict[str, list[str]] = {}
    for line in file:
        key, *values = line.decode("utf-8-sig", "replace").split() or ["#"]
        entries[key.upper()] = values
        if key.upper() == "DATA":
            break
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "POINTS", "DATA") if not entries.get(key)]:
        raise InputError(f"its PCD header has no {missing[0]} line")
    spelt = {
        "FIELDS": entries["FIELDS"],
        "SIZE": entries["SIZE"],
        "TYPE": [kind.upper() for kind in entries["TYPE"]],
        "COUNT": entries.get("COUNT", ["1"] * len(entries["FIELDS"])),
        "WIDTH": entries["POINTS"],
        "POINTS": entries["POINTS"],
        "DATA": [entries["DATA"][0].lower()],
    }
    if not set(spelt["TYPE"]) <= set("FUI") or len({len(spelt[key]) for key in ("FIELDS", "SIZE", "TYPE")}) > 1:
        raise InputError("its SIZE and TYPE lines must give each field a size and one of F, U and I")
    return [" ".join([key, *values]) for key, values in spelt.items()]
