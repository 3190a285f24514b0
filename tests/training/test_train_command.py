import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from filelock import FileLock

import pcinterp
from pcinterp.cli import main
from pcinterp.recipes.run_config import better_direction
from pcinterp.recipes.training_cli import train
from tests.data.test_benchmarks import scans
from tests.data.test_layouts import listed, shapenet
from tests.support import ROOT, SMALL, save_checkpoint, save_clouds, summary_of
from tests.training.helpers import TINY, quietly

CONFIGS = {path.stem: yaml.safe_load(path.read_text()) for path in sorted((ROOT / "configs").glob("*.yaml"))}
NETWORKS = [name for name, config in CONFIGS.items() if "model" in config]
DATA = [name for name, config in CONFIGS.items() if "model" not in config]


@pytest.mark.parametrize(("network", "data"), list(zip(NETWORKS, [*DATA, *["base"] * len(NETWORKS)], strict=False)))
def test_every_config_takes_a_step(network, data, tmp_path):
    arguments = ["--config", f"configs/{data}.yaml", "--config", network]
    if data.startswith("modelnet"):
        listed(tmp_path, np.save)
        for path in tmp_path.glob("modelnet10_*"):
            path.rename(str(path).replace("modelnet10_", f"{data}_"))
    elif data != "base":
        (shapenet if data.startswith("shapenet") else scans)(tmp_path)
    arguments += ["--data.root", str(tmp_path)] * (data != "base")
    stated = CONFIGS[network]["model"]
    arch = stated["init_args"].get("arch", "pointnet") if isinstance(stated, dict) else "pointnet"
    small = ["--data.num_points", "32", "--data.batch_size", "2", "--trainer.fast_dev_run", "true"]
    small += ["--model.options", json.dumps(SMALL[arch]), "--analysis.every_n_epochs", "0"]
    cli = train(["fit", *arguments, *small, "--out", str(tmp_path / "out")])
    assert cli.trainer.global_step == 1 and cli.trainer.callback_metrics["train/loss"].isfinite()
    assert cli.model.arch == arch and len(DATA) <= len(NETWORKS)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    quietly(out := tmp_path_factory.mktemp("first"), "--trainer.max_epochs", 2, "--model.max_shift", 0.125)
    return out


@pytest.fixture
def run(first_run, tmp_path):
    """A copy, which is also a run whose folder has been moved."""
    return shutil.copytree(first_run, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.name != ".lock"}


def resume(run, *arguments):
    return train(["--config", str(run / "config.yaml"), "--ckpt_path", "last", *map(str, arguments)])


def stored(run, name="last"):
    return torch.load(run / f"checkpoints/{name}.ckpt", weights_only=True)


def test_seeding_and_starting_from_other_weights(run, tmp_path):
    quietly(tmp_path / "b", "--trainer.max_epochs", 2, "--model.max_shift", 0.125)
    assert all(map(torch.equal, *(stored(folder)["state_dict"].values() for folder in (run, tmp_path / "b"))))
    start = ["--config", "demo_adv", "--model.init_from", last := run / "checkpoints/last.ckpt", "--model.lr", 0]
    strict = ["--trainer.precision", "bf16-mixed", "--trainer.deterministic", "true", "--trainer.max_epochs", 1]
    try:
        started = quietly(tmp_path / "c", *start, *strict, "--analysis.every_n_epochs", 0)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, started.model.network.parameters(), pcinterp.load_network(last).parameters()))
    last.unlink()
    assert (
        resume(tmp_path / "c", "--trainer.max_epochs", 2, "--trainer.deterministic", "false").trainer.global_step == 4
    )


def test_a_run_is_never_overwritten(run, first_run, monkeypatch):
    before = contents(run)
    earlier = run / "checkpoints/earlier.ckpt"
    with pytest.raises(pcinterp.InputError, match="holds a run already"):
        quietly(run, "--ckpt_path", first_run / "checkpoints/last.ckpt")
    torch.save(stored(run) | {"global_step": 1}, earlier)
    with pytest.raises(pcinterp.InputError, match="would be lost"):
        resume(run, "--ckpt_path", earlier)
    earlier.unlink()
    with FileLock(run / ".lock"), pytest.raises(pcinterp.InputError, match="another run is writing"):
        resume(run, "--trainer.max_epochs", 3)
    for name, value in {"LOCAL_RANK": "0", "RANK": "0", "TORCHELASTIC_RUN_ID": "x", "SLURM_PROCID": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(pcinterp.InputError, match="holds a run already"):
        quietly(run)
    assert contents(run) == before


def test_resuming_applies_a_change_and_records_it(run, caplog):
    held = (run / "config.yaml").read_text()
    resume(run, "--trainer.max_epochs", 4, "--model.lr", 0.5, "--trainer.check_val_every_n_epoch", 3)
    config, (group,) = (
        yaml.safe_load((run / "config.yaml").read_text()),
        stored(run)["optimizer_states"][0]["param_groups"],
    )
    assert (config["trainer"]["max_epochs"], config["model"]["init_args"]["lr"], config["ckpt_path"]) == (4, 0.5, None)
    assert stored(run)["global_step"] == 8 and group["lr"] == pytest.approx(0.005)  # the end of the new cosine
    assert (run / "config.until_step_4.yaml").read_text() == held
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]
    assert "--model.lr changes from 0.01 to 0.5." in caplog.messages


