"""A result that can show and save itself."""

from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pcinterp.errors import require_choice
from pcinterp.files import write_json, write_text
from pcinterp.presentation import about, ply
from pcinterp.presentation.findings import findings
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.table import Table
from pcinterp.presentation.tables import verdict_table
from pcinterp.presentation.wording import counted, shortened
from pcinterp.report import sheets
from pcinterp.report.folder import claimed
from pcinterp.report.result import Result
from pcinterp.report.storage import read_result, write_result

if TYPE_CHECKING:
    from pandas import DataFrame


class Report(Result):
    """What :func:`pcinterp.analyze` found. Printed, or left at the end of a notebook's cell, it is a short table.

    ``summary()`` has the pooled figures, ``clouds`` has each cloud's arrays, and :mod:`pcinterp.plot` draws it.

    Example:
        >>> import torch
        >>> import pcinterp
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(2, 64, 3), regions=4, transforms=["scale"])
        >>> report.clouds[0].transforms["scale"].shapley.shape
        (30, 4)
        >>> len(report.to_frame("pose"))
        60
    """

    def __repr__(self) -> str:
        counts = f"{counted(len(self.clouds), 'cloud')}, {counted(len(self.transforms), 'transform')}"
        return f"Report({shortened(about.network_name(self))}, {counts}, preset {self.settings['preset']})"

    def __str__(self) -> str:
        return "\n".join([repr(self), *(f"Warning: {text}" for text in self.warnings), str(self.table())])

    def _repr_html_(self) -> str:
        return warnings_html(self.warnings) + self.table()._repr_html_()

    def table(self) -> Table:
        """Each transform's verdict, accuracy and sensitivity. The table has ``to_latex()`` and ``to_markdown()``."""
        return verdict_table(Runs("", [self]))

    def findings(self) -> list[str]:
        """The verdict, in sentences."""
        return findings(Runs("", [self]))

    def to_frame(self, level: str = "cloud") -> "DataFrame":
        """A pandas frame, with a row for each ``cloud``, ``class``, ``region``, ``pose`` or ``transform``.

        ``faithfulness`` gives a row for each step of each cloud's deletion and insertion curves.
        """
        require_choice("`level`", level, sheets.LEVELS)
        return sheets.to_frame(sheets.LEVELS[level](self))

    def to_ply(self, folder: str | PathLike[str], colour: str = "attribution") -> list[Path]:
        """Write a PLY file for each cloud, with its attributions and sensitivities as scalar fields.

        ``colour`` is ``attribution``, or a transform's name for the sensitivity to it. Returns the files.
        """
        return ply.write_clouds(self, Path(folder), colour)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write all result files. A folder in which something else would be lost or mixed up is refused."""
        with claimed(Path(folder), self.description):
            write_report(self, Path(folder), None)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Report":
        """Open a folder of results, from this version or an earlier one."""
        result, _ = read_result(Path(folder))
        return cls(result.description, result.clouds)


def warnings_html(warnings: list[str]) -> str:
    return "".join(f"<p><b>Warning:</b> {escape(text)}</p>" for text in warnings)


def write_report(result: Result, folder: Path, pieces: list[str] | None) -> None:
    """Into a folder that is already claimed."""
    from pcinterp.presentation.report_page import report_page  # matplotlib takes a while to import

    write_result(result, folder, pieces)
    write_json(folder / "summary.json", result.summary())
    for name, rows in (("classes", sheets.by_class), ("clouds", sheets.by_cloud), ("regions", sheets.by_region)):
        write_text(folder / f"{name}.csv", sheets.to_csv(rows(result)))
    write_text(folder / "report.html", report_page(result))
