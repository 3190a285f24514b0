"""The figures of a result as the flat keys that loggers take. The part of a key before the slash is its section."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem

from pcinterp.report.records import CURVES, MEASURES
from pcinterp.report.result import Result

SECTIONS = tuple(f"{name}/" for name in (*MEASURES, "pose_accuracy", "interaction", "interval", "sampling_error"))

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Figure:
    """Where it is in ``summary()``, and what has to be measured for it."""

    place: Place
    transform: str | None = None
    interacts: bool = False


def interval_keys(key: str) -> list[str]:
    """The two ends of a figure's 95% interval across clouds.

    Example:
        >>> interval_keys("sensitivity/scale")
        ['interval/sensitivity_scale_low', 'interval/sensitivity_scale_high']
    """
    return [f"interval/{key.replace('/', '_')}_{end}" for end in ("low", "high")]


def figures(transforms: Iterable[str], interactions: bool) -> dict[str, Figure]:
    """All that an analysis with these settings can give, by key."""
    found: dict[str, Figure] = {}

    def add(key: str, figure: Figure, interval: Place) -> None:
        found[key] = figure
        found.update({name: replace(figure, place=(*interval, end)) for end, name in enumerate(interval_keys(key))})

    add("pose_accuracy/clean", Figure(("accuracy",)), ("accuracy_interval",))
    for name in (transforms := list(transforms)):
        for measure in MEASURES:
            add(f"{measure}/{name}", Figure((measure, name, "mean"), name), (measure, name, "interval"))
            found[f"sampling_error/{measure}_{name}"] = Figure((measure, name, "stderr"), name)
        for kind in ("mean", "worst"):
            entry = ("pose_accuracy", name)
            add(f"pose_accuracy/{name}_{kind}", Figure((*entry, kind), name), (*entry, f"{kind}_interval"))
    for curve in CURVES if interactions else ():
        needs = None if curve == "original" else "rotation"
        for end, order in (("lowest", 0), ("highest", -1)) if needs in (None, *transforms) else ():
            figure = Figure(("interaction", curve, "mean", order), needs, interacts=True)
            add(f"interaction/{curve}_{end}_order", figure, ("interaction", curve, "interval", order))
    return found


def scalars(report: Result) -> dict[str, float]:
    """The values of the figures. Those that are undefined are left out."""
    summary, values = report.summary(), {}
    for key, figure in figures(report.transforms, report.settings["interactions"]).items():
        with suppress(TypeError, IndexError):  # None for the figure or its interval, or a curve with no orders
            values[key] = float(reduce(getitem, figure.place, summary))  # type: ignore[arg-type]
    return values
