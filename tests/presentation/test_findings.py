"""The sentences say what the numbers support, and no more."""

import re

import numpy as np
import pytest

import pcinterp
from pcinterp.cli.printing import show_report
from pcinterp.presentation.findings import next_steps
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.wording import percent
from tests.presentation.made import made
from tests.support import FEW_POSES, Extent, Pooled, cloud, long_clouds

SPREAD = np.linspace(0.05, 0.3, 10)  # clouds differ far more than the transforms below do
WOBBLE = np.resize([-0.02, 0.02], 10)


def said(report):
    return " ".join(report.findings())


def test_a_small_but_steady_lead_is_ranked_since_clouds_are_paired():
    text = said(made({"blur": SPREAD, "bend": SPREAD + 0.01 + WOBBLE / 10}))
    assert "Attributions move most under bend. Sensitivity to bend is 0.185 (" in text


def test_a_lead_within_the_interval_is_not_ranked():
    assert "do not single out a transform" in said(made({"blur": SPREAD, "bend": SPREAD + 0.005 + WOBBLE}))
    tied = said(made({"blur": SPREAD, "bend": SPREAD + 0.005 + WOBBLE, "dent": SPREAD / 9}))
    assert "most under bend and blur, and these clouds do not single one out" in tied


def test_one_cloud_has_no_interval_and_no_ranking():
    report = made({"blur": [0.1], "bend": [0.3]})
    assert "no interval, so the transforms are not ranked" in said(report) and "move most" not in said(report)
    assert "no interval" in str(report) and not re.search(r"\d \(", str(report))


def test_the_verdict_goes_by_predictions():
    sensitivity = dict.fromkeys(("blur", "bend", "dent"), SPREAD)
    clean = np.array([1] * 8 + [0] * 2)
    report = made(sensitivity, {"blur": clean * 0.5, "bend": np.array([0.95] + [1] * 7 + [0] * 2)}, clean)
    assert [str(row[1]) for row in report.table().rows] == ["", "weak point", "rare errors", "holds"]
    assert report.findings()[:4] == [
        "Before any transform, the network classifies 8 of 10 clouds correctly.",
        "The weak point is blur. Accuracy over the poses is 40% under blur.",
        "Some pose of blur changes the prediction for 8 of 8 correctly classified clouds.",
        "No pose of dent changes a correct prediction.",
    ]


def test_a_network_at_chance_gets_no_praise():
    report = made({"blur": SPREAD / 100}, clean=[1] + [0] * 9)
    assert "do not show robustness" in said(report) and "holds" not in str(report) and "No pose" not in said(report)


def test_unlabelled_clouds_are_never_called_right(tmp_path, capsys):
    report = made({"blur": SPREAD, "bend": SPREAD}, {"blur": 0.5}, labelled=False)
    report.save(tmp_path)
    show_report(report, tmp_path, None)
    page = re.sub(r"<(script|style).*?</\1>", "", (tmp_path / "report.html").read_text(), flags=re.DOTALL)
    columns = [name for level in ("cloud", "pose", "transform") for name in report.to_frame(level)]
    for text in (capsys.readouterr().out, page, " ".join(columns)):
        assert not re.search(r"correctly|correct prediction|^correct|accuracy(?! is unknown)", text, re.IGNORECASE)


def test_the_table_shows_the_summarys_intervals_and_no_other_error(reports):
    summary, rows = reports[0].summary(), reports[0].table().rows[1:]
    for name, (_, _, sensitivity, mean, worst) in zip(reports[0].transforms, rows, strict=True):
        entry, accuracy = summary["sensitivity"][name], summary["pose_accuracy"][name]
        shown = [float(word) for word in (sensitivity.text, *sensitivity.span.split(" to "))]
        assert shown == pytest.approx([entry["mean"], *entry["interval"]], rel=0.01, abs=6e-4)
        for cell, kind in ((mean, "mean"), (worst, "worst")):
            assert str(cell) == "{} ({} to {})".format(*map(percent, [accuracy[kind], *accuracy[f"{kind}_interval"]]))
    assert "±" not in str(reports[0])


def test_rounding_hides_no_error():
    assert [percent(share) for share in (0, 0.002, 0.5, 0.9999, 1)] == ["0%", "0.2%", "50%", ">99.9%", "100%"]


def test_adversarial_training_is_advised_for_turns_and_shifts_only():
    report = pcinterp.analyze(Extent(), *long_clouds(3), regions=4, transforms=["spin", "scale"], interactions=False)
    first, second, _ = next_steps(Runs("", [report]))
    assert "scale or spin" in first and "suits spin." in second and "gcnn_adv" in second


@pytest.mark.parametrize(
    ("arch", "poses", "dataset", "last"),
    [
        ("pointnet2", None, "modelnet10", "0.054"),
        ("mine", None, "modelnet10", "0.020 to 0.054"),
        ("pointnet2", FEW_POSES, "modelnet10", None),
        ("pointnet2", None, None, None),
    ],
)
def test_the_paper_is_a_yardstick_only_for_its_own_experiment(arch, poses, dataset, last):
    settings = {"poses": poses, "transforms": ["scale"], "interactions": False, "budget": 200}
    report = pcinterp.analyze(Pooled(), cloud(), 0, "monitor", **settings)
    report.description["network"]["arch"], report.description["data"]["dataset"] = arch, dataset
    table = report.table()
    assert (table.rows[-1][-1] if "paper" in table.header[-1] else None) == last
