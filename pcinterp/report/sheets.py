"""A report's figures at each level, as rows for CSV files, frames and dashboards."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from pcinterp.report.intervals import share_interval
from pcinterp.report.records import MEASURES, CloudResult, sampling_error
from pcinterp.report.result import Result
from pcinterp.report.summary import pool

if TYPE_CHECKING:
    from pandas import DataFrame

Row = dict[str, Any]


def _kept(report: Result) -> str:
    """Without labels, a pose can keep the original's prediction, but is not known to be right."""
    return "accuracy" if report.labelled else "unchanged"


def _ends(name: str, span: Sequence[float] | None) -> Row:
    return dict(zip((f"{name}_low", f"{name}_high"), span or (None, None), strict=True))


def _figures(report: Result, clouds: Sequence[CloudResult], transform: str, with_intervals: bool) -> Row:
    row: Row = {}
    for measure in MEASURES:
        entry = pool(clouds, measure, transform)
        row |= {measure: entry["mean"], f"{measure}_stderr": entry["stderr"]}
        row |= _ends(measure, entry["interval"]) if with_intervals else {}
    right = [cloud.transforms[transform].predicted == cloud.label for cloud in clouds]
    for kind, shares in (("mean", [own.mean() for own in right]), ("worst", [own.all() for own in right])):
        row[name := f"{kind}_{_kept(report)}"] = float(np.mean(shares))
        row |= _ends(name, share_interval(shares)) if with_intervals else {}
    return row


def _measures(report: Result, clouds: Sequence[CloudResult], with_intervals: bool) -> Row:
    return {
        f"{transform}_{name}": value
        for transform in report.transforms
        for name, value in _figures(report, clouds, transform, with_intervals).items()
    }


def by_transform(report: Result) -> list[Row]:
    return [
        {"transform": name, "clouds": len(report.clouds)} | _figures(report, report.clouds, name, with_intervals=True)
        for name in report.transforms
    ]


def by_class(report: Result) -> list[Row]:
    rows = []
    for label in sorted({cloud.label for cloud in report.clouds}):
        clouds = [cloud for cloud in report.clouds if cloud.label == label]
        accuracy = sum(cloud.predicted == label for cloud in clouds) / len(clouds)
        row = {
            "class": report.class_name(label),
            "clouds": len(clouds),
            "accuracy": accuracy if report.labelled else None,
        }
        rows.append(row | _measures(report, clouds, with_intervals=True))
    return rows


def by_cloud(report: Result) -> list[Row]:
    return [
        {"name": cloud.name, "class": report.class_name(cloud.label), "predicted": report.class_name(cloud.predicted)}
        | {"value": float(cloud.original.full[0])}
        | _measures(report, [cloud], with_intervals=False)
        | {f"{name}_worst_pose": found.most_damaging(cloud.label) for name, found in cloud.transforms.items()}
        | {f"{curve}_gain": getattr(cloud.faithfulness, f"{curve}_gain", None) for curve in ("deletion", "insertion")}
        for cloud in report.clouds
    ]


def by_region(report: Result) -> list[Row]:
    rows = []
    for cloud in report.clouds:
        columns = {"region": np.arange(len(cloud.adjacency)), "points": np.bincount(cloud.regions)}
        columns |= dict(zip(("linearity", "planarity", "scattering"), cloud.descriptors.T, strict=True))
        columns |= {"shapley": cloud.original.shapley[0], "shapley_stderr": cloud.original.stderr[0]}
        for transform, measures in cloud.measures.items():
            columns[f"{transform}_sensitivity"] = measures["sensitivity"][0]
            columns[f"{transform}_sensitivity_stderr"] = sampling_error(measures["sensitivity"])
            columns[f"{transform}_strength"] = measures["strength"][0]
        rows += _rows(report, cloud, columns)
    return rows


def by_pose(report: Result) -> list[Row]:
    """Transforms have parameters of their own, so rows differ in their keys."""
    rows, outcome = [], "correct" if report.labelled else "unchanged"
    for cloud in report.clouds:
        for transform, found in cloud.transforms.items():
            columns = {"pose": np.arange(len(found.full)), "strength": found.strength, "value": found.full}
            columns |= {"probability": expit(found.full), outcome: found.predicted == cloud.label}
            columns["predicted"] = np.array([report.class_name(label) for label in found.predicted.tolist()])
            units = report.description["transforms"][transform]["units"]
            columns |= {f"parameter_{name}": own for name, own in zip(units, found.parameters.T, strict=False)}
            columns |= {f"shapley_{region}": own for region, own in enumerate(found.shapley.T)}
            rows += _rows(report, cloud, columns, transform=transform)
    return rows


def by_step(report: Result) -> list[Row]:
    """The deletion and insertion curves: v after so many ``regions`` have gone or come."""
    rows = []
    for cloud in report.clouds:
        if cloud.faithfulness:
            names = "deletion", "insertion", "random_deletion", "random_insertion"
            curves = {name: getattr(cloud.faithfulness, name) for name in names}
            rows += _rows(report, cloud, {"regions": np.arange(len(cloud.adjacency) + 1)} | curves)
    return rows


def _rows(report: Result, cloud: CloudResult, columns: dict[str, np.ndarray], **more: str) -> list[Row]:
    names = {"name": cloud.name, "class": report.class_name(cloud.label)} | more
    lines = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [names | dict(zip(columns, line, strict=True)) for line in lines]


LEVELS: dict[str, Callable[[Result], list[Row]]] = {
    "cloud": by_cloud,
    "class": by_class,
    "region": by_region,
    "pose": by_pose,
    "transform": by_transform,
    "faithfulness": by_step,
}


def to_frame(rows: Sequence[Row]) -> "DataFrame":
    """A column in which nothing is defined is still one of numbers."""
    from pandas import DataFrame

    frame = DataFrame(rows)
    return frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return None if isinstance(value, float) and math.isnan(value) else value


def to_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in [rows[0], *(row.values() for row in rows)])
    return text.getvalue()
