"""A report's figures by class, by cloud and by region, as rows for CSV files and dashboards."""

import csv
import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pcinterp.report.records import MEASURES, sampling_error
from pcinterp.report.summary import pool

if TYPE_CHECKING:
    from pcinterp.report import Report

Row = dict[str, Any]


def _measures(report: "Report", clouds: Sequence[Any]) -> Row:
    row: Row = {}
    for transform in report.transforms:
        for measure in MEASURES:
            entry = pool(clouds, measure, transform)
            row |= {f"{transform}_{measure}": entry["mean"], f"{transform}_{measure}_stderr": entry["stderr"]}
    return row


def by_class(report: "Report") -> list[Row]:
    rows = []
    for label in sorted({cloud.label for cloud in report.clouds}):
        clouds = [cloud for cloud in report.clouds if cloud.label == label]
        accuracy = sum(cloud.predicted == label for cloud in clouds) / len(clouds)
        rows.append(
            {"class": report.class_name(label), "clouds": len(clouds), "accuracy": accuracy} | _measures(report, clouds)
        )
    return rows


def by_cloud(report: "Report") -> list[Row]:
    return [
        {"name": cloud.name, "class": report.class_name(cloud.label), "predicted": report.class_name(cloud.predicted)}
        | {"value": float(cloud.original.full[0])}
        | _measures(report, [cloud])
        for cloud in report.clouds
    ]


def by_region(report: "Report") -> list[Row]:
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
