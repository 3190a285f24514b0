import csv
import json

import numpy as np
import pytest
import torch

import pcinterp
from pcinterp.estimators import kriging
from pcinterp.estimators.attribution import shapley_plan
from pcinterp.pipeline.ranks import share_out
from pcinterp.pipeline.workers import Workers
from pcinterp.report.records import CURVES
from tests.support import BRIEF, FEW_POSES, Counting, Pooled, assert_same, cloud, small_network, summary_of

CLOUDS = torch.stack([cloud(seed=seed) for seed in range(2)])


@pytest.fixture(scope="module")
def report():
    return pcinterp.analyze(small_network(), CLOUDS, [0, 2], regions=8, poses=FEW_POSES)


def test_quick_has_every_measure():
    summary = pcinterp.analyze(network := Counting(), CLOUDS[:1], [1]).summary()
    assert summary["coalitions"] <= network.clouds < 1.01 * summary["coalitions"] < 62_000
    assert summary["preset"] == "quick" and summary["route"] == "dense"
    for measure in ("sensitivity", "correlation", "non_smoothness"):
        assert len(summary[measure]) == 6 and all(entry["stderr"] > 0 for entry in summary[measure].values())
    for name in CURVES:
        curve = summary["interaction"][name]
        assert (curve["orders"][0], curve["orders"][-1], len(curve["mean"])) == (0, 30, 6)
        assert curve["stderr"][0] < 1e-9 and curve["stderr"][-1] < 1e-9


def test_figures_equal_those_built_from_the_public_pieces():
    network, points = small_network(), CLOUDS[0]
    report = pcinterp.analyze(network, [points], [1], "paper", num_regions=5, transforms=["scale", "rotation"])
    regions = pcinterp.partition(points, 5)
    games = [pcinterp.RegionGame(network, points * factor, 1, regions) for factor in torch.linspace(0.5, 2, 30)]
    shapley = np.stack([pcinterp.shapley(game).values for game in games])
    summary, result = report.summary(), report.clouds[0]
    assert summary["sensitivity"]["scale"]["mean"] == pytest.approx(
        np.ptp(shapley, axis=0).mean() / np.abs(shapley).sum(1).mean(), rel=1e-4
    )
    rotation = result.transforms["rotation"]
    region = result.measures["rotation"]["sensitivity"][0].argmax()
    means = torch.stack([points[regions == i].mean(0) for i in range(5)])
    others = [j for j in range(5) if result.adjacency[region, j] and j != region] or [
        (means - means[region]).norm(dim=1).argsort()[1]
    ]
    original = pcinterp.RegionGame(network, points, 1, regions)
    turned = pcinterp.RegionGame(
        network, result.shown["rotation"][0], rotation.predicted[rotation.full.argmin()], regions
    )
    expected = {
        "original": pcinterp.interactions(original).values,
        "adversarial_predicted": pcinterp.interactions(turned).values,
        "most_sensitive_region": pcinterp.interactions(original, pairs=[(region, int(j)) for j in others]).values.mean(
            0
        ),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(summary["interaction"][name]["mean"], values.abs(), atol=1e-5)


@pytest.mark.parametrize("arch", ["pointnet", "pointconv"])
def test_the_callers_global_modes_change_nothing(arch):
    network, settings = small_network(arch), {"num_regions": 9, "transforms": ["scale"], "preset": "monitor"}
    expected = pcinterp.analyze(network, CLOUDS, [0, 2], **settings).summary()
    shapley_plan.cache_clear()
    kriging._block.cache_clear()  # so that the plan is made anew under those modes
    try:
        torch.set_float32_matmul_precision("medium")
        torch.set_default_dtype(torch.float64)
        with torch.inference_mode(), torch.autocast("cpu"):
            assert_same(pcinterp.analyze(network, CLOUDS, [0, 2], **settings).summary(), expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.set_default_dtype(torch.float32)


def test_summary_error_bars_match_the_scatter_over_seeds():
    network, settings = Pooled().eval(), BRIEF | {"transforms": ["rotation"], "regions": 16}
    summaries = [pcinterp.analyze(network, CLOUDS[:1], [0], seed=seed, **settings).summary() for seed in range(25)]
    for measure in ("sensitivity", "correlation", "non_smoothness"):
        means, errors = np.array([[s[measure]["rotation"][key] for key in ("mean", "stderr")] for s in summaries]).T
        assert 0.55 < means.std() / errors.mean() < 1.6


def test_saving_and_loading(report, tmp_path):
    report.save(tmp_path)
    assert summary_of(tmp_path) == report.summary() == pcinterp.Report.load(tmp_path).summary()
    shapley = [np.load(tmp_path / "attributions.npz")[f"{i}/transforms/rotation/shapley"] for i in range(2)]
    recomputed = np.concatenate([np.ptp(phi, axis=0) / np.abs(phi).sum(1).mean() for phi in shapley])
    with (tmp_path / "regions.csv").open() as file:
        np.testing.assert_allclose([float(row["rotation_sensitivity"]) for row in csv.DictReader(file)], recomputed)
    assert report.summary()["sensitivity"]["rotation"]["mean"] == pytest.approx(recomputed.mean())


def test_a_constant_network_gives_nulls_with_reasons(tmp_path):
    pcinterp.analyze(lambda x: torch.tensor([2.0, 5]).expand(len(x), 2), CLOUDS, [0, 1], num_regions=7, out=tmp_path)
    summary = summary_of(tmp_path)
    for measure in ("sensitivity", "correlation", "non_smoothness"):
        assert all(
            entry["mean"] is None and "does not depend" in entry["reason"] for entry in summary[measure].values()
        )
    assert (
        not any(summary["interaction"]["original"]["resolved"])
        and summary["interaction"]["most_sensitive_region"]["reason"]
    )


@pytest.mark.parametrize("extent", [(1, 1, 0), (1, 0, 0), (1000, 1000, 1000)], ids=["flat", "collinear", "millimetres"])
def test_degenerate_clouds(extent, tmp_path):
    pcinterp.analyze(Pooled(), CLOUDS[:1] * torch.tensor(extent), [0], num_regions=6, poses=FEW_POSES, out=tmp_path)
    assert all(entry["mean"] >= 0 for entry in summary_of(tmp_path)["sensitivity"].values())


def test_own_partitions_and_transforms(tmp_path):
    def mirror(points):
        return torch.stack([points, points * torch.tensor([-1, 1, 1])])

    clouds, parts = [cloud(50), cloud(70).numpy()], [torch.arange(50) % 3 * 10, np.arange(70) % 4]
    report = pcinterp.analyze(Pooled(), clouds, [0, 1], regions=parts, transforms=["rotation", mirror], out=tmp_path)
    assert [result.transforms["mirror"].shapley.shape for result in report.clouds] == [(2, 3), (2, 4)]
    np.testing.assert_allclose(
        report.clouds[0].transforms["mirror"].shapley[0], report.clouds[0].original.shapley[0], atol=1e-6
    )
    assert json.loads((tmp_path / "settings.json").read_text())["settings"]["transforms"] == ["rotation", "mirror"]


def test_normals_turn_with_the_cloud():
    def invariant(points):
        return (points[..., :3] * points[..., 3:]).sum(-1).amax(1)

    points = torch.cat([cloud(), torch.nn.functional.normalize(cloud(seed=1), dim=1)], 1)[None]
    network, settings = (
        pcinterp.wrap(invariant, output="logits"),
        {"num_regions": 5, "transforms": ["rotation"], "interactions": False},
    )
    means = [
        pcinterp.analyze(network, points, [1], normals=n, **settings).summary()["sensitivity"]["rotation"]["mean"]
        for n in (None, False)
    ]
    assert means[0] < 1e-5 and means[1] > 1e-2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0]}, "2 clouds but 1 labels"),
        ({"labels": [0, 3]}, "cloud_1: the label"),
        ({"budget": 50}, "too small"),
        ({"interaction_budget": 50}, "too small"),
        ({"transforms": ["shear"]}, "shear"),
        ({"names": ["a", "a"]}, "two clouds"),
        ({"points": CLOUDS[None], "labels": 0}, "must have the shape"),
        ({"labels": [0, 0.5]}, "whole number"),
        ({"labels": ["a", "b"]}, "no class 'a'.*class_names"),
        ({"budget": 1000.5}, "whole number"),
        ({"regions": "many"}, "regions"),
        ({"seed": None}, "seed"),
    ],
)
def test_bad_arguments_are_refused_before_the_work(change, message):
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.analyze(network := Counting(), **{"points": CLOUDS, "labels": [0, 1]} | change)
    assert network.clouds < 200


