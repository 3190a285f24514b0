"""What goes to Weights & Biases. The part of a key before the slash is its section in the workspace."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from pcinterp.report.folder import OUTPUTS
from pcinterp.report.records import MEASURES, CloudResult
from pcinterp.report.result import Result
from pcinterp.report.sheets import by_cloud

STEP_KEY = "trainer/global_step"
_MOST_CLOUDS = 12  # shown in 3D

# The ends of the colour scales at 32 regions. They are fixed, so that a colour means the same at every epoch.
_ATTRIBUTION_SHARE = 0.1
_SENSITIVITY = {"rotation": 0.4, "translation": 0.2}
_OTHER_SENSITIVITY = 0.08

log = logging.getLogger(__name__)


def scalars(report: Result) -> dict[str, float]:
    """The figures that any logger takes. Those that are undefined are left out."""
    summary = report.summary()
    values: dict[str, float | None] = {}
    for measure in MEASURES:
        for transform, entry in summary[measure].items():
            values |= {
                f"{measure}/{transform}": entry["mean"],
                f"sampling_error/{measure}_{transform}": entry["stderr"],
            }
    for name, curve in summary["interaction"].items():
        if curve["clouds"]:
            values |= {
                f"interaction/{name}_lowest_order": curve["mean"][0],
                f"interaction/{name}_highest_order": curve["mean"][-1],
            }
    return {key: value for key, value in values.items() if value is not None}


def _coloured(cloud: CloudResult, shade: np.ndarray, colour_map: str) -> Any:
    import wandb
    from matplotlib import colormaps

    rgb = colormaps[colour_map](np.clip(np.nan_to_num(shade), 0, 1.0), bytes=True)[cloud.regions, :3]
    return wandb.Object3D(np.hstack([cloud.points[:, :3], rgb]).round(4), caption=cloud.name)


def panels(report: Result) -> dict[str, Any]:
    import wandb

    rows, shown = by_cloud(report), report.clouds[:_MOST_CLOUDS]
    content: dict[str, Any] = {"clouds/table": wandb.Table(list(rows[0]), [list(row.values()) for row in rows])}
    content["clouds/attribution"] = []
    for cloud in shown:
        shapley = cloud.original.shapley[0]
        share = shapley / (np.abs(shapley).sum() or 1) * len(shapley) / 32
        content["clouds/attribution"].append(_coloured(cloud, 0.5 + share / (2 * _ATTRIBUTION_SHARE), "coolwarm"))
    for transform in report.transforms:
        top = _SENSITIVITY.get(transform, _OTHER_SENSITIVITY) * 32
        values = [cloud.measures[transform]["sensitivity"][0] for cloud in shown]
        content[f"clouds/{transform}_sensitivity"] = [
            _coloured(cloud, own * len(own) / top, "viridis") for cloud, own in zip(shown, values, strict=True)
        ]
    if curves := {name: curve for name, curve in report.summary()["interaction"].items() if curve["clouds"]}:
        xs, ys = ([curve[key] for curve in curves.values()] for key in ("orders", "mean"))
        content["interaction/curves"] = wandb.plot.line_series(xs, ys, list(curves), "Interaction strength", "order")
    return content


def log_report(run: Any, report: Result, folder: Path | None, extra: dict[str, Any], prefix: str = "") -> None:
    """The panels with ``extra`` in one row, and the result files of ``folder`` as an artifact."""
    import wandb

    run.log({prefix + key: panel for key, panel in panels(report).items()} | extra)
    if folder:
        artifact = wandb.Artifact(f"{prefix}analysis-{run.id}", "analysis")
        for name in (*OUTPUTS, "settings.json"):
            artifact.add_file(str(folder / name))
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
        config=dict(report.description),
        mode=run_mode(folder),
    ) as run:
        log_report(run, report, folder, scalars(report))
