"""Runs the docs' ``python`` and ``sh`` blocks. A ``bash`` block needs real data, hardware or hours, and is not run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import pcinterp
from docs import make_api
from pcinterp.cli import main
from pcinterp.data.shapes import make_shapes
from tests.support import ROOT, python, save_checkpoint

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALLER = {
    "analyze": "--regions 4 --clouds 2 --allow-low-accuracy",
    "train": "--trainer.max_epochs 1 --trainer.limit_train_batches 1 --data.num_points 40 --trainer.logger false "
    "--analysis.clouds 1 --analysis.settings.regions 3",
}
LEAVES = {"analyze": "report.html", "train": "checkpoints/last.ckpt", "compare": "comparison.html", "export": ""}


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for seed, name in enumerate(("normal", "adversarial")):  # stand-ins for what `make demo` leaves
        (folder := tmp_path / f"runs/demo/training/{name}/checkpoints").mkdir(parents=True)
        save_checkpoint(folder / "last.ckpt", seed=seed, classes=make_shapes("test").classes, points=40)
        if f"runs/demo/{name}" in page.read_text(encoding="utf-8"):
            main(
                [
                    "analyze",
                    str(folder / "last.ckpt"),
                    "shapes",
                    "--out",
                    f"runs/demo/{name}",
                    *SMALLER["analyze"].split(),
                ]
            )
    namespace = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "pcinterp"
            main([command, *arguments, *SMALLER.get(command, "").split()])
            assert (Path(arguments[arguments.index("--out") + 1]) / LEAVES[command]).stat().st_size


def test_the_pyg_example():
    assert float(re.search(r"rotation +(\S+)", python("examples/pyg_model.py"))[1]) > 0


def test_the_api_reference_is_that_of_the_docstrings():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.page(), "run python -m docs.make_api"
    assert {name.partition(".")[0] for names in make_api.GROUPS.values() for name in names} == set(pcinterp.__all__)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
