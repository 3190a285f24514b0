"""What all figures share: their size and type, their colours, and how intervals and keys are drawn."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcinterp.errors import InputError, require_choice
from pcinterp.presentation.differences import by_sensitivity
from pcinterp.presentation.lineup import Lineup, runs_of
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.wording import extent, shortened
from pcinterp.report.records import CloudResult
from pcinterp.report.result import Result

Subject = Result | Lineup

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8c6d31")  # after Okabe and Ito
INK, GREY, RULE, PAPER = "#1b1f24", "#7a828c", "#e3e6ea", "#ffffff"
_MARKERS = "osD^vP"
_WIDTH = 3.3  # inches: one column of a two-column paper
_KEY_LETTERS = 54  # that fit across it
_STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "text.parse_math": False,  # a name with dollar signs stays text
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "pcinterp",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


@contextmanager
def style(ours: bool = True) -> Iterator[None]:
    """On a user's axes, their own style stays."""
    with (
        matplotlib.style.context(["default", _STYLE] if ours else {"text.parse_math": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class PaperFigure(Figure):
    """It shows itself in a notebook without pyplot, and keeps its style when it is saved."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(content := io.BytesIO(), format="png", dpi=260)
        return content.getvalue(), {"width": round(130 * self.get_figwidth())}


def settle(figure: Figure) -> None:
    """Lay it out once and for all. Otherwise matplotlib draws it twice each time that it is saved."""
    with style():
        if engine := figure.get_layout_engine():
            FigureCanvasAgg(figure)
            engine.execute(figure)
            figure.set_layout_engine(None)


@contextmanager
def panel(ax: Axes | None, height: float = 2.3) -> Iterator[Axes]:
    with style(ours=ax is None):
        yield ax or PaperFigure((_WIDTH, height), layout="constrained").add_subplot()


def finished(axes: Axes, key: Mapping[str, Artist] | Sequence[tuple[str, Artist]] = ()) -> Figure:
    """The figure, with its key. In one of ours the key goes on top, where it covers nothing."""
    figure: Any = axes.figure.figure
    entries = [(shortened(name, 48), mark) for name, mark in (key.items() if isinstance(key, Mapping) else key) if name]
    if entries:
        names, marks = zip(*entries, strict=True)
        if isinstance(figure, PaperFigure):
            columns = max(1, min(len(names), _KEY_LETTERS // (max(map(len, names)) + 5)))
            figure.set_figheight(figure.get_figheight() + 0.16 * -(-len(names) // columns) + 0.05)
            spacing = {
                "columnspacing": 1,
                "handlelength": 1.6,
                "handletextpad": 0.4,
                "borderpad": 0,
                "labelspacing": 0.35,
            }
            figure.legend(marks, names, loc="outside upper center", ncols=columns, **spacing)
        else:
            axes.legend(marks, names, frameon=False)
    return figure


def look(place: int) -> dict[str, Any]:
    """Each series has a marker of its own too, for print in grey."""
    return {"color": COLOURS[place % len(COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


def mark(**looks: Any) -> Line2D:
    """For a key."""
    return Line2D([], [], **looks)


def spans_of(intervals: Sequence[Sequence[float] | None]) -> np.ndarray:
    """(2, k) the lower and upper ends; NaN, which is not drawn, where there is no interval."""
    return np.array([span or (np.nan, np.nan) for span in intervals], float).reshape(-1, 2).T


def banded(axes: Axes, x: Any, curve: Mapping[str, Any], **looks: Any) -> Line2D:
    """A curve's ``mean``, in the band of its ``interval``."""
    axes.fill_between(x, *spans_of(curve["interval"]), color=looks["color"], alpha=0.16, linewidth=0)
    return axes.plot(x, curve["mean"], **looks)[0]


def tidy(axes: Axes, percent: str = "", grid: Any = "y", linear: Sequence[str] = "xy") -> None:
    """Few ticks on the ``linear`` axes, and a scale from 0 to 100% on the ``percent`` one."""
    for name in linear:
        getattr(axes, f"{name}axis").set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if percent:
        getattr(axes, f"{percent}axis").set_major_formatter(PercentFormatter(1, 0))
        getattr(axes, f"set_{percent}lim")(-0.04, 1.04)
    axes.grid(axis=grid, linewidth=0.6)


def error_note(counts: Sequence[int]) -> str:
    """The second line of an axis label, so that a figure can be read without its caption."""
    return "one cloud, so no interval" if max(counts) < 2 else f"mean, 95% interval; {extent(counts, 'cloud')}"


def counts_of(everyone: Sequence[Runs]) -> list[int]:
    return [len(runs.clouds) for runs in everyone]


def chosen_transform(subject: Subject, transform: str | None) -> str:
    """By default, the one to which the first network is most sensitive."""
    if not subject.transforms:
        raise InputError("no transform was measured")
    if transform is None:
        return (by_sensitivity(runs_of(subject)[0], subject.transforms) or subject.transforms)[0]
    require_choice("`transform`", transform, subject.transforms)
    return transform


def chosen_cloud(report: Result, cloud: int | str) -> CloudResult:
    if isinstance(cloud, str):
        found = [own for own in report.clouds if own.name == cloud]
    else:
        found = [report.clouds[cloud]] if -len(report.clouds) <= cloud < len(report.clouds) else []
    if not found:
        raise InputError(f"`cloud`: there is no cloud {cloud!r} among these {len(report.clouds)}")
    return found[0]
