"""Offline runs, read back as W&B would upload them."""

import json

import numpy as np
import pytest
import wandb
from pytorch_lightning.loggers import WandbLogger

import pcinterp
from pcinterp.cli import main
from pcinterp.cli.dashboard import build_workspace
from pcinterp.presentation.wandb_panels import STEP_KEY, run_mode
from pcinterp.recipes.training_cli import train
from pcinterp.report.pairing import by_content, mismatches
from tests.support import FEW_POSES, assert_same, summary_of
from tests.training.helpers import (
    KEY,
    SAMPLES,
    TINY,
    OfflineRun,
    fit,
    logged_csv,
    make_callback,
    make_module,
    make_trainer,
)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A run of one epoch that was resumed for another, which only the final analysis measures."""
    out, settings = tmp_path_factory.mktemp("run"), json.dumps({"regions": 4, "poses": FEW_POSES})
    analysis = ["--analysis.clouds", "2", "--analysis.settings", settings, "--data.up", "y", "--seed_everything", "7"]
    train([*TINY, *analysis, "--trainer.max_epochs", "1", "--analysis.every_n_epochs", "1", "--out", str(out)])
    for folder in out.glob("wandb/offline-run-*"):  # they are named by the second in which they begin
        folder.rename(folder.with_name("offline-run-0"))
    longer = ["--trainer.max_epochs", "2", "--analysis.every_n_epochs", "5"]
    train(["--config", str(out / "config.yaml"), "--ckpt_path", "last", *longer])
    return out


@pytest.fixture(scope="module")
def runs(out):
    return OfflineRun.all_in(out)


def test_a_resume_carries_on_the_run_whose_config_says_what_it_is(runs):
    first, second = runs
    assert first.id == second.id and [run.config["trainer"]["max_epochs"] for run in runs] == [1, 2]
    config = second.config
    assert (config["arch"], config["optimizer"], config["lr"], config["seed_everything"]) == ("gcnn", "adamw", 0.01, 7)
    assert (config["root"], config["num_points"], config["num_classes"]) == ("shapes", 32, 6)
    assert (config["analysis"]["num_regions"], config["analysis"]["poses"]["rotation"]["rotation_steps"]) == (4, 2)


def test_figures_and_panels_share_the_step_and_epoch_of_validation(runs, out):
    run, summary = runs[1], summary_of(out / "analysis/epoch_1")
    row = run.row(KEY)
    assert (row[STEP_KEY], row["epoch"]) == (run.row("val/accuracy")[STEP_KEY], 1) and row["epoch"] == 1
    assert all(run.row(key) is row for key in ("clouds/table", "clouds/attribution", "report/page", "report/table"))
    rotation, accuracy = summary["sensitivity"]["rotation"], summary["pose_accuracy"]["rotation"]
    keys = [KEY, "interval/sensitivity_rotation_low", "interval/sensitivity_rotation_high"]
    keys += ["pose_accuracy/clean", "pose_accuracy/rotation_mean", "pose_accuracy/rotation_worst"]
    expected = [rotation["mean"], *rotation["interval"], accuracy["clean"], accuracy["mean"], accuracy["worst"]]
    assert_same([row[key] for key in keys], expected)
    table = json.loads(run.file("report/table"))
    first = dict(zip(table["columns"], table["data"][0], strict=True))
    columns = ("transform", "sensitivity", "sensitivity_high", "worst_accuracy")
    assert_same([first[name] for name in columns], ["rotation", expected[0], expected[2], expected[-1]])
    assert run.file("report/page") == (out / "analysis/epoch_1/report.html").read_text()
    assert "summary.json" in run.artifacts[f"analysis-{run.id}"]


def test_interaction_curves_of_all_epochs_are_in_one_chart(runs, out):
    lines = json.loads(runs[1].file("interaction/original_by_epoch_table"))["data"]
    for epoch in (0, 1):
        expected = summary_of(out / f"analysis/epoch_{epoch}")["interaction"]["original"]["mean"]
        assert_same([value for _, name, value in lines if name == f"epoch {epoch}"], expected)


def test_clouds_stand_upright(runs, out):
    coloured = np.array(json.loads(runs[1].file("clouds/attribution")))
    points = pcinterp.Report.load(out / "analysis/epoch_1").clouds[0].points
    np.testing.assert_allclose(coloured[:, 2], points[:, 1], atol=1e-4)
    assert np.linalg.det(np.linalg.lstsq(points, coloured[:, :3])[0]) > 0.99 and 1 < coloured[:, 3:].max() <= 255


def test_the_dashboard_shows_only_keys_that_were_logged(runs):
    shown = set()
    for panel in (panel for section in build_workspace("team", "project").sections for panel in section.panels):
        table = getattr(panel, "table_name", None) or getattr(panel, "query", {}).get("summaryTable", {}).get(
            "tableKey"
        )
        shown.update([table] if table else getattr(panel, "media_keys", None) or [panel.x, *panel.y])
    logged = {key.partition(".")[0] for row in runs[1].rows for key in row}
    assert {KEY, "interval/sensitivity_rotation_high", "pose_accuracy/scale_worst", "report/page"} <= shown <= logged


def test_the_command_gives_the_callback_s_result(out, tmp_path):
    same = ["--split", "val", "--preset", "monitor", "--clouds", "2", "--regions", "4", "--up", "y"]
    same += [word for pose in FEW_POSES.items() for word in ("--pose", "{}={}".format(*pose))]
    checkpoint = str(out / "checkpoints/last.ckpt")
    main(["analyze", checkpoint, "shapes", *same, "--allow-low-accuracy", "--wandb", "--out", str(tmp_path)])
    ours, theirs = (pcinterp.Report.load(folder) for folder in (out / "analysis/epoch_1", tmp_path))
    assert_same(ours.summary() | {"warnings": []}, theirs.summary() | {"warnings": []})
    assert by_content(ours).keys() == by_content(theirs).keys() and not list(mismatches(ours, theirs))
    assert ours.description["data"] | {"source": ""} == theirs.description["data"] | {"source": ""}
    assert ours.description["network"] | {"name": "last.ckpt"} == theirs.description["network"]
    (run,) = OfflineRun.all_in(tmp_path)
    assert run.row(KEY) is run.row("clouds/attribution") is run.row("interaction/curves_table")
    assert len(logged_csv(out, KEY)) == 1


def test_a_logger_of_one_s_own_may_have_any_id(tmp_path):
    logger = WandbLogger(save_dir=tmp_path, id="pointnet_lr=0.001")
    trainer = make_trainer(tmp_path, [make_callback(save=True)], max_epochs=1, logger=logger, log_every_n_steps=1)
    try:
        trainer.test(fit(trainer, make_module()), trainer.val_dataloaders, verbose=False)
    finally:
        wandb.finish()
    (run,) = OfflineRun.all_in(tmp_path)
    assert {"analysis-pointnet_lr-0.001", "test_analysis-pointnet_lr-0.001"} <= run.artifacts.keys()
    for prefix in ("", "test_"):
        rows = [run.row(key) for key in (f"{prefix}{KEY}", f"{prefix}clouds/table")]
        assert len({(row[STEP_KEY], row["epoch"]) for row in rows}) == 1
    np.testing.assert_allclose(np.array(json.loads(run.file("clouds/attribution")))[:, :3], SAMPLES[0][0], atol=1e-4)


def test_with_no_key_it_runs_offline_and_says_how_to_sync(tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setattr(wandb, "login", lambda **options: False)
    assert run_mode(tmp_path) == "offline" and "wandb sync" in caplog.text
