"""A report's figures by class, by cloud and by region, as rows for CSV files and dashboards."""

import csv
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcinterp.report.records import MEASURES, CloudResult, sampling_error
from pcinterp.report.result import Result
from pcinterp.report.summary import pool, pool_accuracy

Row = dict[str, Any]


def _measures(report: Result, clouds: Sequence[CloudResult], with_intervals: bool) -> Row:
    row: Row = {}
    for transform in report.transforms:
        for measure in MEASURES:
            entry = pool(clouds, measure, transform)
            row |= {f"{transform}_{measure}": entry["mean"], f"{transform}_{measure}_stderr": entry["stderr"]}
            if with_intervals:
                low, high = entry["interval"] or (None, None)
                row |= {f"{transform}_{measure}_low": low, f"{transform}_{measure}_high": high}
        accuracy = pool_accuracy(clouds, transform)
        row |= {f"{transform}_{kind}_accuracy": accuracy[kind] for kind in ("mean", "worst")}
    return row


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
        columns = {"points": np.bincount(cloud.regions)}
        columns |= dict(zip(("linearity", "planarity", "scattering"), cloud.descriptors.T, strict=True))
        columns |= {"shapley": cloud.original.shapley[0], "shapley_stderr": cloud.original.stderr[0]}
        for transform, measures in cloud.measures.items():
            columns[f"{transform}_sensitivity"] = measures["sensitivity"][0]
            columns[f"{transform}_sensitivity_stderr"] = sampling_error(measures["sensitivity"])
            columns[f"{transform}_strength"] = measures["strength"][0]
        for region in range(len(cloud.adjacency)):
            names = {"name": cloud.name, "class": report.class_name(cloud.label), "region": region}
            rows.append(names | {key: values[region].item() for key, values in columns.items()})
    return rows


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return None if isinstance(value, float) and math.isnan(value) else value


def to_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in [rows[0], *(row.values() for row in rows)])
    return text.getvalue()
