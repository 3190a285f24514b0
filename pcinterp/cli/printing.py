"""What ``pcinterp analyze`` does with a finished report."""

from pathlib import Path

from pcinterp.cli.analyze import as_flags
from pcinterp.presentation.findings import findings, next_steps
from pcinterp.presentation.report import Report
from pcinterp.presentation.runs import Runs


def show_report(report: Report, out: str, wandb_project: str | None) -> None:
    """The verdict alone; the page has the other measures. Warnings are said again, as a long run scrolls them away."""
    runs = Runs("", [report])
    lines = [f"Warning: {as_flags(text)}" for text in report.warnings] + findings(runs)
    lines += [f"Next: {as_flags(step)}" for step in next_steps(runs)[:1]]
    print("", *[report.table()] * bool(report.transforms), "\n".join(lines), sep="\n\n")
    if wandb_project:
        from pcinterp.presentation.wandb_panels import log_analysis

        log_analysis(report, Path(out), wandb_project)
    print(f"\nReport: {Path(out, 'report.html')}")
