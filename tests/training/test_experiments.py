"""The demo and the study, whose commands run in this process here."""

import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import pytest

import pcinterp
from pcinterp.cli import main
from pcinterp.cli.experiments import command
from tests.data.test_layouts import listed
from tests.support import summary_of

SHORT = "--trainer.max_epochs 1 --data.num_points 32 --trainer.logger false --analysis.every_n_epochs 0"


@pytest.fixture
def commands(monkeypatch):
    def call(words, stdout, stderr):
        seen.append(words[3])
        with redirect_stdout(stdout or sys.stdout):
            main(words[3:])
        return 0

    seen = []
    monkeypatch.setattr(subprocess, "call", call)
    return seen


def test_the_demo_says_a_few_lines_a_stage(tmp_path, capsys, commands):
    small = [*SHORT.split(), "--trainer.limit_train_batches", "1", "--clouds", "2", "--regions", "3"]
    main(["demo", "--out", str(tmp_path), *small])
    stages = capsys.readouterr().out.split("\n[")[1:]
    assert commands == ["train"] * 2 and len(stages) == 5 and all(len(own.splitlines()) <= 7 for own in stages[:4])
    assert f"{summary_of(tmp_path / 'adversarial')['sensitivity']['rotation']['mean']:.3f} (95% interval" in stages[3]
    assert "comparison.html" in stages[4] and "Epoch 0" in (tmp_path / "training.log").read_text()


def test_the_study_runs_from_training_to_comparison_and_resumes(tmp_path, commands):
    listed(tmp_path / "data", np.save)
    arguments = ["study", "--modelnet10", str(tmp_path / "data"), "--networks", "gcnn_adv", "--out", str(tmp_path)]
    arguments += [f"--train-args={SHORT} --model.options '{{widths: [8], embedding: 8, head_widths: [8]}}'"]
    arguments += ["--analyze-args=--regions 3 --clouds 2 --transforms scale --allow-low-accuracy"]
    for _ in range(2):
        main(arguments)
    assert commands == ["train", "train", "analyze", "analyze"]
    assert "gcnn_adv" in (tmp_path / "modelnet10/comparison.html").read_text()


def test_a_command_that_fails_into_a_log_gives_its_cause(tmp_path):
    with pytest.raises(pcinterp.InputError, match=r"invalid choice: 'trian'.*a\.log"):
        command("trian", log=tmp_path / "a.log")
