"""The built wheel, in an environment of its own, run from a project whose folders have the names of ours."""

import subprocess
import sysconfig
import venv
import zipfile

from tests.support import ROOT, python, summary_of
from tests.training.test_training import assert_has_all_panels

OWN_DATA = """
from pcinterp.recipes.datamodules import CloudData

class Mine(CloudData):
    def __init__(self):
        super().__init__(num_points=40)
"""


def test_the_wheel_runs_every_command(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as content:
        assert {name.partition("/")[0].partition("-")[0] for name in content.namelist()} == {"pcinterp"}
    venv.create(tmp_path / "env")
    python(
        "-m", "pip", "--python", tmp_path / "env", "install", "--no-deps", "--no-index", wheel, env={"PYTHONPATH": None}
    )
    # The dependencies are borrowed, to save a download. A .pth file's folder does not bring its editable installs.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for folder in ("datamodules", "lightning_modules", "configs"):
        (tmp_path / "project" / folder).mkdir(parents=True)
    (tmp_path / "project/datamodules/__init__.py").write_text(OWN_DATA)

    def run(arguments):
        done = subprocess.run(
            [tmp_path / "env/bin/pcinterp", *arguments.split()],
            cwd=tmp_path / "project",
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    output = run("demo --trainer.max_epochs 1 --data.num_points 48 --analysis.every_n_epochs 1 --analysis.clouds 1")
    assert (
        output.strip().endswith("runs/demo/comparison.html")
        and summary_of(tmp_path / "project/runs/demo/normal")["clouds"] == 6
    )
    assert_has_all_panels(tmp_path / "project/runs/demo/training/adversarial")
    assert "Best checkpoint" in run(
        "train --data datamodules.Mine --trainer.max_epochs 1 --trainer.limit_train_batches 1"
    )
