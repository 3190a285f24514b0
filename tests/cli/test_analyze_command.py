import csv
import inspect
import signal
import socket
import time

import numpy as np
import pytest
import torch

import pcinterp
from pcinterp.cli import main
from pcinterp.cli.analyze import _parser
from tests.support import (
    SHARED,
    Pooled,
    assert_same,
    cloud,
    finish,
    needs_shared,
    python,
    save_checkpoint,
    save_clouds,
    summary_of,
)

SHORT = [
    "--regions",
    "6",
    "--transforms",
    "scale",
    "--pose",
    "scale_steps=4",
    "--no-interactions",
    "--accelerator",
    "cpu",
]


@pytest.fixture
def files(tmp_path):
    return save_checkpoint(tmp_path / "net.ckpt"), save_clouds(tmp_path / "clouds.npz")


def analyze(out, *arguments):
    main(["analyze", *SHORT, "--out", str(out), *map(str, arguments)])
    with (out / "clouds.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([], "n0 n2 n4 n1 n3 n5"),
        (["--clouds", 4], "n0 n2 n4 n1"),
        (["--names", "n3", "n2"], "n2 n3"),
        (["--classes", "B", "2"], "n2 n4 n3 n5"),
        (["--exclude-classes", "a", "--clouds", 3], "n2 n4 n3"),
    ],
)
def test_choosing_clouds(files, tmp_path, capsys, arguments, names):
    assert [row["name"] for row in analyze(tmp_path / "out", *files, *arguments)] == names.split()
    output = capsys.readouterr().out
    assert output.index("ccuracy is") < output.index("That takes about") < output.index("Sensitivity")


def test_correct_only(files, tmp_path):
    everything = analyze(tmp_path / "out", *files, "--clouds", 6)
    correct = {row["name"] for row in everything if row["class"] == row["predicted"]}
    assert correct and correct == {
        row["name"] for row in analyze(tmp_path / "out", *files, "--clouds", 6, "--correct-only")
    }


def test_classes_are_matched_by_name(files, tmp_path):
    expected = analyze(tmp_path / "first", *files, "--clouds", 6)
    reordered = save_clouds(tmp_path / "other.npz", classes=("C", "a", "b"), labels=[1, 1, 2, 2, 0, 0])
    assert sorted(analyze(tmp_path / "second", files[0], reordered, "--clouds", 6), key=str) == sorted(
        expected, key=str
    )


def test_a_single_file_is_turned_scaled_and_labelled(files, tmp_path):
    expected = analyze(tmp_path / "first", *files, "--names", "n0")[0]
    np.savetxt(tmp_path / "n0.xyz", cloud().double()[:, [0, 2, 1]] * torch.tensor([250, 250, -250]) + 4e6)
    found = analyze(tmp_path / "second", files[0], tmp_path / "n0.xyz", "--up", "y", "--label", "a")[0]
    assert float(found["scale_sensitivity"]) == pytest.approx(float(expected["scale_sensitivity"]), rel=1e-3)
    assert analyze(tmp_path / "third", files[0], tmp_path / "n0.xyz", "--up", "y")[0]["class"] == expected["predicted"]


@needs_shared
def test_a_wrong_up_axis_is_caught_above_chance(tmp_path):
    with pytest.raises(SystemExit, match="once z is turned to y, so the up axis is wrong"):
        analyze(tmp_path, SHARED / "checkpoints/pointnet.t7", SHARED / "data/modelnet10", "--up", "y")


def test_own_model(files, tmp_path):
    torch.save(Pooled().state_dict(), tmp_path / "own.pt")
    arguments = [files[1], "--model", "tests.support:Pooled", "--weights", tmp_path / "own.pt"]
    with pytest.raises(SystemExit, match="--no-normalize"):
        analyze(tmp_path / "out", *arguments)
    assert len(analyze(tmp_path / "out", *arguments, "--no-normalize")) == 6


@pytest.mark.parametrize(
    ("arrays", "arguments", "message"),
    [
        ({"points": np.full((6, 96, 3), np.nan)}, [], "bad.npz, cloud n0: point 1 is NaN"),
        ({"points": np.tile(cloud(4).numpy(), (6, 24, 1))}, [], "n0: the cloud has 4 distinct points"),
        ({"labels": np.arange(6)}, [], "label 3 is out of range"),
        ({"labels": [0]}, [], "6 clouds but 1 labels"),
        ({"classes": ("a", "b", "lamp")}, [], "no class named lamp"),
        ({"count": 30, "labels": np.arange(30) % 3}, [], "near chance.*up axis"),
        ({}, ["--arch", "gcnn"], "holds a pointnet network"),
        ({}, ["--names", "n9"], "no cloud named"),
        ({}, ["--budget", 10], "too small"),
        ({}, ["--regions", 1000], "between 2 and 256"),
        ({}, ["--points", 10**6], "32,768"),
        ({}, ["--out", "/dev/null/results"], "/dev/null/results"),
    ],
)
def test_bad_input_gets_one_line(files, tmp_path, arrays, arguments, message):
    with pytest.raises(SystemExit, match=message) as stop:
        analyze(tmp_path / "out", files[0], save_clouds(tmp_path / "bad.npz", **arrays), *arguments)
    assert "\n" not in str(stop.value) and not (tmp_path / "out").exists()


