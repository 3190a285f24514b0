"""Fills the templates of the self-contained pages."""

import io
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from pcinterp.presentation.about import MEANINGS
from pcinterp.presentation.figures.drawing import COLOURS, INK, PAPER, RULE, settle
from pcinterp.presentation.table import Table


@dataclass(frozen=True)
class Chart:
    figure: Figure
    caption: str
    file: str = ""  # the stem of its PNG and PDF, if it has them


@dataclass(frozen=True)
class Section:
    """A reader's question, its answer from the numbers, what the measure means, and the evidence."""

    question: str
    answer: str
    meaning: str = ""
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


def _svg(figure: Figure) -> Markup:
    """It takes its ink, paper and font from the page, and so follows a dark scheme. matplotlib escapes its text."""
    settle(figure)
    figure.savefig(
        content := io.StringIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    text = content.getvalue()
    text = re.sub(r'<g id="\w+_\d+"', "<g", text[text.index("<svg") :])  # ids would repeat from figure to figure
    for colour, variable in ((INK, "ink"), (PAPER, "paper"), (RULE, "rule"), (COLOURS[0].lower(), "series")):
        text = re.sub(f"(fill|stroke): {colour}", rf"\1: var(--{variable})", text)
    return Markup(re.sub(r"font-family: [^;\"]+", "", text))


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> Environment:
    loader = PackageLoader("pcinterp.presentation")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"svg": _svg, "with_code": _with_code, "table": lambda table: Markup(table._repr_html_())}
    environment.globals["meanings"] = MEANINGS
    return environment


def page(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(**content)
