"""The result of an analysis. Everything that is shown or saved is read from a :class:`Report`."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pcinterp.errors import InputError, blaming
from pcinterp.files import read_arrays, write_arrays, write_json, write_text
from pcinterp.report import sheets
from pcinterp.report.folder import FORMAT, ResultFolder, check_format
from pcinterp.report.records import CURVES, MEASURES, CloudResult, split_keys
from pcinterp.report.summary import pool, pool_curve


def fingerprint(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:20]


def cloud_fingerprint(points: np.ndarray, label: int, regions: np.ndarray) -> str:
    """What a results folder knows a cloud by."""
    return fingerprint(points, label, regions)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """``description`` holds the ``network``, the ``data`` and the resolved ``settings``, as plain JSON values."""

    description: dict[str, Any]
    clouds: list[CloudResult]

    def __repr__(self) -> str:
        return f"Report({len(self.clouds)} clouds, preset {self.settings['preset']})"

    @property
    def settings(self) -> dict[str, Any]:
        return self.description["settings"]

    @property
    def transforms(self) -> list[str]:
        return self.settings["transforms"]

    def class_name(self, label: int) -> str:
        classes = self.description["data"].get("classes") or ()
        return classes[label] if label < len(classes) else str(label)

    def summary(self) -> dict[str, Any]:
        """The content of ``summary.json``; see ``docs/results.md``."""
        return {
            "format": FORMAT,
            "preset": self.settings["preset"],
            "clouds": len(self.clouds),
            "accuracy": sum(cloud.predicted == cloud.label for cloud in self.clouds) / len(self.clouds),
            **{measure: {name: pool(self.clouds, measure, name) for name in self.transforms} for measure in MEASURES},
            "interaction": {name: pool_curve(self.clouds, name) for name in CURVES},
        }

    def save(self, folder: str | PathLike[str]) -> None:
        """Write all result files. A folder that holds the results of something else is refused."""
        clouds = {
            c.name: (cloud_fingerprint(c.points, c.label, c.regions), float(c.original.full[0])) for c in self.clouds
        }
        ResultFolder(folder).claim(self.description, clouds)
        self.write(Path(folder))

    def write(self, folder: Path) -> None:
        """:meth:`save`, into a folder that is already claimed."""
        from pcinterp.presentation.html import report_page

        index = {"format": FORMAT, **self.description, "clouds": [[cloud.name, cloud.label] for cloud in self.clouds]}
        arrays = {
            f"{i}/{key}": array for i, cloud in enumerate(self.clouds) for key, array in cloud.to_arrays().items()
        }
        write_arrays(folder / "attributions.npz", {"index": np.array(json.dumps(index)), **arrays})
        write_json(folder / "summary.json", self.summary())
        for name, rows in (("classes", sheets.by_class), ("clouds", sheets.by_cloud), ("regions", sheets.by_region)):
            write_text(folder / f"{name}.csv", sheets.to_csv(rows(self)))
        write_text(folder / "report.html", report_page(self))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Report":
        path = Path(folder) / "attributions.npz"
        if not path.exists():
            raise InputError(f"{folder}: holds no finished analysis (there is no {path.name})")
        with blaming(path, "damaged"):
            arrays = read_arrays(path)
            index = json.loads(arrays.pop("index").item())
            check_format(index)
            parts = split_keys(arrays)
            clouds = [CloudResult.from_arrays(*named, parts[str(i)]) for i, named in enumerate(index["clouds"])]  # type: ignore[call-arg]
            return cls({key: index[key] for key in ("network", "data", "settings")}, clouds)
