"""The examples in docstrings and in the notebook run, and every public name has one."""

import doctest
import importlib

import nbformat
import pytest
from nbclient import NotebookClient

import pcinterp
from tests.support import ROOT

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("pcinterp", "lightning_modules", "datamodules")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def test_every_public_name_has_an_example():
    names = [(module, name) for module in (pcinterp, pcinterp.plot) for name in module.__all__]
    assert [name for module, name in names if ">>> " not in (getattr(module, name).__doc__ or "")] == []


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not doctest.testmod(importlib.import_module(module), verbose=False).failed


def test_the_notebook(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "clear the outputs before you commit"
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in cells for output in cell.outputs]
    assert sum("image/png" in data for data in shown) >= 3 and sum("text/html" in data for data in shown) >= 3
    assert any("augmented is more robust than plain to rotation" in data.get("text/plain", "") for data in shown)
    assert (tmp_path / "runs/tour/figure.pdf").exists() and (tmp_path / "runs/tour/comparison.html").exists()
