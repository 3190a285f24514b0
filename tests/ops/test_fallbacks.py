"""A compiler that fails, or a folder that cannot be written, costs time and one line, and never the run."""

import logging

import numpy as np
import pytest
import torch

import pcinterp
from benchmarks.card import kernel_class
from pcinterp import compiling
from pcinterp.ops import cpu, plain, tuning
from tests.support import cloud, coalitions_of_every_size, python, small_network


@pytest.fixture(autouse=True)
def as_a_new_process():
    tuning.trusted.clear()
    yield
    compiling.broken.clear()
    tuning.trusted.clear()


def lines(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


def gradient(network):
    network.zero_grad()
    network(torch.stack([cloud(30), cloud(30, 1)])).square().sum().backward()
    return network.head[0].linear.weight.grad


@pytest.mark.parametrize("arch", ["pointnet2", "pointconv", "dgcnn"])
def test_training_and_analysis_go_on_where_triton_cannot_build(arch, monkeypatch, caplog, interpreter):
    network, coalitions = small_network(arch), coalitions_of_every_size(4)
    expected = gradient(network), pcinterp.RegionGame(network, cloud(30), 1, 4)(coalitions)

    def no_header(kernel, grid):
        raise RuntimeError("Python.h: No such file or directory")

    monkeypatch.setattr(kernel_class(), "__getitem__", no_header)
    monkeypatch.setenv("PCINTERP_BACKEND", "triton")
    found = gradient(network), pcinterp.RegionGame(network, cloud(30), 1, 4)(coalitions)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
    (line,) = lines(caplog)
    assert "triton" in line and "Python.h" in line


@pytest.mark.parametrize(
    ("arch", "op", "spoil"),
    [
        ("pointnet2", "farthest", lambda picks: picks.flip(1)),
        ("pointnet2", "ball", lambda found: (found[0][:, :1].expand_as(found[0]).contiguous(), found[1])),
        ("pointconv", "density", lambda density: density**1.1),
        ("dgcnn", "nearest", lambda found: found.roll(1, 0)),
    ],
)
def test_a_search_that_gives_other_numbers_is_found_out_at_its_first_call(arch, op, spoil, monkeypatch, caplog):
    pytest.importorskip("triton")
    expected = gradient(network := small_network(arch))
    for name in ("farthest", "ball", "density", "nearest"):
        monkeypatch.setattr(f"pcinterp.ops.cuda.{name}", getattr(cpu, name))
    monkeypatch.setattr(f"pcinterp.ops.cuda.{op}", lambda *arguments: spoil(getattr(plain, op)(*arguments)))
    monkeypatch.setenv("PCINTERP_BACKEND", "triton")
    torch.testing.assert_close(gradient(network), expected, atol=1e-3, rtol=1e-3)
    (line,) = lines(caplog)
    assert f"{op} gives other numbers" in line


def test_a_function_runs_where_numba_has_nowhere_to_keep_it(caplog):
    namespace = {}
    exec("def double(x):\n    return 2 * x", namespace)  # numba finds no folder for a function without a file
    double = compiling.compiled("i8(i8)")(namespace["double"])
    assert double(2) == 4 and double.signatures and not lines(caplog)


WITHOUT_NUMBA = """
import sys
sys.modules["numba"] = None
import pcinterp
from benchmarks.card import kernel_class
from tests.support import small_network
report = pcinterp.analyze(small_network("gcnn"), sys.argv[1], points=48, transforms="linearity", regions=7, budget=60,
                          interactions=False, normalize=True)
print(report.summary()["route"], report.summary()["sensitivity"]["linearity"]["mean"])
import triton, pcinterp.ops.cuda
triton.runtime.cache.get_cache_manager("00").put(b"", "kernel")
"""


def test_an_analysis_runs_without_numba_and_without_a_home(tmp_path):
    """The home folder is below a file, so that not even root can make it."""
    pytest.importorskip("triton")
    np.savetxt(path := tmp_path / "scan.xyz", cloud())
    settings = {"points": 48, "transforms": "linearity", "regions": 7, "budget": 60, "interactions": False}
    torch.manual_seed(0)
    report = pcinterp.analyze(small_network("gcnn"), path, normalize=True, **settings)
    expected = report.summary()["sensitivity"]["linearity"]["mean"]
    homeless = {"HOME": str(path / "home"), "XDG_CACHE_HOME": None, "PCINTERP_CACHE": None, "TRITON_CACHE_DIR": None}
    output = python("-c", WITHOUT_NUMBA, path, env=homeless)
    route, found = output.split()[-2:]
    assert route == "collapsed" and float(found) == pytest.approx(expected, rel=1e-3)
    assert output.count("numba cannot be used") == 1