def test_resuming_into_another_folder_leaves_the_first_alone(run, tmp_path):
    before, last = contents(run), run / "checkpoints/last.ckpt"
    monitor = ["--checkpoint.monitor", "sensitivity/scale", "--analysis.transforms", "[scale]"]
    analysis = ["--analysis.every_n_epochs", 9, "--analysis.clouds", 1, "--analysis.settings", "{regions: 3}"]
    cli = resume(run, "--out", tmp_path / "b", "--ckpt_path", last, "--trainer.max_epochs", 3, *monitor, *analysis)
    assert contents(run) == before and stored(tmp_path / "b", "best")["global_step"] == 6
    assert yaml.safe_load((tmp_path / "b/config.yaml").read_text())["ckpt_path"] == str(last)
    assert cli.trainer.checkpoint_callback.mode == "min"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data.split_seed", 1], "--data.split_seed 0, which cannot become 1"),
        (["--seed_everything", 1], "--seed_everything 0, which cannot"),
        (["--checkpoint.monitor", "train/loss"], "another --out"),
        (["--trainer.max_epochs", 0], "max_epochs"),
        (None, "--model.max_shift 0.125, which this command leaves out"),
    ],
)
def test_resuming_refuses_what_would_not_hold(run, arguments, message):
    before = contents(run)
    with pytest.raises(pcinterp.InputError, match=message):
        if arguments:
            resume(run, *arguments)
        else:
            (bare := run.parent / "bare.yaml").write_text(
                (ROOT / "configs/demo.yaml").read_text().replace("max_shift", "#")
            )
            quietly(run, "--ckpt_path", "last", base=["--config", str(bare), *TINY[2:]])
    assert contents(run) == before


def test_testing_a_checkpoint_leaves_its_run_alone(run, tmp_path):
    before, arguments = contents(run), ["test", "--config", str(run / "config.yaml"), "--ckpt_path", "last"]
    cli = train(arguments)
    assert all(map(torch.equal, cli.model.state_dict().values(), stored(run)["state_dict"].values()))
    assert "test/accuracy" in cli.trainer.callback_metrics and contents(run) == before
    with pytest.raises(pcinterp.InputError, match="has no such checkpoint"):
        train([*arguments, "--out", str(tmp_path / "empty")])


def test_the_direction_follows_the_monitored_key():
    better = {"val/accuracy": "max", "pose_accuracy/scale_worst": "max", "train/loss": "min"}
    better |= {"sensitivity/scale": "min", "non_smoothness/scale": "min", "interval/sensitivity_scale_high": "min"}
    assert {key: better_direction(key, "auto") for key in better} == better
    assert better_direction("sensitivity/scale", "max") == "max"
    with pytest.raises(pcinterp.InputError, match=r"--checkpoint\.mode"):
        better_direction("correlation/scale", "auto")


def test_training_and_analysing_an_own_model(tmp_path):
    data, name = save_clouds(tmp_path / "clouds.npz", 12), "examples.pyg_model:GraphNet"
    own = ["--model.arch", name, "--model.adapter", "{input: pyg}", "--model.options", "{num_classes: 3}"]
    quietly(tmp_path, *own, base=["--data.root", str(data), "--data.num_points", "32"])
    arguments = ["analyze", str(tmp_path / "checkpoints/best.ckpt"), str(data), "--out", str(tmp_path / "out")]
    arguments += ["--regions", "3", "--clouds", "2", "--transforms", "scale", "--allow-low-accuracy"]
    with pytest.raises(SystemExit, match="--model"):
        main(arguments)
    main([*arguments, "--model", name])
    assert summary_of(tmp_path / "out")["clouds"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "absent"], "absent"),
        (["--model.arch", "resnet"], "resnet"),
        (["--data.root", "nowhere"], "nowhere: no such"),
        (["--bogus", "1"], "bogus"),
        ([*TINY, "--analysis.network", "nework"], r"--analysis\.network: the module has no"),
    ],
)
def test_bad_arguments_get_one_line(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message) as stop:
        main(["train", "--trainer.logger", "false", "--out", str(tmp_path), *arguments])
    assert "\n" not in str(stop.value) and not (tmp_path / "config.yaml").exists()


def test_weights_for_other_classes_are_refused(tmp_path):
    start = ["--model.init_from", save_checkpoint(tmp_path / "net.ckpt", classes="uvwxyz")]
    with pytest.raises(pcinterp.InputError, match="trained on the classes u, v"):
        quietly(tmp_path, *start, "--model.options", json.dumps(SMALL["pointnet"]), base=["--data.num_points", "32"])
