"""Several results side by side, as the paper's tables and figures."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from pcinterp.errors import InputError
from pcinterp.files import atomic, write_text
from pcinterp.presentation import figures
from pcinterp.presentation.html import page
from pcinterp.presentation.published import published
from pcinterp.presentation.tables import CURVE_NAMES, TITLES, Table, curve_table, number, printable
from pcinterp.report.pairing import by_content, least_difference, mismatches
from pcinterp.report.records import MEASURES
from pcinterp.report.result import Result
from pcinterp.report.sheets import Row, to_csv
from pcinterp.report.summary import figures_by_cloud, paired_difference


def _paired(base: Result, other: Result, measure: str, transform: str) -> Row:
    """The mean difference on the clouds that both hold."""
    theirs = by_content(other)
    pairs = [(cloud, theirs[key]) for key, cloud in by_content(base).items() if key in theirs]
    if not pairs:
        return paired_difference(np.zeros((0, 1))) | {"margin": None}
    first, second = (figures_by_cloud(clouds, measure, transform) for clouds in zip(*pairs, strict=True))
    row = paired_difference(second - first, least_difference(base, other) * abs(np.nan_to_num(first[:, 0]).mean()))
    return row | {"margin": row["interval"] and row["interval"][1] - row["difference"]}


def _clear(row: Row) -> bool:
    return row["clear"]


class Comparison:
    """Differences are taken from the first result."""

    def __init__(self, reports: dict[str, Result]) -> None:
        (self.base, first), *others = reports.items()
        self.reports, self.summaries = reports, {name: report.summary() for name, report in reports.items()}
        self.transforms = [name for name in first.transforms if all(name in r.transforms for r in reports.values())]
        for name, report in others:
            if mismatch := next(mismatches(first, report), None):
                raise InputError(f"{self.base} and {name} cannot be ranked, as {mismatch}")
        if not self.transforms:
            raise InputError("these results have no transform in common")
        self.differences: list[Row] = [
            {"result": name, "against": self.base, "measure": measure, "transform": transform}
            | _paired(first, report, measure, transform)
            for measure in MEASURES
            for name, report in others
            for transform in self.transforms
        ]

    def _entries(self, measure: str) -> dict[str, dict[str, Any]]:
        return {name: {t: summary[measure][t] for t in self.transforms} for name, summary in self.summaries.items()}

    def _curves(self, key: str) -> dict[str, Any]:
        return {
            name: curve for name, summary in self.summaries.items() if (curve := summary["interaction"][key])["clouds"]
        }

    def _measure_tables(self, measure: str) -> Iterator[Table]:
        rows = []
        for name, entries in self._entries(measure).items():
            rows.append([name, *(number(entry["mean"], entry["stderr"]) for entry in entries.values())])
            if paper := published(self.reports[name], measure):
                rows.append([f"paper ({paper[0]})", *(f"{paper[1][t]:g}" if t in paper[1] else "" for t in entries)])
        yield Table(TITLES[measure], ["result", *self.transforms], rows)
        rows = []
        for name in list(self.reports)[1:]:
            own = [row for row in self.differences if row["result"] == name and row["measure"] == measure]
            cells = [
                number(row["difference"], row["margin"]) + "*" * _clear(row) if row["clouds"] else "" for row in own
            ]
            rows.append([name, str(max(row["clouds"] for row in own)), *cells])
        note = "On shared clouds. Here ± is the 95% margin across clouds, and * marks a clear difference."
        if rows:
            yield Table(
                f"{TITLES[measure]}, less that of {self.base}", ["result", "clouds", *self.transforms], rows, note
            )

    def tables(self) -> list[Table]:
        return [table for measure in MEASURES for table in self._measure_tables(measure)] + curve_table(
            self._curves("original")
        )

    def findings(self) -> list[str]:
        sentences = []
        for name in list(self.reports)[1:]:
            own = [row for row in self.differences if row["result"] == name and row["measure"] == "sensitivity"]
            if not any(row["clouds"] for row in own):
                sentences.append(
                    f"{name} shares no cloud with {self.base}, so their means may differ by the clouds alone."
                )
                continue
            for word, sign in (("less", -1), ("more", 1)):
                if clear := [row["transform"] for row in own if _clear(row) and sign * row["difference"] > 0]:
                    sentences.append(f"{name} is {word} sensitive than {self.base} to {', '.join(clear)}.")
            if unclear := [row["transform"] for row in own if not _clear(row)]:
                sentences.append(f"These clouds do not tell {name} from {self.base} under {', '.join(unclear)}.")
        return [printable(sentence) for sentence in sentences]

    def _sheet(self) -> list[Row]:
        return [
            {"result": name, "measure": measure, "transform": transform}
            | {key: entry[key] for key in ("mean", "std", "stderr", "clouds")}
            for measure in MEASURES
            for name, entries in self._entries(measure).items()
            for transform, entry in entries.items()
        ]

    def save(self, folder: Path, sources: dict[str, Path]) -> Path:
        """Write the page, tables and figures, and return the page's path."""
        tables = self.tables()
        write_text(folder / "tables.md", "\n".join(table.markdown() for table in tables))
        write_text(folder / "tables.tex", "\n".join(table.latex() for table in tables))
        write_text(folder / "tables.csv", to_csv(self._sheet()))
        if self.differences:
            write_text(folder / "differences.csv", to_csv(self.differences))
        with figures.style():
            charts = {
                measure: figures.grouped_bars(self._entries(measure), measure.replace("_", "-")) for measure in MEASURES
            }
            keys = ("original", "adversarial_predicted", "most_sensitive_region")
            if panels := {CURVE_NAMES[key]: curves for key in keys if (curves := self._curves(key))}:
                charts["interactions"] = figures.interaction_curves(panels)
            for name, chart in charts.items():
                for kind in ("png", "pdf"):
                    with atomic(folder / f"{name}.{kind}") as partial:
                        partial.write_bytes(figures.render(chart, kind))
            links = {
                name: quote(Path(os.path.relpath(path, folder), "report.html").as_posix())
                for name, path in sources.items()
            }
            titled: dict[str, Any] = {TITLES.get(name, "Interactions"): chart for name, chart in charts.items()}
            preset = self.summaries[self.base]["preset"]
            text = page("comparison.html", titled, tables=tables, findings=self.findings(), links=links, preset=preset)
        write_text(folder / "comparison.html", text)
        return folder / "comparison.html"
