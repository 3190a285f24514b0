import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcinterp
from benchmarks.toy_games import sparse_polynomial
from pcinterp.estimators.interaction import interaction_plan
from pcinterp.estimators.plans import play


def test_enumeration_gives_the_closed_form():
    game = sparse_polynomial(7, 0)
    torch.testing.assert_close(pcinterp.interactions(game).values, game.mean_interactions())
    torch.testing.assert_close(
        pcinterp.interactions(game, pairs=[(0, 3), (6, 2)]).values, game.interactions()[[0, 6], [3, 2]]
    )


@given(st.integers(2, 18), st.integers(0, 3000), st.integers(0, 9))
def test_the_budget_is_kept(players, spare, seed):
    budget = 2 * players**2 + spare
    for pairs in (None, [(0, 1)]):
        game = sparse_polynomial(players, seed, degree=2)
        estimate = pcinterp.interactions(game, max(budget, 8 * players), seed, pairs)
        assert game.calls <= max(budget, 8 * players)
        # With pair terms alone, no context matters.
        if pairs:
            torch.testing.assert_close(estimate.values[0], game.interactions()[0, 1])


def test_the_end_orders_are_exact_and_the_default_is_a_tenth_of_the_papers_calls():
    estimate = pcinterp.interactions(game := sparse_polynomial(32, 0))
    torch.testing.assert_close(estimate.values[[0, -1]], game.mean_interactions()[[0, -1]])
    assert estimate.values.shape == (31,) and not estimate.stderr[[0, -1]].any() and game.calls <= 124_000


@pytest.mark.parametrize(
    ("budget", "pairs", "bands"),
    [(1000, None, None), (1000, None, 3), (10_000, None, None), (3000, ((3, 0), (3, 5), (3, 9)), None)],
)
def test_intervals_cover(budget, pairs, bands):
    covered = []
    for seed in range(60):
        game, plan = sparse_polynomial(16, seed, terms=300), interaction_plan(16, budget, seed, pairs, bands)
        truth = game.interactions()[3, [0, 5, 9]].mean(0) if pairs else game.mean_interactions()
        estimate = play(game, plan)
        covered.append(((estimate.values - plan.pooling(truth)).abs() <= 1.96 * estimate.stderr + 1e-9)[1:-1])
    assert 0.9 <= torch.stack(covered).double().mean() <= 0.98


def test_correcting_for_the_pairs_drawn_removes_noise_and_adds_no_bias():
    game = sparse_polynomial(16, 0, terms=200, degree=2)  # here all the noise is in which pairs a ring draws
    errors = torch.stack(
        [pcinterp.interactions(game, 10_000, seed).values - game.mean_interactions() for seed in range(60)]
    )
    plain = game.interactions()[~torch.eye(16, dtype=torch.bool)].std(0) / (55 * 16) ** 0.5
    assert (
        errors.std(0).norm() < plain.norm() / 2 and (errors.mean(0).abs() <= 4 * errors.std(0) / 60**0.5 + 1e-12).all()
    )


def test_the_pairs_of_a_region_share_calls():
    plan = interaction_plan(32, 20_000, 0, tuple((0, other) for other in range(1, 6)))
    assert len(plan.coalitions) < 2.4 * plan.corners[..., 0].numel()


@pytest.mark.parametrize(
    ("arguments", "message"), [({"budget": 500}, "too small"), ({"pairs": [(1, 1)]}, "two different")]
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.interactions(sparse_polynomial(32, 0), **arguments)
