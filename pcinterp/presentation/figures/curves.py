"""Pooled curves: accuracy by strength, deletion and insertion, and interactions by order."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcinterp.errors import InputError, require_choice
from pcinterp.presentation.about import accuracy_word
from pcinterp.presentation.figures import drawing
from pcinterp.presentation.figures.drawing import GREY, PAPER, Subject, banded, finished, look, mark, panel
from pcinterp.presentation.lineup import runs_of
from pcinterp.presentation.tables import curve_name
from pcinterp.presentation.wording import axis_label, shortened, shown_unit
from pcinterp.report.records import CURVES

_LINEAR_BELOW = 0.01


def accuracy_by_strength(subject: Subject, transform: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Accuracy against the angle, shift or strength of a transform, in its 95% interval across clouds.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["jitter"])
        >>> pcinterp.plot.accuracy_by_strength(report, "jitter").savefig("jitter.pdf")
    """
    everyone, transform = runs_of(subject), drawing.chosen_transform(subject, transform)
    what, unit = everyone[0].first.description["transforms"][transform]["strength"]
    with panel(ax, 2.0) as axes:
        key = []
        for place, runs in enumerate(everyone):
            curve = runs.accuracy_by_strength(transform)
            key.append(
                (runs.name, banded(axes, np.array(curve["strength"]) * shown_unit(unit)[0], curve, **look(place)))
            )
        drawing.tidy(axes, "y")
        note = drawing.error_note(drawing.counts_of(everyone))
        axes.set_xlabel(f"{shortened(transform, 18)}: {shortened(axis_label(what, unit), 34)}\n{note}")
        axes.set_ylabel(accuracy_word(subject.labelled))
        return finished(axes, key)


def faithfulness(subject: Subject, curve: str = "deletion", *, ax: Axes | None = None) -> Figure:
    """The score for the class as regions go (``deletion``) or come (``insertion``), highest attribution first.

    The dashed line is a random order. Faithful attributions lie below it for deletion, and above it for insertion.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=[])
        >>> pcinterp.plot.faithfulness(report, "insertion").savefig("insertion.pdf")
    """
    require_choice("`curve`", curve, ("deletion", "insertion"))
    everyone = runs_of(subject)
    pooled = [(runs.faithfulness(curve), runs.faithfulness(f"random_{curve}")) for runs in everyone]
    if not any(ordered for ordered, _ in pooled):
        raise InputError("results of format 1 have no deletion and insertion curves; analyse again")
    with panel(ax, 2.0) as axes:
        key = []
        for place, (runs, (ordered, random)) in enumerate(zip(everyone, pooled, strict=True)):
            if ordered and random:
                looks = look(place) | {"markevery": max(1, len(ordered["share"]) // 8), "markersize": 3}
                axes.plot(random["share"], random["mean"], color=looks["color"], linestyle="--", linewidth=0.9)
                key.append((runs.name or "by attribution", banded(axes, ordered["share"], ordered, **looks)))
        drawing.tidy(axes)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        done = "deleted" if curve == "deletion" else "inserted"
        axes.set(xlabel=f"regions {done}\n{drawing.error_note(drawing.counts_of(everyone))}", ylabel="score (log-odds)")
        return finished(
            axes,
            [
                *key,
                (
                    "random order",
                    mark(color=GREY if len(key) > 1 else key[0][1].get_color(), linestyle="--", linewidth=0.9),
                ),
            ],
        )


def interactions(subject: Subject, curves: str | Sequence[str] = "original", *, ax: Axes | None = None) -> Figure:
    """The strength of interactions by order, in its 95% interval across clouds. Hollow marks cannot be told from zero.

    Args:
        subject: a report or a comparison.
        curves: one or more of ``original``, ``adversarial``, ``adversarial_predicted``, ``most_sensitive_region``
            and ``least_sensitive_region``.
        ax: axes to draw on, in place of a new figure.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=6, transforms=[])
        >>> pcinterp.plot.interactions(report).savefig("interactions.pdf")
    """
    names, series = [curves] if isinstance(curves, str) else list(curves), []
    for name in names:
        require_choice("`curves`", name, CURVES)
    for runs in runs_of(subject):
        for name in names:
            parts = [runs.name] * bool(runs.name) + [curve_name(name, runs.labelled)] * (
                len(names) > 1 or not runs.name
            )
            series.append((", ".join(parts), runs.interactions(name)))
    if not (measured := [(place, name, curve) for place, (name, curve) in enumerate(series) if curve]):
        raise InputError("these interactions were not measured")
    with panel(ax) as axes:
        for place, _, curve in measured:
            orders, mean, resolved = (np.array(curve[part]) for part in ("orders", "mean", "resolved"))
            banded(axes, orders, curve, **look(place), markersize=3.5)
            axes.plot(orders[~resolved], mean[~resolved], ls="", ms=3.5, markerfacecolor=PAPER, **look(place))
        axes.set_yscale("symlog", linthresh=_LINEAR_BELOW, linscale=0.5)  # the ends are a hundred times the middle
        axes.yaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_ylim(0, max(axes.get_ylim()[1], _LINEAR_BELOW))
        drawing.tidy(axes, linear="")
        note = drawing.error_note([curve["clouds"] for _, _, curve in measured])
        axes.set(xlabel=f"order (other regions present)\n{note}", ylabel="interaction strength")
        return finished(axes, [(name, mark(**look(place))) for place, name, _ in measured])
