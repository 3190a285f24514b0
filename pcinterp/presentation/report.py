"""A result that can show and save itself."""

from os import PathLike
from pathlib import Path

from pcinterp.files import write_json, write_text
from pcinterp.report import sheets
from pcinterp.report.folder import claimed
from pcinterp.report.result import Result
from pcinterp.report.storage import read_result, write_result


class Report(Result):
    """What :func:`pcinterp.analyze` found: ``summary()`` has the pooled figures, and ``clouds`` has each cloud's.

    Example:
        >>> import torch
        >>> import pcinterp
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(2, 64, 3), regions=4, transforms=["scale"])
        >>> report.clouds[0].transforms["scale"].shapley.shape
        (30, 4)
    """

    def __repr__(self) -> str:
        return f"Report({len(self.clouds)} clouds, preset {self.settings['preset']})"

    def save(self, folder: str | PathLike[str]) -> None:
        """Write all result files. A folder in which something else would be lost or mixed up is refused."""
        with claimed(Path(folder), self.description):
            write_report(self, Path(folder), None)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Report":
        """Open a folder of results, from this version or an earlier one."""
        result, _ = read_result(Path(folder))
        return cls(result.description, result.clouds)


def write_report(result: Result, folder: Path, pieces: list[str] | None) -> None:
    """Into a folder that is already claimed."""
    from pcinterp.presentation.html import report_page  # matplotlib takes a while to import

    write_result(result, folder, pieces)
    write_json(folder / "summary.json", result.summary())
    for name, rows in (("classes", sheets.by_class), ("clouds", sheets.by_cloud), ("regions", sheets.by_region)):
        write_text(folder / f"{name}.csv", sheets.to_csv(rows(result)))
    write_text(folder / "report.html", report_page(result))
