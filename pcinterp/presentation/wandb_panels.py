"""What goes to Weights & Biases. The part of a key before the slash is its section in the workspace."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcinterp.data.preprocessing import AXES
from pcinterp.logs import log
from pcinterp.presentation.logged import scalars
from pcinterp.report.folder import MANIFEST, OUTPUTS
from pcinterp.report.records import CloudResult
from pcinterp.report.result import Result
from pcinterp.report.sheets import by_cloud, by_transform

STEP_KEY = "trainer/global_step"
_MOST_CLOUDS = 12  # shown in 3D
_MOST_EPOCHS = 8  # lines in a chart

# The ends of the colour scales at 32 regions. They are fixed, so that a colour means the same at every epoch.
_ATTRIBUTION_SHARE = 0.1
_SENSITIVITY = {"rotation": 0.4, "translation": 0.2}
_OTHER_SENSITIVITY = 0.08

Curves = dict[str, list[list[float]]]  # the orders and the strengths, by name
CurveHistory = dict[int, Curves]  # by epoch


def panels(report: Result, folder: Path) -> dict[str, Any]:
    """All but the scalars. ``folder`` holds the result's files."""
    import wandb

    content = {"clouds/table": _table(by_cloud(report)), **_clouds(report)}
    if report.transforms:
        content["report/table"] = _table(by_transform(report))
    content["report/page"] = wandb.Html((folder / "report.html").read_text(encoding="utf-8"), inject=False)
    if curves := measured_curves(report):
        content["interaction/curves"] = _lines(curves, "Interaction strength")
    return content


def _table(rows: Sequence[Mapping[str, Any]]) -> Any:
    import wandb

    return wandb.Table(list(rows[0]), [list(row.values()) for row in rows])


def _clouds(report: Result) -> dict[str, Any]:
    shown, up = report.clouds[:_MOST_CLOUDS], report.description["data"]["up"]
    content: dict[str, Any] = {"clouds/attribution": []}
    for cloud in shown:
        shapley = cloud.original.shapley[0]
        share = shapley / (np.abs(shapley).sum() or 1) * len(shapley) / 32
        content["clouds/attribution"].append(_coloured(cloud, up, 0.5 + share / (2 * _ATTRIBUTION_SHARE), "coolwarm"))
    for transform in report.transforms:
        top = _SENSITIVITY.get(transform, _OTHER_SENSITIVITY) * 32
        values = [cloud.measures[transform]["sensitivity"][0] for cloud in shown]
        content[f"clouds/{transform}_sensitivity"] = [
            _coloured(cloud, up, own * len(own) / top, "viridis") for cloud, own in zip(shown, values, strict=True)
        ]
    return content


def _coloured(cloud: CloudResult, up: str | None, shade: np.ndarray, colour_map: str) -> Any:
    import wandb
    from matplotlib import colormaps

    upright = np.roll(cloud.points[:, :3], 2 - AXES.index(up or "z"), 1)  # W&B's viewer has z up
    rgb = colormaps[colour_map](np.clip(np.nan_to_num(shade), 0, 1.0), bytes=True)[cloud.regions, :3]
    return wandb.Object3D(np.hstack([upright, rgb]).round(4), caption=cloud.name)


def measured_curves(report: Result) -> Curves:
    pooled = report.summary()["interaction"]
    return {name: [curve["orders"], curve["mean"]] for name, curve in pooled.items() if curve["clouds"]}


def history_panels(history: CurveHistory) -> dict[str, Any]:
    """A chart for each interaction curve, with a line for each of some evenly spread epochs."""
    stride = math.ceil(len(history) / _MOST_EPOCHS) or 1
    lines: dict[str, Curves] = {}
    for epoch in sorted(sorted(history)[::-stride]):
        for name, curve in history[epoch].items():
            lines.setdefault(name, {})[f"epoch {epoch}"] = curve
    return {f"interaction/{name}_by_epoch": _lines(own, f"Interaction strength: {name}") for name, own in lines.items()}


def _lines(curves: Curves, title: str) -> Any:
    import wandb

    orders, strengths = map(list, zip(*curves.values(), strict=True))
    return wandb.plot.line_series(orders, strengths, list(curves), title, "order")


def log_files(run: Any, folder: Path, prefix: str = "") -> None:
    """The result's files, as a new version of the run's artifact."""
    import wandb

    name = re.sub(r"[^\w.-]", "-", f"{prefix}analysis-{run.id}", flags=re.ASCII)[:128]  # an id may hold more than these
    artifact = wandb.Artifact(name, "analysis")
    for file in (*OUTPUTS, MANIFEST):
        artifact.add_file(str(folder / file))
    run.log_artifact(artifact)


def run_mode(folder: Path) -> Any:
    """``offline`` if W&B has no key to upload with, saying how to sync later; or else None, for W&B's own choice."""
    import wandb

    if os.environ.get("WANDB_MODE") in ("offline", "disabled") or wandb.login(prompt=False, verify=False):
        return None
    log.warning(
        "W&B has no API key, so it runs offline. To upload: wandb login && wandb sync %s",
        Path(folder, "wandb", "offline-run-*"),
    )
    return "offline"


def log_analysis(report: Result, folder: Path, project: str) -> None:
    import wandb

    with wandb.init(
        project=project,
        name=folder.resolve().name,
        dir=folder,
        job_type="analysis",
        config={key: value for key, value in report.description.items() if key != "witnesses"},
        mode=run_mode(folder),
    ) as run:
        run.log(scalars(report) | panels(report, folder))
        log_files(run, folder)
