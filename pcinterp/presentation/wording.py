"""How numbers and names are written, wherever they are shown."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pcinterp.report.description import TransformDescription

Form = Callable[[float], str]


class Cell(NamedTuple):
    """A figure with its 95% interval across clouds, which is the only error mark that is ever shown."""

    text: str
    span: str = ""
    starred: bool = False  # a clear difference
    alarming: bool = False
    remark: str = ""  # only pages have room for it

    def __str__(self) -> str:
        return f"{self.text} ({self.span})" if self.span else self.text


def number(value: float) -> str:
    size = abs(value)
    if 0 < size < 5e-5:
        return f"{value:.0e}"
    return f"{value:.{1 if size >= 10 else 2 if size >= 1 else 4 if 0 < size < 0.01 else 3}f}"


def coefficient(value: float) -> str:
    return f"{value:z.2f}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 1e-12 < min(share, 1 - share) < 0.0005:
        return "<0.1%" if share < 0.5 else ">99.9%"
    if 1e-12 < min(share, 1 - share) <= 0.005:
        return f"{share:.1%}"
    return f"{share:z.0%}"


def percentage_points(gap: float) -> str:
    return f"{100 * gap:z.{1 if 1e-9 < abs(gap) < 0.01 else 0}f}"


def ranged(entry: Mapping[str, Any], form: Form = number, key: str = "mean") -> Cell:
    """Intervals are not symmetric, so they are written as ranges."""
    if entry[key] is None:
        return Cell("undefined")
    span = " to ".join(map(form, entry["interval"])) if entry["interval"] else ""
    return Cell(form(entry[key]), span, entry.get("clear", False))


def interval_note(clouds: int, seeds: bool = False) -> str:
    """What the ranges in a table, or the bars and bands in a figure, mean."""
    if clouds < 2:
        return "With one cloud there is no interval."
    return f"Ranges are 95% intervals across clouds{' and training seeds' * seeds}."


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def shortened(name: str, most: int = 40) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 3]}...{name[most // 3 + 3 - most :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{('es' if noun.endswith('s') else 's') * (count != 1)}"


def extent(counts: Iterable[int], noun: str) -> str:
    """As in "32 regions", or "4 to 6 regions"."""
    ordered = sorted(counts)
    return f"{ordered[0]:,} to " * (ordered[0] != ordered[-1]) + counted(ordered[-1], noun)


def listed(names: Iterable[str], word: str = "and", most: int = 99) -> str:
    items = list(names)
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def shown_unit(unit: str) -> tuple[float, str]:
    """The factor and the unit that people read a parameter in."""
    if unit.startswith("share"):
        return 100, unit.replace("share", "%", 1)
    return (180 / math.pi, "°") if unit == "rad" else (1, unit)


def quantity(value: float, unit: str) -> str:
    factor, unit = shown_unit(unit)
    size = round(value * factor, 6)
    return f"{size:z{'.0f' if abs(size) >= 10 else '.3g'}}{' ' * unit[:1].isalpha()}{unit}"


def axis_label(name: str, unit: str) -> str:
    return f"{name} ({shown_unit(unit)[1].replace('°', 'degrees')})" if unit else name


def pose_name(transform: TransformDescription, parameters: np.ndarray) -> str:
    """As in "x 45°, y -9°, z 27°"."""
    named = zip(transform["units"].items(), parameters.tolist(), strict=False)
    return ", ".join(f"{name} {quantity(value, unit)}" for (name, unit), value in named)
