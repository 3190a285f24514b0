"""Figures about the regions of one report's clouds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pcinterp.errors import require_choice, whole_number
from pcinterp.presentation.answers import SHAPES
from pcinterp.presentation.figures import drawing
from pcinterp.presentation.figures.drawing import COLOURS, GREY, INK, banded, finished, look, panel
from pcinterp.presentation.scene import along, along_what
from pcinterp.presentation.wording import axis_label, counted, shortened, shown_unit
from pcinterp.report.result import Result
from pcinterp.report.summary import measure_interval

_MOST_DOTS = 3000


def attribution_by_pose(
    report: Result,
    cloud: int | str = 0,
    transform: str | None = None,
    regions: int | Sequence[int] | None = None,
    *,
    parameter: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """How some regions' attributions change with the angle, shift or strength of a transform.

    Each pose is a dot, and a line joins the means where the poses lie on a grid.

    Args:
        report: what :func:`pcinterp.analyze` found.
        cloud: its number or name.
        transform: by default the most sensitive one.
        regions: their numbers; by default the three that are most sensitive to it.
        parameter: one of the transform's parameters to plot against, such as ``z``, in place of its strength.
        ax: axes to draw on, in place of a new figure.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(64, 3), regions=4, transforms=["spin"])
        >>> pcinterp.plot.attribution_by_pose(report, 0, "spin", regions=[1, 2]).axes[0].get_xlabel()
        'spin: angle (degrees)'
    """
    result, transform = drawing.chosen_cloud(report, cloud), drawing.chosen_transform(report, transform)
    found, description = result.transforms[transform], report.description["transforms"][transform]
    units = description["units"]
    if parameter is None:
        x, (what, unit) = along(found), along_what(description)
    else:
        require_choice("`parameter`", parameter, units)
        x, what, unit = found.parameters[:, list(units).index(parameter)], parameter, units[parameter]
    wanted = np.argsort(-np.ptp(found.shapley, axis=0))[:3] if regions is None else np.ravel(regions)
    numbers = [whole_number("a region", region, 0, found.shapley.shape[1] - 1) for region in wanted]
    x = x * shown_unit(unit)[0]
    places, groups = np.unique(x.round(6), return_inverse=True)
    with panel(ax) as axes:
        axes.axhline(0, color=GREY, linewidth=0.6)
        key = {}
        for place, region in enumerate(numbers):
            y, repeats = found.shapley[:, region], len(places) < len(x)
            key[f"region {region}"] = axes.plot(x, y, ls="", ms=2.5, alpha=0.6 if repeats else 1, mew=0, **look(place))[
                0
            ]
            if found.parameters.shape[1] == 1 or len(places) <= 12:
                axes.plot(places, np.bincount(groups, y) / np.bincount(groups), color=look(place)["color"])
        drawing.tidy(axes)
        axes.set(
            xlabel=f"{shortened(transform, 18)}: {shortened(axis_label(what, unit), 34)}",
            ylabel="attribution (log-odds)",
        )
        return finished(axes, key)


def against_attribution(report: Result, transform: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Each region's sensitivity against its share of its cloud's attribution, with the median as a line.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["scale"])
        >>> pcinterp.plot.against_attribution(report).savefig("regions.pdf")
    """
    transform = drawing.chosen_transform(report, transform)
    measures = [cloud.measures[transform] for cloud in report.clouds]
    x = np.concatenate([own["strength"][0] / (own["strength"][0].sum() or np.nan) for own in measures])
    y = np.concatenate([own["sensitivity"][0] for own in measures])
    order = np.argsort(x)[: np.isfinite(x).sum()]
    with panel(ax) as axes:
        dots = order[:: max(1, -(-len(order) // _MOST_DOTS))]
        looks: dict[str, Any] = {
            "color": COLOURS[0],
            "markersize": 2.5,
            "markeredgewidth": 0,
            "alpha": 0.7 if len(x) < 200 else 0.35,
        }
        key = {"one region": axes.plot(x[dots], y[dots], "o", **looks)[0]}
        if len(order) >= 30:
            medians = [
                (np.median(x[part]), np.median(y[part])) for part in np.array_split(order, min(10, len(order) // 10))
            ]
            key["median"] = axes.plot(*np.array(medians).T, color=INK)[0]
        drawing.tidy(axes)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(f"share of the cloud's attribution\nregions of {counted(len(report.clouds), 'cloud')}")
        axes.set(ylabel=f"sensitivity to {shortened(transform, 18)}", xlim=(0, None), ylim=(0, None))
        return finished(axes, key)


def against_shape(report: Result, transform: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Sensitivity against how much a region is like an edge, a surface or a mass.

    Each cloud's regions are ranked by each likeness, and put in four groups from the least alike to the most.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["scale"])
        >>> pcinterp.plot.against_shape(report).savefig("shapes.pdf")
    """
    transform = drawing.chosen_transform(report, transform)
    groups = min(4, *(len(cloud.adjacency) for cloud in report.clouds))
    with panel(ax) as axes:
        key = {}
        for place, shape in enumerate(SHAPES):
            ranked = (
                own.measures[transform]["sensitivity"][0][own.descriptors[:, place].argsort()] for own in report.clouds
            )
            means = np.array([[part.mean() for part in np.array_split(own, groups)] for own in ranked])
            if len(means := means[np.isfinite(means).all(1)]):
                curve = {"mean": means.mean(0), "interval": [measure_interval("sensitivity", own) for own in means.T]}
                key[shape] = banded(axes, range(groups), curve, **look(place))
        drawing.tidy(axes, linear="y")
        axes.set_xticks(range(groups), ["least", *[""] * (groups - 2), "most"])
        axes.set_xlabel(f"how much the region is like that shape\n{drawing.error_note([len(report.clouds)])}")
        axes.set(ylabel=f"sensitivity to {shortened(transform, 18)}", ylim=(0, None))
        return finished(axes, key)
