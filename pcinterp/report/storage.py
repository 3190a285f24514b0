"""``attributions.npz``, which holds a whole result."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcinterp.errors import InputError, blaming
from pcinterp.files import read_arrays, write_arrays
from pcinterp.report.description import Description
from pcinterp.report.migration import from_format_1
from pcinterp.report.records import CloudResult, split_keys
from pcinterp.report.result import FORMAT, Result

ARCHIVE = "attributions.npz"


def check_format(content: Mapping[str, Any]) -> None:
    if content["format"] > FORMAT:
        raise InputError(f"has results format {content['format']}, which needs a newer pcinterp")


def write_result(result: Result, folder: Path, pieces: list[str] | None) -> None:
    """``pieces`` names the stored work that it can be made from again, if there is any."""
    clouds = [[cloud.name, cloud.label] for cloud in result.clouds]
    index = {"format": FORMAT, **result.description, "clouds": clouds, "pieces": pieces}
    arrays = {f"{i}/{key}": array for i, cloud in enumerate(result.clouds) for key, array in cloud.to_arrays().items()}
    write_arrays(folder / ARCHIVE, {"index": np.array(json.dumps(index)), **arrays})


def read_result(folder: Path) -> tuple[Result, list[str] | None]:
    """The result, in any format there has been, and the names of its pieces."""
    path = folder / ARCHIVE
    if not path.exists():
        raise InputError(f"{folder}: holds no finished analysis (there is no {ARCHIVE})")
    with blaming(path, "damaged"):
        arrays = read_arrays(path)
        index = json.loads(arrays.pop("index").item())
        check_format(index)
        if index["format"] == 1:
            index, arrays = from_format_1(index, arrays)
        parts = split_keys(arrays)
        clouds = [
            CloudResult.from_arrays(name, label, parts[str(i)]) for i, (name, label) in enumerate(index["clouds"])
        ]
        description: Any = {key: index[key] for key in Description.__annotations__}
        return Result(description, clouds), index["pieces"]
