"""What a comparison may claim, how wide its intervals are, and what it refuses."""

import csv

import numpy as np
import pytest
from scipy import stats

import pcinterp
from pcinterp.cli import main
from pcinterp.presentation.differences import between_shares
from pcinterp.presentation.runs import seed_margin, widened
from pcinterp.report.intervals import interval
from tests.presentation.conftest import CLOUDS
from tests.presentation.made import made
from tests.support import BRIEF, ROOT, Pooled

pytestmark = pytest.mark.usefixtures("without_images")

RANDOM = np.random.RandomState(0)
FIRST, NOISE = RANDOM.uniform(0.1, 0.3, 12), RANDOM.normal(0, 0.01, 12)


def difference(comparison, measure="sensitivity"):
    return comparison.to_frame("difference").set_index("measure").loc[measure]


def said(**results):
    return " ".join(pcinterp.compare(results).findings())


@pytest.mark.parametrize("gap", [-0.03, 0.0, 0.03])
def test_a_difference_has_students_interval_on_the_shared_clouds(gap):
    second = FIRST + gap + NOISE - NOISE[2:].mean()
    comparison = pcinterp.compare({"a": made({"t": FIRST}), "b": made({"t": [*second[2:], 0.4]}, first_cloud=2)})
    row, text = difference(comparison), " ".join(comparison.findings())
    expected = stats.ttest_rel(second[2:], FIRST[2:]).confidence_interval()
    assert (row.clouds, row.difference, row.low, row.high) == pytest.approx((10, gap, *expected))
    assert row.margin == pytest.approx(expected.high - gap) and row.clear == bool(gap)
    assert {-0.03: "b is less sensitive than a", 0: "do not tell b from a", 0.03: "b is more sensitive"}[gap] in text
    assert "do not hold the same clouds" in comparison.warnings[0]


def test_presets_of_other_precision_must_differ_by_more_than_that():
    first, second = made({"t": FIRST}), made({"t": FIRST * 1.1})
    assert "more sensitive" in said(a=first, b=second)
    second.settings["preset"] = "monitor"
    assert "do not tell" in said(a=first, b=second)


def test_too_few_shared_clouds_rank_nothing(tmp_path):
    first = made({"t": FIRST})
    assert "no interval, so b and a are not ranked" in said(a=first, b=made({"t": [0.4]}))
    apart = pcinterp.compare({"a": first, "b": made({"t": FIRST / 3}, first_cloud=50)})
    assert "shares no cloud" in apart.findings()[0] and "*" not in str(apart)
    assert "difference from a" not in (apart.save(tmp_path).parent / "tables.md").read_text().split("###", 2)[2]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("labelled", [True, False])
def test_an_untrained_network_is_never_the_more_robust(order, labelled):
    """Here it is the less sensitive one, and is even right more often over the poses."""
    lucky = [1, 0, 0, 0] * 10
    trained = made({"t": np.tile(FIRST[:10], 4)}, {"t": 0.0}, labelled=labelled)
    untrained = made({"t": np.tile(FIRST[:10], 4) / 2}, clean=lucky if labelled else 1, labelled=labelled)
    text = said(**dict([("trained", trained), ("untrained", untrained)][::order]))
    assert "sensitive than" in text and " robust than" not in text
    assert ("no merit of untrained" if labelled else "does not show robustness") in text


def test_robustness_is_credited_for_right_answers():
    text = said(a=made({"t": FIRST / 2}, {"t": 0.2}), b=made({"t": FIRST}, {"t": 0.9}))
    assert "b is more robust than a to t (90% against 20%)" in text and "no merit of a, which is less accurate" in text


def test_seeds_widen_the_intervals():
    """On every cloud each seed is off by its own amount, which clouds alone cannot show."""
    offsets = {"a": [0.0, 0.02, 0.04], "b": [0.01, 0.04, 0.1]}
    seeds = {name: [made({"t": FIRST + x}, network=i) for i, x in enumerate(own)] for name, own in offsets.items()}
    assert difference(pcinterp.compare({name: own[0] for name, own in seeds.items()})).clear
    pooled = pcinterp.compare(seeds)
    row, welch = difference(pooled), stats.ttest_ind(offsets["b"], offsets["a"], equal_var=False).confidence_interval()
    assert (row.low, row.high) == pytest.approx(welch) and not row.clear
    own = pooled.to_frame("transform").iloc[0]
    margins = stats.t.ppf(0.975, 11) * stats.sem(FIRST), stats.t.ppf(0.975, 2) * stats.sem(offsets["a"])
    assert (own["mean"], own["mean"] - own.low, own.seeds) == pytest.approx(
        (FIRST.mean() + 0.02, np.hypot(*margins), 3)
    )
    assert "across clouds and training seeds" in str(pooled)


