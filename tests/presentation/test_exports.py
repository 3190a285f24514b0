"""Frames, figures and files hold the result's own numbers, and users' names stay text in them."""

import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
import trimesh
from matplotlib.figure import Figure

import pcinterp
from pcinterp.cli import main
from pcinterp.presentation.table import Table
from pcinterp.presentation.wording import Cell
from tests.presentation.conftest import NAMES
from tests.support import ROOT


def test_frames_agree_with_each_other_and_with_the_summary(reports):
    report, summary = reports[0], reports[0].summary()
    clouds, classes, regions, poses = map(report.to_frame, ("cloud", "class", "region", "pose"))
    assert [len(frame) for frame in (clouds, classes, regions, poses)] == [4, 3, 4 * 7, 4 * (8 + 4 + 2)]
    assert clouds.name.tolist() == NAMES and classes.scale_sensitivity_low.isna().tolist() == [False, True, True]
    scaled = poses[poses["transform"] == "scale"]
    assert scaled.parameter_factor.tolist() == [0.5, 1, 1.5, 2] * 4
    assert scaled.correct.mean() == pytest.approx(summary["pose_accuracy"]["scale"]["mean"])
    by_hand = [
        np.ptp(own, axis=0).mean() / abs(own).sum(1).mean()
        for own in scaled.filter(like="shapley").values.reshape(4, 4, 7)
    ]
    assert clouds.scale_sensitivity.tolist() == pytest.approx(by_hand)
    assert regions.scale_sensitivity.mean() == pytest.approx(summary["sensitivity"]["scale"]["mean"])
    assert report.to_frame("transform").sensitivity_high[0] == summary["sensitivity"]["rotation"]["interval"][1]
    curves = report.to_frame("faithfulness")
    assert curves[curves.regions == 0].deletion.tolist() == pytest.approx(clouds.value.tolist())
    both = pcinterp.compare({"a": report, "b": reports[1]}).to_frame("cloud")
    assert both.result.tolist() == list("aaaabbbb") and both.value[:4].tolist() == clouds.value.tolist()
    with pytest.raises(pcinterp.InputError, match="`level` must be one of cloud"):
        report.to_frame("poses")


def test_displays_are_short_and_escaped(reports):
    comparison = pcinterp.compare({NAMES[0]: reports[0], "b": reports[1]})
    for thing in (reports[0], reports[0].clouds[0], comparison):
        assert len(repr(thing)) < 160
    for thing in (reports[0], comparison):
        assert len(str(thing).splitlines()) < 20 and "<table" in thing._repr_html_()
        assert "<script" not in thing._repr_html_()


def test_figures_draw_the_numbers(reports):
    report, entries = reports[0], reports[0].summary()["sensitivity"].values()
    (axes,) = pcinterp.plot.by_transform(report).axes
    assert axes.lines[1].get_xdata() == pytest.approx([entry["mean"] for entry in entries])
    bars = np.array(axes.collections[0].get_segments())[..., 0]
    assert bars == pytest.approx(np.array([entry["interval"] for entry in entries]))

    mine = Figure().add_subplot()
    assert pcinterp.plot.attribution_by_pose(report, NAMES[2], "rotation", 5, parameter="y", ax=mine) is mine.figure
    x, y = mine.lines[1].get_data()
    assert set(x.round()) == {-45, 45} and y == pytest.approx(report.clouds[2].transforms["rotation"].shapley[:, 5])


@pytest.mark.parametrize("up", [0, 1, 2])
def test_a_cloud_is_drawn_upright(up):
    pole = np.random.RandomState(0).normal(size=(64, 3)) * np.where(np.arange(3) == up, 1, 0.01)
    picture = pcinterp.explain(lambda x: x.amax(1), pole, regions=3, up="xyz"[up]).plot(elevation=0)
    across, upwards = picture.axes[0].collections[1].get_offsets().T
    assert np.ptp(across) < 0.1 * np.ptp(upwards)
    assert np.sort(upwards) / np.ptp(upwards) == pytest.approx(
        np.sort(pole[:, up] - pole[:, up].mean()) / np.ptp(pole[:, up]), abs=1e-4
    )


