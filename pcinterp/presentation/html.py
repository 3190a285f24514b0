"""Self-contained pages: one analysis, with 3D views, and a comparison."""

import base64
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from scipy.special import expit

from pcinterp.geometry.deformation import DESCRIPTORS
from pcinterp.presentation import figures
from pcinterp.presentation.findings import findings
from pcinterp.presentation.tables import report_tables
from pcinterp.report.records import Attributions, CloudResult, sampling_error
from pcinterp.report.result import Result

_MOST_POINTS = 4096  # drawn of each cloud
_MOST_POINTS_IN_ALL = 150_000


def _image(figure: Figure | None) -> str | None:
    if figure is None:
        return None
    return "data:image/svg+xml;base64," + base64.b64encode(figures.render(figure, "svg")).decode()


def page(template: str, charts: dict[str, Figure | None], **content: Any) -> str:
    environment = Environment(loader=PackageLoader("pcinterp.presentation"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(
        charts={name: _image(chart) for name, chart in charts.items()}, **content
    )


def _numbers(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values]


def _prediction(report: Result, label: int, attributions: Attributions, pose: int) -> str:
    predicted, chance = report.class_name(int(attributions.predicted[pose])), expit(attributions.full[pose])
    return f"predicted “{predicted}”, with {chance:.0%} for “{report.class_name(label)}”"


def _cloud_data(report: Result, cloud: CloudResult, most_points: int) -> dict[str, Any]:
    drawn = slice(None, None, -(-len(cloud.points) // most_points))
    centre = cloud.points[:, :3].mean(0)
    radius = np.linalg.norm(cloud.points[:, :3] - centre, axis=1).max()

    def coordinates(xyz: np.ndarray) -> list[list[int]]:
        """In thousandths of the radius, with the up axis last."""
        up = "xyz".index(report.description["data"]["up"] or "z")
        return (
            np.rint((xyz[drawn, :3] - centre) / radius * 1000).astype(int).T[[(up + 1) % 3, (up + 2) % 3, up]].tolist()
        )

    colourings = [["attribution", _numbers(cloud.original.shapley[0]), _numbers(cloud.original.stderr[0])]]
    for transform, measures in cloud.measures.items():
        values = measures["sensitivity"]
        colourings.append([f"{transform} sensitivity", _numbers(values[0]), _numbers(sampling_error(values))])
    data = {
        "name": cloud.name,
        "prediction": _prediction(report, cloud.label, cloud.original, 0),
        "xyz": coordinates(cloud.points),
        "regions": cloud.regions[drawn].tolist(),
        "colourings": colourings,
        "deformed": {
            name: list(map(coordinates, ends[:2])) for name, ends in cloud.shown.items() if name in DESCRIPTORS
        },
    }
    if rotation := cloud.transforms.get("rotation"):
        worst = rotation.worst
        angles = ", ".join(f"{angle:.0f}°" for angle in np.degrees(rotation.parameters[worst]))
        data["rotated"] = {
            "xyz": coordinates(cloud.shown["rotation"][0]),
            "shapley": _numbers(rotation.shapley[worst]),
            "stderr": _numbers(rotation.stderr[worst]),
            "prediction": f"Turned by {angles}: {_prediction(report, cloud.label, rotation, worst)}",
        }
    return data


def report_page(report: Result) -> str:
    most_points = int(np.clip(_MOST_POINTS_IN_ALL // len(report.clouds), 256, _MOST_POINTS))
    with figures.style():
        charts = {"curves": figures.report_curves(report)}
        if report.transforms:
            charts["attribution"] = figures.against_attribution(report)
            charts["shape"] = figures.against_shape(report, report.transforms[0])
        return page(
            "report.html",
            charts,
            report=report,
            summary=report.summary(),
            findings=findings(report),
            tables=report_tables(report),
            clouds=[_cloud_data(report, cloud, most_points) for cloud in report.clouds],
            plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        )
