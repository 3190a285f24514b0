"""The two-dimensional figures, which go into pages as SVG and are exported as PNG and PDF."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcinterp.geometry.deformation import DESCRIPTORS
from pcinterp.presentation.tables import CURVE_NAMES
from pcinterp.report.result import Result

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's palette
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=160)
    return content.getvalue()


def _panels(count: int, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    rows, columns = -(-count // 3), min(count, 3)
    figure = Figure(figsize=(10.5, height * rows))
    # Fixed margins: a layout engine would draw every figure twice.
    margins = {"left": 0.07, "right": 0.98, "top": 1 - 0.3 / (height * rows), "bottom": 0.55 / (height * rows)}
    grid = figure.add_gridspec(rows, max(columns, 2), wspace=0.28, hspace=0.45, **margins)
    return figure, [figure.add_subplot(grid[divmod(i, 3)]) for i in range(count)]


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray, title: str) -> None:
    usable = np.isfinite(x) & np.isfinite(y)
    x, y = x[usable], y[usable]
    axes.plot(x, y, "o", color=COLOURS[0], alpha=0.6 if len(x) < 200 else 0.3, markersize=3.5, markeredgewidth=0)
    if len(x) > 2 and x.std() > 1e-9 and y.std() > 1e-9:
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color=COLOURS[1])
        title += f"  (r = {np.corrcoef(x, y)[0, 1]:.2f} over all regions)"
    axes.set_title(title, fontsize=10)
    axes.locator_params(nbins=5)


def _by_region(report: Result, transform: str, measure: str) -> list[np.ndarray]:
    return [cloud.measures[transform][measure][0] for cloud in report.clouds]


def against_attribution(report: Result) -> Figure:
    figure, panels = _panels(len(report.transforms))
    for axes, transform in zip(panels, report.transforms, strict=True):
        shares = [strength / (strength.sum() or np.nan) for strength in _by_region(report, transform, "strength")]
        _scatter(axes, np.concatenate(shares), np.concatenate(_by_region(report, transform, "sensitivity")), transform)
        axes.set(xlabel="share of the cloud's attribution", ylabel="sensitivity")
    return figure


def against_shape(report: Result, transform: str) -> Figure:
    figure, panels = _panels(3)
    descriptors = np.concatenate([cloud.descriptors for cloud in report.clouds]).T
    for axes, name, values, kind in zip(panels, DESCRIPTORS, descriptors, ("edges", "surfaces", "masses"), strict=True):
        _scatter(axes, values, np.concatenate(_by_region(report, transform, "sensitivity")), kind)
        axes.set(xlabel=f"the region's {name}", ylabel=f"{transform} sensitivity")
    return figure


def interaction_curves(panels: dict[str, dict[str, Any]]) -> Figure:
    """One panel a key, each with the named curves of a summary. Hollow points cannot be told from zero."""
    figure, grid = _panels(len(panels), 3.8)
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    looks = dict(zip(names, zip(cycle(COLOURS), cycle("osD^v<")), strict=False))
    for axes, (title, curves) in zip(grid, panels.items(), strict=True):
        lines = []
        for name, curve in curves.items():
            orders, mean, error, resolved = (np.array(curve[key]) for key in ("orders", "mean", "stderr", "resolved"))
            colour, marker = looks[name]
            lines += axes.plot(orders, mean, marker=marker, markevery=resolved.tolist(), color=colour, markersize=5)
            axes.plot(orders[~resolved], mean[~resolved], marker, color=colour, markerfacecolor="white", markersize=5)
            axes.fill_between(
                orders, np.maximum(mean - 1.96 * error, 0), mean + 1.96 * error, color=colour, alpha=0.15, lw=0
            )
        axes.set_yscale("symlog", linthresh=0.01)  # the end orders are a hundred times the middle ones
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="order m", ylabel="mean |interaction|", ylim=(0, axes.get_ylim()[1] * 1.8 ** len(curves)))
        axes.set_title(title, fontsize=10)
        axes.legend(lines, list(curves), fontsize=8, loc="upper center")
    return figure


def report_curves(report: Result) -> Figure | None:
    curves = [(key, curve) for key, curve in report.summary()["interaction"].items() if curve["clouds"]]
    panels: dict[str, dict[str, Any]] = {}
    for key, curve in curves:
        panels.setdefault("a region with its neighbours" if "region" in key else "all pairs", {})[CURVE_NAMES[key]] = (
            curve
        )
    return interaction_curves(panels) if panels else None


def grouped_bars(entries: dict[str, dict[str, Any]], label: str) -> Figure:
    """A bar for each result and transform, with its 95% sampling interval."""
    figure = Figure(figsize=(10.5, 3.2), layout="constrained")
    axes, width, bars = figure.add_subplot(), 0.8 / len(entries), []
    for place, (colour, by_transform) in enumerate(zip(cycle(COLOURS), entries.values())):
        mean, error = (np.array([entry[key] for entry in by_transform.values()], float) for key in ("mean", "stderr"))
        positions = np.arange(len(mean)) + (place + 0.5) * width - 0.4
        hatch = "//" if place >= len(COLOURS) else None
        bars.append(axes.bar(positions, mean, 0.92 * width, yerr=1.96 * error, color=colour, capsize=2, hatch=hatch))
    axes.set_xticks(range(len(by_transform)), list(by_transform))
    axes.set_ylabel(label)
    axes.legend(bars, list(entries), loc="upper left", bbox_to_anchor=(1, 1))
    return figure
