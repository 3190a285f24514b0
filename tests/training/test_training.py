import copy
import csv
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml

import pcinterp
from lightning_modules import AdversarialClassifier
from lightning_modules.motions import attack
from pcinterp.cli import main
from pcinterp.cli.dashboard import build_workspace
from pcinterp.networks import BACKBONES
from pcinterp.recipes.training_cli import train
from pcinterp.transforms.catalogue import PAPER_TRANSFORMS as TRANSFORMS
from tests.data.test_benchmarks import scans
from tests.data.test_layouts import listed, shapenet
from tests.support import (
    ROOT,
    SMALL,
    assert_same,
    cloud,
    python,
    save_checkpoint,
    save_clouds,
    small_network,
    summary_of,
)

CLOUDS, LABELS = torch.stack([cloud(seed=seed) for seed in range(6)]), torch.arange(6) % 3
TINY = [
    "--config",
    "demo",
    "--data.num_points",
    "48",
    "--trainer.limit_train_batches",
    "3",
    "--trainer.accelerator",
    "cpu",
]


@pytest.mark.parametrize("arch", BACKBONES)
def test_the_attack_raises_the_loss_within_its_bounds_and_leaves_no_trace(arch):
    network = small_network(arch).train()
    before = copy.deepcopy(network.state_dict())
    turned, moved = attack(network, CLOUDS, LABELS)
    assert network.training and all(parameter.grad is None for parameter in network.parameters())
    assert all(map(torch.equal, before.values(), network.state_dict().values()))
    matrices = torch.linalg.lstsq(CLOUDS, turned).solution
    torch.testing.assert_close(matrices @ matrices.mT, torch.eye(3).expand(6, 3, 3), atol=1e-4, rtol=0)
    assert (torch.vmap(torch.trace)(matrices) > 1 + 2 * math.cos(math.pi / 2) - 1e-4).all()
    assert (moved - turned).norm(dim=-1).max() < 1 + 1e-5 and (moved - turned).std(1).max() < 1e-5
    assert F.cross_entropy(network.eval()(turned), LABELS) > F.cross_entropy(network(CLOUDS), LABELS)


def test_the_attack_survives_a_zero_gradient():
    network = small_network()
    network.head[-1].weight.data.zero_()
    for attacked in attack(network, CLOUDS, LABELS):
        torch.testing.assert_close(attacked, CLOUDS)


def test_an_adversarial_classifier_is_analysed_on_the_fast_path():
    assert pcinterp.RegionGame(AdversarialClassifier(num_classes=3), cloud(), 0).evaluator.route == "collapsed"


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "configs").glob("*.yaml")))
def test_every_config_takes_a_step(name, tmp_path):
    data = []
    if name.startswith("modelnet"):
        listed(tmp_path, np.save)
        for path in tmp_path.glob("modelnet10_*"):
            path.rename(str(path).replace("modelnet10_", f"{name}_"))
        data = ["--data.root", str(tmp_path)]
    elif name.startswith(("shapenet_part", "scanobjectnn")):
        (shapenet if name.startswith("shapenet") else scans)(tmp_path)
        data = ["--data.root", str(tmp_path)]
    small = [
        "--data.num_points",
        "64",
        "--data.batch_size",
        "2",
        "--trainer.fast_dev_run",
        "true",
        "--out",
        str(tmp_path / "out"),
    ]
    cli = train(["fit", "--config", f"configs/{name}.yaml", *data, *small])
    stated = yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text()).get("model")
    assert cli.trainer.global_step == 1 and cli.trainer.callback_metrics["train/loss"].isfinite()
    assert cli.model.arch == (stated["init_args"].get("arch", "pointnet") if isinstance(stated, dict) else "pointnet")


def logged(out, key):
    with next(Path(out).glob("logs/*/metrics.csv")).open() as file:
        return [float(row[key]) for row in csv.DictReader(file) if row[key]]


def wandb_records(folder):
    (run,) = Path(folder).glob("wandb/offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", run]
    return run, subprocess.run(command, capture_output=True, text=True, check=True).stdout


def assert_has_all_panels(folder):
    run, records = wandb_records(folder)
    keys = [
        "sensitivity/rotation",
        "non_smoothness/scale",
        "interaction/curves",
        "clouds/table",
        "clouds/attribution",
        "summary.json",
    ]
    for key in [*keys, *(f"clouds/{name}_sensitivity" for name in TRANSFORMS)]:
        assert key in records
    coloured = np.array(json.loads(next(run.glob("files/media/object3D/clouds/attribution*")).read_text()))
    assert coloured.shape[1] == 6 and 1 < coloured[:, 3:].max() <= 255
    return records


