import math
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcinterp
from benchmarks.toy_games import MaxPooled, Polynomial, Voting, additive_with_pairs, sparse_polynomial

FAMILIES = [MaxPooled, Voting, additive_with_pairs, sparse_polynomial]


def squared_error(family, budget, estimator="kriging", seeds=8):
    games = [family(32, seed) for seed in range(seeds)]
    return sum(
        (pcinterp.shapley(game, budget, i, estimator).values - game.shapley()).square().sum()
        for i, game in enumerate(games)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_enumeration_and_closed_forms_equal_the_average_over_all_orders(family):
    game, total = family(5, 0), torch.zeros(5, dtype=torch.float64)
    for ranks in map(torch.tensor, permutations(range(5))):
        total += game(ranks < torch.arange(6)[:, None]).diff()[ranks]
    estimate = pcinterp.shapley(game, 32)
    torch.testing.assert_close(estimate.values, total / math.factorial(5))
    torch.testing.assert_close(game.shapley(), estimate.values)
    assert not estimate.stderr.any()


@given(st.integers(1, 20), st.integers(0, 400), st.integers(0, 9), st.sampled_from(["kriging", "permutation"]))
def test_values_are_efficient_and_the_budget_is_kept(players, spare, seed, estimator):
    game, budget = sparse_polynomial(players, seed, degree=min(players, 6)), 6 * players + spare
    estimate = pcinterp.shapley(game, budget, seed, estimator)
    assert game.calls <= budget and estimate.stderr.isfinite().all()
    assert estimate.values.sum() == pytest.approx(float(game.shapley().sum()), abs=1e-9)


def test_additive_games_are_exact_whatever_their_offset_and_scale():
    game = Polynomial(32, [[i] for i in range(32)] + [[]], np.append(np.arange(32.0) * 1e-3, 1e4))
    estimate = pcinterp.shapley(game, 256)
    torch.testing.assert_close(estimate.values, game.coefficients[:32], atol=1e-9, rtol=0)
    assert estimate.stderr.max() < 1e-5


def test_the_estimator_is_unbiased():
    game = MaxPooled(12, 0)
    estimates = torch.stack([pcinterp.shapley(game, 100, seed).values for seed in range(400)])
    assert ((estimates.mean(0) - game.shapley()).abs() < 4 * estimates.std(0) / 20).all()


@pytest.mark.parametrize("budget", [256, 1024])
@pytest.mark.parametrize("family", FAMILIES)
def test_it_beats_the_permutations(family, budget):
    assert squared_error(family, budget) < squared_error(family, budget, "permutation")


def test_error_keeps_falling():
    errors = [squared_error(MaxPooled, budget, seeds=3) for budget in (1024, 4096, 20_000, 100_000)]
    assert all(later < earlier / 2.5 for earlier, later in zip(errors, errors[1:], strict=False))  # noqa: RUF007


@pytest.mark.parametrize("estimator", ["kriging", "permutation"])
@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover(family, estimator):
    covered = []
    for seed in range(30):
        estimate = pcinterp.shapley(game := family(32, seed), 1024, seed, estimator)
        covered.append((estimate.values - game.shapley()).abs() <= 1.96 * estimate.stderr + 1e-9)
    assert 0.9 <= torch.stack(covered).double().mean() <= 0.98


def test_a_seed_fixes_the_result_and_the_global_generator_is_left_alone():
    game, state = MaxPooled(32, 0), torch.get_rng_state()
    first, again, other = (pcinterp.shapley(game, seed=seed).values for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("budget", "message"), [(100, "too small"), (10**7, "between")])
def test_unusable_budgets_are_refused(budget, message):
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.shapley(MaxPooled(32, 0), budget)
