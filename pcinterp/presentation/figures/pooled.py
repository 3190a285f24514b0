"""Figures with a row for each transform, and a mark for each network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcinterp.errors import InputError, require_choice
from pcinterp.presentation.about import accuracy_word
from pcinterp.presentation.figures import drawing
from pcinterp.presentation.figures.drawing import GREY, INK, PAPER, Subject, finished, look, mark, panel
from pcinterp.presentation.lineup import Lineup, runs_of
from pcinterp.presentation.published import yardsticks
from pcinterp.presentation.runs import ACCURACIES
from pcinterp.presentation.wording import shortened
from pcinterp.report.intervals import Interval
from pcinterp.report.records import MEASURES

_FAINT: dict[str, Any] = {"marker": "o", "markersize": 2.4, "markeredgewidth": 0, "alpha": 0.35, "linestyle": ""}


def _label(measure: str, labelled: bool) -> str:
    require_choice("`measure`", measure, (*MEASURES, *ACCURACIES[1:]))
    if measure in MEASURES:
        return measure.replace("_", "-")
    return f"{accuracy_word(labelled)} {'over poses' if measure == 'mean_accuracy' else 'at worst pose'}"


def _height(transforms: Sequence[str], lanes: int) -> float:
    return 0.62 + max(len(transforms), 2) * max(0.25, 0.1 + 0.1 * lanes)


def _rows(axes: Axes, transforms: Sequence[str], measure: str) -> None:
    axes.set_yticks(range(len(transforms)), [shortened(name, 18) for name in transforms])
    axes.set_ylim(len(transforms) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    for row in range(1, len(transforms), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.07, linewidth=0)
    drawing.tidy(axes, "x" * (measure in ACCURACIES), grid="x", linear="x")


def _under(axes: Axes, transforms: Sequence[str], *lines: str) -> None:
    """Long names narrow the axes, so that a centred label would stick out of the figure."""
    axes.set_xlabel("\n".join(lines), loc="right" if max(map(len, transforms)) > 12 else "center")


def _lane(
    axes: Axes,
    lane: tuple[int, int],
    means: Sequence[Any],
    spans: Sequence[Interval],
    clouds: np.ndarray,
    looks: dict[str, Any],
) -> np.ndarray:
    """One network's marks in every row; ``clouds`` is (rows, clouds). Gives their heights."""
    place, lanes = lane
    y = np.arange(len(means)) + (place - (lanes - 1) / 2) * 0.8 / lanes
    scatter = np.random.RandomState(0).uniform(-1, 1, clouds.shape[1]) * min(0.22, 0.25 / lanes)
    axes.plot(clouds.ravel(), (y[:, None] + scatter).ravel(), color=looks["color"], **_FAINT)
    axes.hlines(y, *drawing.spans_of(spans), color=looks["color"], linewidth=1.6)
    axes.plot(np.array(means, float), y, linestyle="", markersize=5, markeredgecolor=INK, markeredgewidth=0.5, **looks)
    return y


def _tame_outliers(axes: Axes, values: np.ndarray) -> str:
    """A few clouds can have a hundred times the usual figure. Gives a remark for the axis's label."""
    values = np.abs(values[np.isfinite(values)])
    if not values.size or values.max() <= 8 * (usual := np.quantile(values, 0.9)) or usual < 1e-4:
        return ""
    knee = 10 ** np.round(np.log10(usual))
    axes.set_xscale("symlog", linthresh=knee)
    axes.xaxis.set_major_formatter("{x:g}")
    return f", log scale past {knee:g}"


def by_transform(subject: Subject, measure: str = "sensitivity", *, ax: Axes | None = None) -> Figure:
    """A measure under each transform: each cloud as a faint dot, and the mean with its 95% interval across clouds.

    Args:
        subject: a report or a comparison.
        measure: ``sensitivity``, ``correlation``, ``non_smoothness``, ``mean_accuracy`` (over a transform's poses)
            or ``worst_accuracy`` (at each cloud's worst pose).
        ax: axes to draw on, in place of a new figure.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["scale"])
        >>> pcinterp.plot.by_transform(report, "sensitivity").savefig("sensitivity.pdf")
    """
    everyone, transforms = runs_of(subject), subject.transforms
    label, first = _label(measure, subject.labelled), drawing.chosen_transform(subject, None)
    with panel(ax, _height(transforms, len(everyone))) as axes:
        _rows(axes, transforms, measure)
        clouds = [np.array([runs.by_cloud(measure, name) for name in transforms]) for runs in everyone]
        for place, runs in enumerate(everyone):
            means, spans = ([runs.pooled(measure, name)[key] for name in transforms] for key in ("mean", "interval"))
            _lane(axes, (place, len(everyone)), means, spans, clouds[place], look(place))
            if measure in ACCURACIES and runs.labelled:
                clean = runs.pooled("clean_accuracy", first)["mean"]
                axes.axvline(clean, color=look(place)["color"], linestyle=":", linewidth=1, zorder=1)
        key = [(runs.name, mark(**look(place))) for place, runs in enumerate(everyone)]
        key += [("one cloud", mark(color=GREY, **_FAINT | {"alpha": 0.8}))]
        if measure in ACCURACIES and subject.labelled:
            key += [("no transform", mark(color=GREY, linestyle=":"))]
        if len(everyone) == 1 and (papers := yardsticks(everyone[0].first, measure)):
            points = [(mean, transforms.index(name) + 0.33) for name, paper in papers.items() for mean in paper.usual]
            ticks = axes.plot(*np.array(points).T, "|", color=INK, markersize=4, markeredgewidth=0.7)
            key += [("the paper's networks", ticks[0])]
        label += _tame_outliers(axes, np.concatenate(clouds, 1)) if measure == "non_smoothness" else ""
        if measure in ("sensitivity", "non_smoothness"):
            axes.set_xlim(left=0)
        _under(axes, transforms, label, drawing.error_note(drawing.counts_of(everyone)))
        return finished(axes, key)


