"""Filling in a table of poses by coalitions, against the full table."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcinterp
from benchmarks.sharing import PLAN, block_of, filled
from pcinterp.estimators.attribution import shapley_plan
from pcinterp.estimators.sharing.staircase import order_games, staircase
from pcinterp.metrics import functional
from pcinterp.pipeline.settings import Settings
from tests.support import SHARED, Counting, Pooled, cloud, needs_shared, reference_cloud


@pytest.mark.parametrize(
    ("players", "budget", "estimator"), [(5, 32, "kriging"), (9, 200, "permutation"), (12, 300, "kriging")]
)
def test_a_plans_weights_give_its_estimates(players, budget, estimator):
    plan = shapley_plan(players, budget, 0, estimator)
    values = torch.randn(3, len(plan.coalitions), dtype=torch.float64)
    torch.testing.assert_close(values @ plan.weights(), plan.estimate(values).values)


@given(st.integers(1, 300), st.integers(0, 40_000), st.integers(0, 9_000))
def test_a_staircase_keeps_its_budget_and_only_grows_with_it(games, passes, more):
    plan = shapley_plan(12, 300, 0)
    counts = staircase(plan, games, passes)
    assert counts.max() <= 300 and counts.min() >= 2 and (counts.diff() <= 0).all()
    assert counts.sum() == np.clip(passes, 2 * games, 300 * games)
    assert (staircase(plan, games, passes + more) >= counts).all()


def test_games_are_played_far_ones_first_and_repeats_only_once():
    places = torch.tensor([0.0, 1, 8, 0, 4, 8])[:, None]
    order, rows = order_games(torch.cdist(places, places).double())
    assert order.tolist() == [0, 2, 4, 1] and rows.tolist() == [3, 1, 0, 2, 1]


@pytest.mark.parametrize(("preset", "most"), [("monitor", 17_000), ("quick", 50_000)])
def test_every_preset_measures_the_papers_poses_within_its_passes(preset, most):
    report = pcinterp.analyze(network := Counting(), cloud(), 1, preset, interactions=False)
    assert 0.9 * most < network.clouds <= most
    for name, poses in (("rotation", 216), ("translation", 216), ("scale", 30)):
        found = report.clouds[0].transforms[name]
        assert found.shapley.shape == (poses, 32)
        np.testing.assert_allclose(found.shapley.sum(1), found.full - found.empty, atol=1e-9)
    rotation = report.clouds[0].transforms["rotation"]
    turned = torch.nn.functional.pad(cloud(), (0, 1), value=1.0) @ torch.from_numpy(rotation.matrices).float()
    exact = network.eval()(turned).softmax(1)[:, 1].logit().detach()
    np.testing.assert_allclose(rotation.full, exact, atol=1e-5)


def test_the_paper_preset_keeps_within_its_passes_on_the_longest_walks():
    settings = Settings("paper")
    sizes = zip(settings.transforms, (216, 216, 30, 100, 100, 100), strict=True)
    assert 1024 + sum(settings.passes_for(transform, poses, 32) for transform, poses in sizes) < 149_000


def test_a_network_that_is_invariant_gets_zero():
    model = Pooled().eval()
    report = pcinterp.analyze(
        lambda x: model(x - x.mean(1, keepdim=True)), cloud(), 1, "monitor", transforms="translation"
    )
    assert report.summary()["sensitivity"]["translation"]["mean"] < 1e-5


def shear(points):
    return [points + slope * points[:, 2:] * torch.tensor([1, 0, 0]) for slope in torch.linspace(-2, 2, 60)]


def unrelated(points):
    return points + 0.1 * torch.randn(30, *points.shape)


@pytest.mark.parametrize(("transform", "share", "error"), [(shear, 0.3, 0.15), (unrelated, 1, 1e-6)])
def test_a_users_transform_shares_what_it_can_and_loses_nothing_otherwise(transform, share, error):
    settings = {"transforms": [transform], "interactions": False, "regions": 16}
    model = Pooled().eval()
    shared, full = (pcinterp.analyze(model, cloud(), 1, full_table=whole, **settings) for whole in (False, True))
    found, expected = (report.clouds[0].measures[transform.__name__]["sensitivity"][0] for report in (shared, full))
    assert shared.summary()["coalitions"] <= share * full.summary()["coalitions"]
    assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


def sheared_and_shifted(points):
    return [pose + shift for pose in shear(points)[::6] for shift in torch.linspace(-2, 2, 12)]


@pytest.mark.parametrize(("transform", "undone"), [("translation", (1, 1, 0)), (sheared_and_shifted, (1, 1, 1))])
def test_a_direction_that_the_network_ignores_adds_nothing(transform, undone):
    model = Pooled().eval()

    def network(points):
        return model(points - points.mean(1, keepdim=True) * torch.tensor(undone))

    settings = {"transforms": [transform], "interactions": False}
    reports = (pcinterp.analyze(network, cloud(), 1, full_table=whole, **settings) for whole in (False, True))
    found, expected = (next(iter(report.summary()["sensitivity"].values()))["mean"] for report in reports)
    assert found == pytest.approx(expected, rel=0.08)


@needs_shared
def test_quick_gives_the_figures_of_the_reference_tables():
    ratios, correlation_gaps, originals = [], [], {}
    for path in sorted((SHARED / "reference/poses").glob("*.npz")):
        network, name, kind = path.stem.split("-")
        points, label = reference_cloud(name)
        if (network, name) not in originals:
            loaded = pcinterp.load_network(SHARED / f"checkpoints/{network}.t7", network.removesuffix("_adv"))
            originals[network, name] = pcinterp.RegionGame(loaded, points, label)(PLAN.coalitions)
        table = torch.cat([originals[network, name][None], torch.from_numpy(np.load(path)["values"])]).double()
        estimates = filled(table, block_of(points, kind), "quick"), PLAN.estimate(table[1:])
        found, expected = (functional.sensitivity(estimate.values) for estimate in estimates)
        ratios.append(found.mean() / expected.mean())
        assert abs(ratios[-1] - 1) < 0.12 and (found - expected).norm() < 0.2 * expected.norm(), path.name
        ours, theirs = (float(functional.correlation(estimate.values)) for estimate in estimates)
        correlation_gaps.append(ours - theirs)
    assert len(ratios) == 11 and abs(np.mean(ratios) - 1) < 0.03
    assert abs(np.mean(correlation_gaps)) < 0.015 and np.abs(correlation_gaps).max() < 0.12
