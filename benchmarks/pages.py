"""The notebook's calls and the pages, on a small and a large input."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import torch
from playwright.sync_api import sync_playwright
from torch import Tensor, nn

import pcinterp
from benchmarks.common import SCRATCH, checkpoint, clouds, ours, seconds, show
from pcinterp.report.sheets import LEVELS
from pcinterp.transforms.catalogue import PAPER_TRANSFORMS, built_in

# Clouds, transforms and networks.
SIZES = {"small": (2, ["rotation"], 2), "usual": (30, list(PAPER_TRANSFORMS), 2), "large": (40, list(built_in()), 5)}


class Small(nn.Module):
    """What is timed here does not depend on the network, so it is a quick one."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Sequential(nn.Linear(3, 16), nn.ReLU()), nn.Linear(16, 10)

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.embed(points).amax(1))


def _new_folder() -> Path:
    return Path(mkdtemp(dir=SCRATCH.name))


def _png(draw: Callable, subject: object) -> None:
    draw(subject).savefig(_new_folder() / "figure.png")


def _calls(count: int, transforms: list[str], networks: int) -> tuple[dict[str, float], list[Path]]:
    """Seconds by call, and the two pages. One result stands for every network, which costs a comparison the same."""
    torch.manual_seed(0)
    folder, compared = _new_folder(), _new_folder()
    pcinterp.analyze(Small(), clouds(count)[0], preset="monitor", transforms=transforms, out=folder)
    report, folders = pcinterp.Report.load(folder), {f"network {place}": folder for place in range(networks)}
    comparison = pcinterp.compare(folders)
    calls: dict[str, Callable[[], object]] = {
        "Report.load": lambda: pcinterp.Report.load(folder),
        "load and display": lambda: pcinterp.Report.load(folder)._repr_html_(),
        "display again": report._repr_html_,
        "report.save": lambda: report.save(_new_folder()),
        "report.to_ply": lambda: report.to_ply(_new_folder()),
        **{f"to_frame({level})": partial(report.to_frame, level) for level in LEVELS},
        "compare folders and display": lambda: pcinterp.compare(folders)._repr_html_(),
        "comparison.to_frame(class)": lambda: comparison.to_frame("class"),
        "comparison.save": lambda: comparison.save(compared),
    }
    for name in pcinterp.plot.__all__:
        subject = comparison if name in ("differences", "robustness") else report
        calls[f"plot.{name}, as PNG"] = partial(_png, getattr(pcinterp.plot, name), subject)
    times = {name: seconds(call, repeats=1) for name, call in calls.items()}
    return times, [folder / "report.html", compared / "comparison.html"]


def _in_a_browser(pages: dict[str, Path], chromium: str) -> None:
    rows: list[dict[str, object]] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for name, path in pages.items():
            tab = browser.new_page()
            start = time.perf_counter()
            tab.goto(path.as_uri())
            tab.wait_for_function("document.body.dataset.drawn")
            tab.locator("#viewer").scroll_into_view_if_needed()
            tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            drawn = time.perf_counter() - start
            step = seconds(partial(tab.evaluate, "stepBy(1); new Promise(requestAnimationFrame)"), repeats=5)
            figures = {"MB": f"{path.stat().st_size / 1e6:.1f}", "s to draw": f"{drawn:.2f}", "s a pose": f"{step:.3f}"}
            rows.append({"page": name, **figures})
            tab.close()
    show("The pages in Chromium", rows)


def main() -> None:
    (points,), (label,) = clouds(1)
    network, large = ours("gcnn"), points.repeat(8, 1) + 0.01 * torch.randn(8 * len(points), 3)
    found = pcinterp.explain(network, points, label)
    calls = {
        "explain: GCNN, 1,024 points": lambda: pcinterp.explain(network, points, label),
        "explain: its checkpoint's path": lambda: pcinterp.explain(checkpoint("gcnn"), points, label, arch="gcnn"),
        "explain: a small PointNet, 1,024 points": lambda: pcinterp.explain(Small(), points),
        "explain: a small PointNet, 8,192 points": lambda: pcinterp.explain(Small(), large),
        "its picture": found._repr_png_,
        "its PLY file": lambda: found.to_ply(_new_folder() / "cloud.ply"),
    }
    show("One cloud", [{"call": name, "seconds": f"{seconds(call, repeats=1):.2f}"} for name, call in calls.items()])

    columns, pages = {}, {}
    for size, (count, transforms, networks) in SIZES.items():
        name = f"{size}: {count} clouds, {len(transforms)} transforms, {networks} networks"
        columns[name], paths = _calls(count, transforms, networks)
        pages |= {f"{path.stem}, {size}": path for path in paths}
    rows = [{"call": call} | {size: f"{times[call]:.2f}" for size, times in columns.items()} for call in columns[name]]
    show("Seconds a call", rows)
    if chromium := shutil.which("chromium") or shutil.which("chromium-browser"):
        _in_a_browser(pages, chromium)