def differences(comparison: Lineup, measure: str = "sensitivity", *, ax: Axes | None = None) -> Figure:
    """Each network's figure minus the first one's, cloud by cloud. A hollow mean is one that is not clear of zero.

    ``measure`` and ``ax`` are as in :func:`by_transform`.

    Example:
        >>> import pcinterp, torch
        >>> clouds, networks = torch.randn(3, 64, 3), {"max": lambda x: x.amax(1), "spread": lambda x: x.std(1)}
        >>> reports = {k: pcinterp.analyze(f, clouds, regions=4, transforms=["scale"]) for k, f in networks.items()}
        >>> pcinterp.plot.differences(pcinterp.compare(reports)).savefig("differences.pdf")
    """
    pairs = {name: pair for name, pair in getattr(comparison, "pairs", {}).items() if pair}
    if not pairs:
        raise InputError("differences need a comparison of results that share clouds")
    label, transforms, key = _label(measure, comparison.labelled), comparison.transforms, []
    with panel(ax, _height(transforms, len(pairs))) as axes:
        _rows(axes, transforms, "")
        axes.axvline(0, color=INK, linewidth=0.7, zorder=1)
        for lane, (name, (base, other)) in enumerate(pairs.items()):
            looks = look(1 + list(comparison.pairs).index(name))
            entries = [comparison.difference(name, measure, transform) for transform in transforms]
            means, spans, clear = ([entry[part] for entry in entries] for part in ("difference", "interval", "clear"))
            gaps = np.array([other.by_cloud(measure, own) - base.by_cloud(measure, own) for own in transforms])
            y, unclear = _lane(axes, (lane, len(pairs)), means, spans, gaps, looks), ~np.array(clear)
            axes.plot(np.array(means, float)[unclear], y[unclear], ls="", ms=5, markerfacecolor=PAPER, **looks)
            key.append((name, mark(**looks)))
        if measure in ACCURACIES:
            axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:z.3g}")
            label += " (points)"
        note = drawing.error_note([len(base.clouds) for base, _ in pairs.values()])
        _under(axes, transforms, label, f"minus that of {shortened(comparison.base.name, 24)}", note)
        return finished(axes, key)


def robustness(subject: Subject, transform: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Accuracy against sensitivity under one transform. A robust network is at the top left.

    Each cloud is a faint dot, and with two networks thin lines join the same cloud. The large marks are the
    means, with their 95% intervals across clouds. ``transform`` is by default the most sensitive one.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["scale"])
        >>> pcinterp.plot.robustness(report, "scale").savefig("robustness.pdf")
    """
    everyone, transform = runs_of(subject), drawing.chosen_transform(subject, transform)
    measures = "sensitivity", "mean_accuracy"
    with panel(ax, 2.7) as axes:
        if len(everyone) == 2 and (pair := subject.pairs[everyone[1].name]):  # type: ignore[union-attr]
            ends = ([runs.by_cloud(measure, transform) for runs in pair] for measure in measures)
            axes.plot(*map(np.array, ends), color=GREY, linewidth=0.4, alpha=0.35)
        for place, runs in enumerate(everyone):
            looks, (across, up) = look(place), (runs.pooled(measure, transform) for measure in measures)
            axes.plot(*(runs.by_cloud(measure, transform) for measure in measures), **_FAINT | looks)
            x, y = np.array([across["mean"], up["mean"]], float)
            (left, bottom), (right, top) = drawing.spans_of([across["interval"], up["interval"]])
            axes.plot([left, right, np.nan, x, x], [y, y, np.nan, bottom, top], color=looks["color"], lw=1.6, zorder=3)
            axes.plot(x, y, markersize=7, markeredgecolor=INK, markeredgewidth=0.6, zorder=4, **looks)
        drawing.tidy(axes, "y", grid="both")
        axes.set_xlim(left=0)
        axes.set_xlabel(f"sensitivity to {shortened(transform, 24)}\n{drawing.error_note(drawing.counts_of(everyone))}")
        axes.set_ylabel(_label("mean_accuracy", subject.labelled))
        return finished(axes, [(runs.name, mark(**look(place))) for place, runs in enumerate(everyone)])
