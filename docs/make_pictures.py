"""Draws the docs' pictures from what ``make demo`` leaves: ``python -m docs.make_pictures``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pcinterp
from pcinterp import plot

HERE = Path(__file__).parent
CLOUD, TRANSFORM = "chair_test_000", "rotation"


def _row(count: int, width: float, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(1, count)


def idea(normal: pcinterp.Report, adversarial: pcinterp.Report) -> Figure:
    """One chair, upright and turned, under both networks."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    chair = next(cloud for cloud in normal.clouds if cloud.name == CLOUD)
    turns = chair.transforms[TRANSFORM]
    worst = int(np.lexsort((turns.strength, turns.full > -1))[0])  # the least turn that clearly misleads it
    titles = "Trained normally: turning it moves the evidence", "Trained against rotations: the evidence stays"
    for half, report, title in zip(figure.subfigures(1, 2, wspace=0.04), (normal, adversarial), titles, strict=True):
        own = next(cloud for cloud in report.clouds if cloud.name == CLOUD)
        limit = float(np.abs([own.original.shapley[0], own.transforms[TRANSFORM].shapley[worst]]).max())
        half.suptitle(title, fontweight="bold")
        for axes, pose in zip(half.subplots(1, 2), (None, worst), strict=True):
            plot.cloud(report, CLOUD, TRANSFORM, pose, limit=limit, ax=axes)
            axes.set_title(axes.get_title().splitlines()[-1])
    return figure


def regions(normal: pcinterp.Report) -> Figure:
    """The regions, and a coalition of half of them."""
    chair = next(cloud for cloud in normal.clouds if cloud.name == CLOUD)
    figure, panels = _row(2, 6, 3)
    present = chair.regions % 2 == 0
    masked = np.where(present[:, None], chair.points, chair.points.mean(0))
    for axes, points, title in zip(panels, (chair.points, masked), ("32 regions", "a coalition of 16"), strict=True):
        x, y, z = points.T
        depth = np.argsort(0.57 * x - 0.82 * y)
        across, up = 0.82 * x + 0.57 * y, 0.94 * z - 0.34 * (0.57 * x - 0.82 * y)
        axes.scatter(across[depth], up[depth], 45, chair.regions[depth] % 20, cmap="tab20", edgecolors="white", lw=0.3)
        axes.set(title=title, aspect="equal", xlim=(-1, 1), ylim=(-1, 1))
        axes.set_axis_off()
    axes.plot(0, 0, "k+", markersize=14)
    return figure


def sensitivity(normal: pcinterp.Report) -> Figure:
    figure, panels = _row(3, 10.5, 3.2)
    plot.cloud(normal, CLOUD, ax=panels[0])
    plot.attribution_by_pose(normal, CLOUD, "scale", ax=panels[1])
    plot.cloud(normal, CLOUD, "scale", colour="sensitivity", ax=panels[2])
    return figure


def comparison(normal: pcinterp.Report, adversarial: pcinterp.Report) -> Figure:
    figure, panels = _row(2, 9, 3.6)
    both = pcinterp.compare({"normal": normal, "adversarial": adversarial})
    plot.by_transform(both, ax=panels[0])
    plot.robustness(both, TRANSFORM, ax=panels[1])
    return figure


if __name__ == "__main__":
    reports = [pcinterp.Report.load(f"runs/demo/{name}") for name in ("normal", "adversarial")]
    figures = idea(*reports), regions(reports[0]), sensitivity(reports[0]), comparison(*reports)
    for name, figure in zip(("idea", "regions", "sensitivity", "comparison"), figures, strict=True):
        figure.savefig(HERE / f"{name}.png", dpi=120)
