"""Tables of results, as text, Markdown and LaTeX."""

import math
import re
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

from pcinterp.presentation.published import published
from pcinterp.report.records import MEASURES
from pcinterp.report.result import Result

TITLES = {
    "sensitivity": "Sensitivity",
    "correlation": "Correlation of sensitivity and attribution",
    "non_smoothness": "Non-smoothness",
}
CURVE_NAMES = {
    "original": "original pose",
    "adversarial": "worst rotation, true class",
    "adversarial_predicted": "worst rotation, predicted class",
    "most_sensitive_region": "most sensitive region",
    "least_sensitive_region": "least sensitive region",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def _format(self, style: str, escape: Any) -> str:
        header, *rows = ([escape(printable(cell)) for cell in line] for line in [self.header, *self.rows])
        return tabulate(rows, header, style, disable_numparse=True)

    def text(self) -> str:
        return f"{self.title}\n{self._format('simple', str)}\n{printable(self.note)}".rstrip()

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~!])", r"\\\1", text)

        return f"### {escape(self.title)}\n\n{self._format('github', escape)}\n\n{escape(self.note)}\n"

    def latex(self) -> str:
        def escape(text: str) -> str:
            return text.translate(str.maketrans(_LATEX))

        caption = escape(printable(f"{self.title}. {self.note}"))
        return f"\\begin{{table}}\n\\caption{{{caption}}}\n{self._format('latex_raw', escape)}\n\\end{{table}}\n"


def number(value: float | None, error: float | None = None) -> str:
    if value is None or math.isnan(value):
        return "undefined"
    form = ".1e" if 0 < max(abs(value), error or 0) < 5e-4 else ".4f"
    return f"{value:{form}}" if error is None or math.isnan(error) else f"{value:{form}} ± {error:{form}}"


def _measure_table(report: Result, measure: str, entries: dict[str, Any]) -> Table:
    header = ["transform", "mean ± sampling error", "spread"]
    rows = [[name, number(entry["mean"], entry["stderr"]), number(entry["std"])] for name, entry in entries.items()]
    notes = {f"Undefined for {', '.join(e['undefined'])}: {e['reason']}." for e in entries.values() if "reason" in e}
    if measure == "non_smoothness":
        header.append("median")
        for row, entry in zip(rows, entries.values(), strict=True):
            row.append(number(entry.get("median")))
        if unstable := sorted({name for entry in entries.values() for name in entry.get("unstable_clouds", ())}):
            notes.add(f"v(N) - v(∅) is near zero for {', '.join(unstable)}, so prefer the median.")
    if paper := published(report, measure):
        header.append(f"paper ({paper[0]})")
        for row in rows:
            row.append(f"{paper[1][row[0]]:g}" if row[0] in paper[1] else "")
    return Table(TITLES[measure], header, rows, " ".join(sorted(notes)))


def band_name(band: list[int]) -> str:
    return str(band[0]) if band[0] == band[1] else f"{band[0]}-{band[1]}"


def curve_table(curves: dict[str, dict[str, Any]], title: str = "Interaction strength by order") -> list[Table]:
    """One table, or none if no curve was measured."""
    curves = {name: curve for name, curve in curves.items() if curve["clouds"]}
    cells = {
        name: {
            tuple(band): number(mean, error) if resolved else f"({number(mean)})"
            for band, mean, error, resolved in zip(c["bands"], c["mean"], c["stderr"], c["resolved"], strict=True)
        }
        for name, c in curves.items()
    }
    bands = sorted({band for column in cells.values() for band in column})
    rows = [[band_name(list(band)), *(column.get(band, "") for column in cells.values())] for band in bands]
    return [Table(title, ["order", *cells], rows, "A value in brackets cannot be told from zero.")] * bool(curves)


def report_tables(report: Result) -> list[Table]:
    summary = report.summary()
    tables = [_measure_table(report, measure, summary[measure]) for measure in MEASURES if report.transforms]
    return tables + curve_table({CURVE_NAMES[name]: curve for name, curve in summary["interaction"].items()})
