"""The built wheel, in an environment of its own, run from a project whose folders have the names of ours."""

import os
import subprocess
import sysconfig
import venv
import zipfile

from tests.support import ROOT, python, summary_of

OWN_DATA = """
from pcinterp.recipes.datamodules import CloudData

class Mine(CloudData):
    def __init__(self):
        super().__init__(num_points=40)
"""


def test_the_wheel_trains_analyses_and_reports(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as content:
        assert {name.partition("/")[0].partition("-")[0] for name in content.namelist()} == {"pcinterp"}
        shipped = {name.removeprefix("pcinterp/").removeprefix("recipes/") for name in content.namelist()}
    for folder in ("pcinterp", "configs", "datamodules", "lightning_modules"):  # so every command has its files
        files = (path for path in (ROOT / folder).rglob("*.*") if "__pycache__" not in path.parts)
        names = {path.relative_to(ROOT).as_posix().removeprefix("pcinterp/").removeprefix("recipes/") for path in files}
        assert names <= shipped
    venv.create(tmp_path / "env")
    python(
        "-m", "pip", "--python", tmp_path / "env", "install", "--no-deps", "--no-index", wheel, env={"PYTHONPATH": None}
    )
    # The dependencies are borrowed, to save a download. A .pth file's folder does not bring its editable installs.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for folder in ("datamodules", "lightning_modules", "configs"):
        (tmp_path / "project" / folder).mkdir(parents=True)
    (tmp_path / "project/datamodules/__init__.py").write_text(OWN_DATA)

    arguments = "train --config demo --data datamodules.Mine --trainer.max_epochs 1 --trainer.limit_train_batches 1"
    arguments += " --analysis.clouds 1 --analysis.settings.regions 3"
    done = subprocess.run(
        [tmp_path / "env/bin/pcinterp", *arguments.split()],
        cwd=tmp_path / "project",
        env=os.environ | {"PYTHONPATH": "", "PCINTERP_BACKEND": "torch"},  # a new copy would compile its kernels anew
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Best checkpoint" in done.stdout, done.stderr[-3000:]
    (run,) = (tmp_path / "project/runs").iterdir()
    assert summary_of(run / "analysis/epoch_0")["route"] == "collapsed"
    assert (run / "analysis/epoch_0/report.html").exists() and list(run.glob("wandb/offline-run-*/files/media/html"))
