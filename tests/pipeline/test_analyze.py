import csv
import json

import numpy as np
import pytest
import torch

import pcinterp
from pcinterp.estimators import kriging
from pcinterp.estimators.attribution import shapley_plan
from pcinterp.pipeline.workers import Piece, share_out
from pcinterp.report.records import CURVES
from tests.support import Pooled, assert_same, cloud, small_network, summary_of

CLOUDS = torch.stack([cloud(seed=seed) for seed in range(2)])


class Counting(Pooled):
    clouds = 0

    def forward(self, points):
        self.clouds += len(points)
        return super().forward(points)


@pytest.fixture(scope="module")
def report():
    return pcinterp.analyze(small_network(), CLOUDS, [0, 2])


def test_quick_has_every_measure_within_its_budget():
    summary = pcinterp.analyze(network := Counting(), CLOUDS[:1], [1]).summary()
    assert 35_000 < network.clouds <= 50_000 and summary["preset"] == "quick"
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
    network, settings = small_network(arch), {"num_regions": 12, "transforms": ["rotation"]}
    expected = pcinterp.analyze(network, CLOUDS, [0, 2], **settings).summary()
    shapley_plan.cache_clear()
    kriging._block.cache_clear()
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
    network, settings = Pooled().eval(), {"transforms": ["rotation"], "interactions": False, "num_regions": 16}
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"network": small_network(seed=1)}, "other weights"),
        ({"seed": 1}, "seed=0, not 1"),
        ({"points": -CLOUDS}, "other data"),
    ],
)
def test_a_folder_of_other_results_is_refused(tmp_path, change, message):
    arguments = {
        "network": small_network(),
        "points": CLOUDS,
        "labels": [0, 1],
        "num_regions": 4,
        "transforms": ["scale"],
    }
    pcinterp.analyze(**arguments, out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.analyze(**arguments | change).save(tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_smaller_report_does_not_replace_the_only_copy_of_a_larger_one(report, tmp_path):
    report.save(tmp_path)
    with pytest.raises(pcinterp.InputError, match="would be lost"):
        pcinterp.analyze(small_network(), CLOUDS, [0, 2], transforms=["scale"], interactions=False).save(tmp_path)
    assert summary_of(tmp_path) == report.summary()


def test_a_folder_tells_apart_networks_that_have_no_weights(tmp_path):
    settings = {"num_regions": 4, "transforms": ["scale"], "out": tmp_path}
    pcinterp.analyze(lambda x: x.amax(1), CLOUDS, [0, 1], **settings)
    with pytest.raises(pcinterp.InputError, match="scores 'cloud_0' otherwise"):
        pcinterp.analyze(lambda x: x.amin(1), CLOUDS, [0, 1], **settings)


def test_more_clouds_and_transforms_reuse_what_is_there(tmp_path):
    network, settings = Counting(), {"num_regions": 6, "interactions": False}
    pcinterp.analyze(network, CLOUDS[:1], [0], transforms=["rotation"], out=tmp_path, **settings)
    network.clouds = 0
    resumed = pcinterp.analyze(network, CLOUDS, [0, 1], transforms=["rotation", "scale"], out=tmp_path, **settings)
    assert 0 <= network.clouds - 64 * (4 + 17) < 20  # a few passes go to checks
    assert_same(
        resumed.summary(),
        pcinterp.analyze(network, CLOUDS, [0, 1], transforms=["rotation", "scale"], **settings).summary(),
    )


def test_a_constant_network_gives_nulls_with_reasons(tmp_path):
    pcinterp.analyze(lambda x: torch.tensor([2.0, 5]).expand(len(x), 2), CLOUDS, [0, 1], num_regions=10, out=tmp_path)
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
    pcinterp.analyze(Pooled(), CLOUDS[:1] * torch.tensor(extent), [0], num_regions=6, out=tmp_path)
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
        ({"points": CLOUDS[0]}, "list of clouds"),
    ],
)
def test_bad_arguments_are_refused_before_the_work(change, message):
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.analyze(network := Counting(), **{"points": CLOUDS, "labels": [0, 1]} | change)
    assert network.clouds < 20


def test_three_clouds_keep_eight_ranks_busy(monkeypatch):
    from pcinterp.pipeline import analysis

    balances = []

    def spy(pieces, *rest):
        loads = [sum(piece.coalitions for piece in own) for own in share_out(pieces, 8)]
        balances.append(np.mean(loads) / max(loads))
        assert isinstance(pieces[0], Piece)
        return complete(pieces, *rest)

    complete = analysis.complete
    monkeypatch.setattr(analysis, "complete", spy)
    pcinterp.analyze(Pooled(), [cloud(40, seed) for seed in range(3)], [0, 1, 2])
    assert len(balances) == 2 and min(balances) > 0.85