def test_the_same_command_carries_on_after_a_kill(files, tmp_path):
    arguments = ["analyze.py", *files, "--clouds", "2", "--preset", "monitor", "--out", tmp_path / "killed"]
    process = python(*arguments, wait=False)
    while len(pieces := list(tmp_path.glob("killed/pieces/[!.]*.npz"))) < 2 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert not (tmp_path / "killed/summary.json").exists()
    written = [path.stat().st_mtime_ns for path in pieces]
    for out in ("killed", "whole"):
        main(["analyze", *map(str, arguments[1:-1]), str(tmp_path / out)])
    assert summary_of(tmp_path / "killed") == summary_of(tmp_path / "whole")
    assert written == [path.stat().st_mtime_ns for path in pieces]


def alone(files, tmp_path, *arguments):
    main(["analyze", *map(str, (*files, *arguments, "--out", tmp_path / "alone"))])
    return summary_of(tmp_path / "alone")


@pytest.mark.parametrize(("clouds", "devices"), [(5, 2), (1, 3)])
def test_several_devices(files, tmp_path, clouds, devices):
    arguments = ["--clouds", clouds, "--regions", 12, "--preset", "monitor", "--accelerator", "cpu"]
    job = {"SLURM_NTASKS": "1", "SLURM_NNODES": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
    job |= {"SLURM_STEP_ID": "0"} if devices == 2 else {}  # one task, under srun or straight from sbatch
    output = python("analyze.py", *files, *arguments, "--devices", devices, "--out", tmp_path / "shared", env=job)
    assert f"on {devices} × cpu" in output and output.count("Report:") == 1
    assert_same(summary_of(tmp_path / "shared"), alone(files, tmp_path, *arguments))


@pytest.mark.parametrize(
    ("launcher", "settings"),
    [
        ("srun", {"SLURM_STEP_ID": "0", "SLURM_NTASKS": "2", "SLURM_NNODES": "2"}),
        ("torchrun", {"RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}),
    ],
)
def test_devices_that_a_launcher_has_not_started_are_refused(files, tmp_path, monkeypatch, launcher, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=f"--devices: it is 8, but {launcher} has started 2"):
        alone(files, tmp_path, "--devices", 8)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes_with_disks_of_their_own(files, tmp_path, launcher):
    arguments, port, nodes = (
        ["--clouds", 2, "--regions", 12, "--preset", "monitor", "--accelerator", "cpu"],
        free_port(),
        [],
    )
    for node in "01":
        command = ["analyze.py", *files, *arguments, "--out", tmp_path / f"node{node}"]
        if launcher == "torchrun":
            rendezvous = ["--nnodes", 2, "--node-rank", node, "--master-addr", "127.0.0.1", "--master-port", port]
            nodes.append(python("-m", "torch.distributed.run", *rendezvous, *command, wait=False))
        else:
            slurm = {
                "NTASKS": "2",
                "NNODES": "2",
                "NTASKS_PER_NODE": "1",
                "PROCID": node,
                "NODEID": node,
                "LOCALID": "0",
                "STEP_ID": "0",
            }
            environment = {f"SLURM_{key}": value for key, value in slurm.items()} | {
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": port,
            }
            nodes.append(python(*command, env=environment, wait=False))
    outputs = [finish(node) for node in nodes]
    assert "on 2 × cpu" in outputs[0] and list(tmp_path.glob("node1/pieces/*.npz"))
    assert_same(summary_of(tmp_path / "node0"), alone(files, tmp_path, *arguments))


def test_starting_imports_nothing_heavy():
    check = "import sys, pcinterp, pcinterp.cli.analyze; print(sorted({'torch', 'numba', 'wandb'} & set(sys.modules)))"
    assert python("-c", check).strip() == "[]"


def test_a_transform_of_ones_own_is_named_like_a_model(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_moves.py").write_text("def stretch(points):\n    return [points, points * 1.5]\n")
    rows = analyze(tmp_path / "out", *files, "--transforms", "my_moves:stretch", "jitter", "--budget", "1e3")
    assert float(rows[0]["stretch_sensitivity"]) > 0 and float(rows[0]["jitter_sensitivity"]) > 0


def test_every_flag_is_a_keyword_of_the_library():
    flags = {action.dest for action in _parser()._actions} - {"help", "paths", "weights", "wandb", "devices"}
    keywords = set(inspect.signature(pcinterp.analyze).parameters)
    assert flags <= keywords
    assert keywords - flags == {"network", "data", "labels", "num_regions", "distributed", "progress"}


def test_our_own_bugs_are_not_blamed_on_the_input(files, tmp_path, monkeypatch):
    monkeypatch.setattr("pcinterp.pipeline.subject.radius", lambda points: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        analyze(tmp_path / "out", *files)


def test_the_switch_for_tracebacks(files, tmp_path):
    with pytest.raises(pcinterp.InputError, match="no cloud named"):
        analyze(tmp_path / "out", *files, "--names", "n9", "--traceback")


@needs_shared
def test_an_unknown_up_axis_is_named_rather_than_the_one_that_was_given(tmp_path, capsys):
    arguments = SHARED / "checkpoints/pointnet.t7", tmp_path / "turned.npz", "--network-up", "z"
    data = np.load(SHARED / "data/modelnet10/test.npz")
    np.savez(arguments[1], points=data["points"][::40, :, [0, 2, 1]] * [1, 1, -1], labels=data["labels"][::40])
    with pytest.raises(SystemExit, match=r"up axis is wrong \(give --up y\)"):
        analyze(tmp_path / "out", *arguments)
    assert "not turned" in capsys.readouterr().out