@pytest.mark.parametrize(("seed_spread", "cloud_spread"), [(1, 0.2), (0.2, 1), (1, 1)])
def test_intervals_over_seeds_and_clouds_cover(seed_spread, cloud_spread):
    random, covered = np.random.RandomState(0), []
    for _ in range(400):
        table = (
            random.normal(0, seed_spread, (3, 1)) + random.normal(0, cloud_spread, 10) + random.normal(0, 0.3, (3, 10))
        )
        low, high = widened(table.mean(), interval(table.mean(0)), seed_margin(table.mean(1)))
        covered.append(low < 0 < high)
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("poses", [1, 50])
@pytest.mark.parametrize("gap", [0, 0.2])
def test_intervals_of_differences_in_accuracy_cover(poses, gap):
    random, covered = np.random.RandomState(0), []
    for _ in range(400):
        ease = random.beta(2, 1, 10) * 0.8
        low, high = between_shares(*(random.binomial(poses, ease + own) / poses for own in (0, gap)))["interval"]
        covered.append(low <= gap <= high)
    assert np.mean(covered) > 0.93


def test_the_command_names_and_pools(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pcinterp.presentation.report_page.report_page", lambda result: "")
    for seed in range(3):
        made({"t": FIRST + seed / 100}, network=seed).save(tmp_path / str(seed))
    folders = [str(tmp_path / name) for name in "012"]
    main(["compare", *folders, "--names", "base", "ours", "base", "--out", str(tmp_path)])
    with (tmp_path / "tables.csv").open() as file:
        base, ours, *_ = csv.DictReader(file)
    assert [(row["result"], row["seeds"]) for row in (base, ours)] == [("base", "2"), ("ours", "1")]
    assert float(base["mean"]) == pytest.approx(FIRST.mean() + 0.01) and "do not tell ours" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="3 results but 1 in --names"):
        main(["compare", *folders, "--names", "base"])


def test_by_class():
    frame = pcinterp.compare({"a": made({"t": FIRST})}).to_frame("class").set_index(["class", "measure"])
    assert frame.loc[("b", "sensitivity"), "mean"] == pytest.approx(FIRST[[1, 11]].mean())
    assert np.isnan(frame.loc[("c", "sensitivity"), "low"])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"estimator": "permutation"}, "estimator"),
        ({"budget": 128}, "budget"),
        ({"labels": [0, 2]}, "other classes"),
        ({"regions": 13}, "12 and 13 regions"),
        ({"transforms": {"t": lambda points: [points, points * 3]}}, "poses under t"),
        ({"transforms": ["scale"]}, "no transform in common"),
    ],
)
def test_results_that_measure_different_things_are_refused(changes, reason, tmp_path, monkeypatch):
    monkeypatch.setattr("pcinterp.presentation.report_page.report_page", lambda result: "")
    usual = BRIEF | {"labels": [0, 1], "regions": 12, "transforms": {"t": lambda points: [points, points * 2]}}
    first, second = (
        pcinterp.analyze(Pooled(), CLOUDS[:2], out=tmp_path / name, **usual | own)
        for name, own in (("a", {}), ("b", changes))
    )
    for results in ({"a": first, "b": second}, {"seeds": [first, second]}):
        with pytest.raises(pcinterp.InputError, match=reason):
            pcinterp.compare(results)
    with pytest.raises(SystemExit, match=reason):
        main(["compare", str(tmp_path / "a"), str(tmp_path / "b"), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_two_later_results_are_checked_against_each_other():
    first, second, third = made({"t": FIRST}), *(made({"t": FIRST}, first_cloud=50) for _ in range(2))
    third.clouds[0].regions[:] = np.arange(8) // 2
    with pytest.raises(pcinterp.InputError, match="b and c cannot be ranked"):
        pcinterp.compare({"a": first, "b": second, "c": third})


def test_bad_requests_are_named():
    report = made({"t": FIRST})
    cases = [({}, "give the results"), ({"a": []}, "a report or a folder"), ({"a": 3}, "a report or a folder")]
    cases += [({"a": [report, report]}, "same network"), (["x", "x"], "given twice"), (["nowhere"], "no finished")]
    for results, message in cases:
        with pytest.raises(pcinterp.InputError, match=message):
            pcinterp.compare(results)


def test_somebody_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "tables.tex").write_text("mine")
    with pytest.raises(pcinterp.InputError, match=r"already holds a tables\.tex"):
        pcinterp.compare([made({"t": FIRST})]).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_released_result_compares_with_a_new_one(tmp_path):
    folder = ROOT / "tests/formats/1"
    old = pcinterp.Report.load(folder)
    (cloud,) = old.clouds
    poses = {key: value for own in old.description["transforms"].values() for key, value in own["settings"].items()}
    settings = {"regions": len(cloud.adjacency), "transforms": old.transforms, "poses": poses}
    new = pcinterp.analyze(folder / "network.ckpt", cloud.points, cloud.label, **settings)
    comparison = pcinterp.compare({"old": folder, "new": new})
    assert comparison.to_frame("difference").difference.abs().max() < 1e-3
    assert set(comparison.to_frame("faithfulness").result) == {"new"} and comparison.save(tmp_path).exists()