@pytest.mark.parametrize("devices", [1, 2])
def test_analyze_reproduces_what_the_callback_logged(tmp_path, devices):
    options = [
        "--trainer.max_epochs",
        2,
        "--analysis.every_n_epochs",
        2,
        "--analysis.clouds",
        5,
        "--analysis.settings",
        "{num_regions: 7}",
    ]
    keyless = {
        "WANDB_MODE": None,
        "WANDB_API_KEY": None,
        "NETRC": str(tmp_path / "none"),
        "WANDB_BASE_URL": "http://127.0.0.1:9",
    }
    output = python("train.py", *TINY, *options, "--trainer.devices", devices, "--out", tmp_path / "run", env=keyless)
    assert "wandb sync" in output and "coalitions" in output and "test/accuracy" in output
    assert "trainer/global_step" in assert_has_all_panels(tmp_path / "run")

    checkpoint, same = (
        tmp_path / "run/checkpoints/last.ckpt",
        ["--split", "val", "--accelerator", "cpu", "--preset", "monitor", "--clouds", 5, "--regions", 7],
    )
    python(
        "analyze.py",
        checkpoint,
        "shapes",
        *same,
        "--allow-low-accuracy",
        "--wandb",
        "--out",
        tmp_path / "again",
        env=keyless,
    )
    assert_same(summary_of(tmp_path / "again"), summary_of(tmp_path / "run/analysis/epoch_1"))
    assert_same(
        logged(tmp_path / "run", "sensitivity/scale"), [summary_of(tmp_path / "again")["sensitivity"]["scale"]["mean"]]
    )
    assert_has_all_panels(tmp_path / "again")


def quietly(out, *arguments):
    return train([*TINY, "--trainer.logger", "false", "--out", str(out), *map(str, arguments)])


def test_seeding_resuming_and_starting_from_other_weights(tmp_path):
    first, second = (
        quietly(tmp_path / name, "--trainer.max_epochs", 1, "--trainer.precision", "bf16-mixed") for name in "ab"
    )
    assert all(map(torch.equal, first.model.state_dict().values(), second.model.state_dict().values()))
    last = tmp_path / "a/checkpoints/last.ckpt"
    started = quietly(
        tmp_path / "c", "--config", "demo_adv", "--model.init_from", last, "--model.lr", 0, "--trainer.max_epochs", 1
    )
    assert all(map(torch.equal, started.model.network.parameters(), pcinterp.load_network(last).parameters()))
    with pytest.raises(pcinterp.InputError, match="holds a run already"):
        quietly(tmp_path / "a")
    with pytest.raises(pcinterp.InputError, match=r"config\.yaml"):  # and that file is still the run's
        train(["--out", str(tmp_path / "a"), "--ckpt_path", str(last), "--trainer.logger", "false"])
    train(["--config", str(tmp_path / "a/config.yaml"), "--ckpt_path", str(last), "--trainer.max_epochs", "2"])
    assert torch.load(last, weights_only=True)["global_step"] == 6


def test_training_and_analysing_an_own_model(tmp_path):
    data = save_clouds(tmp_path / "clouds.npz", 12)
    own = [
        "--model.arch",
        "examples.pyg_model:GraphNet",
        "--model.adapter",
        "{input: pyg}",
        "--model.options",
        "{num_classes: 3}",
    ]
    train(
        [
            *own,
            "--data.root",
            str(data),
            "--data.num_points",
            "48",
            "--trainer.max_epochs",
            "1",
            "--trainer.logger",
            "false",
            "--out",
            str(tmp_path),
        ]
    )
    arguments = [
        "analyze",
        str(tmp_path / "checkpoints/best.ckpt"),
        str(data),
        "--regions",
        "4",
        "--allow-low-accuracy",
        "--out",
        str(tmp_path / "out"),
    ]
    with pytest.raises(SystemExit, match="--model"):
        main(arguments)
    main([*arguments, "--model", "examples.pyg_model:GraphNet"])
    assert summary_of(tmp_path / "out")["clouds"] == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "absent"], "absent"),
        (["--model.arch", "resnet"], "resnet"),
        (["--data.root", "nowhere"], "nowhere: no such"),
        (["--bogus", "1"], "bogus"),
    ],
)
def test_bad_arguments_get_one_line(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message) as stop:
        main(["train", "--trainer.logger", "false", "--out", str(tmp_path), *arguments])
    assert "\n" not in str(stop.value)


def test_weights_for_other_classes_are_refused(tmp_path):
    start = [
        "--model.init_from",
        save_checkpoint(tmp_path / "net.ckpt", classes="uvwxyz"),
        "--model.options",
        json.dumps(SMALL["pointnet"]),
    ]
    with pytest.raises(pcinterp.InputError, match="trained on the classes u, v"):
        train([*map(str, start), "--trainer.logger", "false", "--out", str(tmp_path)])


def test_the_study_runs_from_training_to_comparison_and_resumes(tmp_path):
    listed(tmp_path / "data", np.save)
    training = "--trainer.max_epochs 1 --data.num_points 32 --trainer.logger false"
    analysis = "--regions 3 --clouds 2 --transforms scale --allow-low-accuracy"
    arguments = [
        "--modelnet10",
        tmp_path / "data",
        "--networks",
        "gcnn_adv",
        f"--train-args={training}",
        f"--analyze-args={analysis}",
    ]
    outputs = [python("-m", "pcinterp", "study", *arguments, "--out", tmp_path / "study") for _ in range(2)]
    assert [output.count("$ pcinterp train") for output in outputs] == [2, 0]
    assert "gcnn_adv" in (tmp_path / "study/modelnet10/comparison.html").read_text()


def test_the_dashboard_names_the_keys_that_are_logged():
    sections = {section.name: section.panels for section in build_workspace("team", "project").sections}
    assert [panel.y for panel in sections["Sensitivity"]] == [[f"sensitivity/{name}"] for name in TRANSFORMS]
