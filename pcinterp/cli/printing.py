"""What ``pcinterp analyze`` does with a finished report."""

from pathlib import Path

from pcinterp.presentation.findings import findings
from pcinterp.presentation.report import Report
from pcinterp.presentation.tables import report_tables


def show_report(report: Report, out: str, wandb_project: str | None) -> None:
    print("", *(table.text() for table in report_tables(report)), "\n".join(findings(report)), sep="\n\n")
    if wandb_project:
        from pcinterp.presentation.wandb_panels import log_analysis

        log_analysis(report, Path(out), wandb_project)
    print(f"\nReport: {Path(out, 'report.html')}")