def test_what_cannot_be_drawn_is_named(reports):
    report, plot = reports[0], pcinterp.plot
    cases = {
        "no cloud 9": lambda: plot.cloud(report, 9),
        "`transform` must be one of rotation": lambda: plot.robustness(report, "spin"),
        "`pose` must be between 0 and 3": lambda: plot.cloud(report, 0, "scale", 4),
        "kept only for the poses": lambda: plot.cloud(report, 0, "linearity", 7),
        "need a comparison": lambda: plot.differences(report),
        "format 1": lambda: plot.faithfulness(pcinterp.Report.load(ROOT / "tests/formats/1")),
    }
    for message, draw in cases.items():
        with pytest.raises(pcinterp.InputError, match=message):
            draw()


def test_ply_files_open_in_another_library(reports, saved, tmp_path):
    main(["export", str(saved / "=first"), "--colour", "scale", "--out", str(tmp_path)])
    files = sorted(tmp_path.rglob("*"))
    assert [file.name for file in files][1:] == ["1_1_1.ply", "2_x.ply", "3_a_b_c_x.ply"]
    opened, cloud = trimesh.load(files[2]), reports[0].clouds[2]
    fields = opened.metadata["_ply_raw"]["vertex"]["data"]
    assert np.array_equal(opened.vertices, cloud.points) and np.array_equal(fields["scalar_region"], cloud.regions)
    assert fields["scalar_attribution"] == pytest.approx(cloud.original.shapley[0][cloud.regions])
    assert fields["quality"] == pytest.approx(cloud.measures["scale"]["sensitivity"][0][cloud.regions])
    assert opened.colors[fields["quality"].argmax(), :3].tolist() == [0x5B, 0x12, 0x82]
    with pytest.raises(SystemExit, match="--colour must be one of attribution, rotation"):
        main(["export", str(saved / "=first"), "--colour", "red"])


def test_names_stay_text_in_files(saved):
    with (saved / "=first/clouds.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == [NAMES[0], "'=1+1", *NAMES[2:]]
    folder = saved / "comparison"
    assert r"a\_b\&c \$\textbackslash{}x\$ \textless{}i" in (folder / "tables.tex").read_text()
    assert r"a\_b\&c" in (folder / "tables.md").read_text() and "'=first" in (folder / "tables.csv").read_text()
    assert len(list(saved.iterdir())) == 3


def test_exports_are_fit_for_a_paper(saved):
    folder = saved / "comparison"
    for name in ("sensitivity", "correlation", "non_smoothness", "interactions"):
        pdf = (folder / f"{name}.pdf").read_bytes()
        assert (folder / f"{name}.png").read_bytes()[1:4] == b"PNG" and pdf[:4] == b"%PDF" and b"/Type3" not in pdf
    captions = re.findall(r"\\caption\{(.*)\}", "".join(path.read_text() for path in folder.glob("*.tex")))
    assert len(captions) > 20
    assert all(re.search(r"4 (shared )?clouds.*95\\% intervals across clouds", caption) for caption in captions)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX engine")
def test_the_latex_compiles(saved, tmp_path):
    names = ["".join(map(chr, range(start, start + 32))) for start in (0, 32, 64, 96, 160, 192, 224, 944, 0x4E00)]
    rows = [[name, *[Cell("-0.123", "-0.234 to 0.012", starred=True)] * 4] for name in [*names, *"x" * 40]]
    (tmp_path / "hard.tex").write_text(Table(names[2], names[:5], rows, names[1]).to_latex())
    shutil.copytree(saved / "comparison", tmp_path, dirs_exist_ok=True)
    body = r"\input{hard}\input{tables}\clearpage\input{figures}"
    document = rf"\documentclass{{article}}\usepackage{{graphicx}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "too large" not in done.stdout.partition("tables.tex")[2]