def test_three_clouds_keep_eight_ranks_busy(monkeypatch):
    balances, complete = [], Workers.complete

    def spy(workers, pieces, bar):
        sizes = [piece.size for piece in pieces]
        loads = [sum(sizes[own]) for own in share_out(sizes, 8)]
        assert sum(loads) == sum(sizes)
        balances.append((np.mean(loads), max(loads)))
        return complete(workers, pieces, bar)

    monkeypatch.setattr(Workers, "complete", spy)
    pcinterp.analyze(lambda x: x.amax(1), [cloud(40, seed) for seed in range(3)], [0, 1, 2])
    even, longest = np.sum(balances, 0)
    assert even / longest > 0.85


def test_faithfulness_follows_the_attributions():
    network, points = Pooled().eval(), cloud()
    (result,) = pcinterp.analyze(network, points, 1, transforms=[], regions=6, interactions=False).clouds
    game, found = pcinterp.RegionGame(network, points, 1, 6), result.faithfulness
    order = (-result.original.shapley[0]).argsort()
    inserted = torch.tensor(np.stack([np.isin(range(6), order[:k]) for k in range(7)]))
    np.testing.assert_allclose(found.insertion, game(inserted), atol=1e-6)
    np.testing.assert_allclose(found.deletion, game(~inserted), atol=1e-6)
    everything = torch.cartesian_prod(*[torch.tensor([False, True])] * 6)
    by_size = [game(everything[everything.sum(1) == size]).mean() for size in range(7)]
    np.testing.assert_allclose(found.random_insertion, by_size, atol=1e-6)
    assert found.deletion_gain > 0 and found.insertion_gain > 0
