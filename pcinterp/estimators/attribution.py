"""Shapley values of any game."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import MAX_BUDGET, MAX_REGIONS, require_choice, require_range
from pcinterp.estimators.plans import (
    Estimate,
    Game,
    Plan,
    all_coalitions,
    average,
    distinct,
    exact,
    generator,
    play,
    require_budget,
    signs,
)

ESTIMATORS = ("kriging", "permutation")


def default_budget(players: int) -> int:
    return 32 * players


class ExactPlan:
    def __init__(self, players: int) -> None:
        self.coalitions = all_coalitions(players)
        sizes = self.coalitions.sum(1, keepdim=True)
        chances = [1 / (players * math.comb(players - 1, k)) for k in range(players)]
        weight = torch.tensor([*chances, 0], dtype=torch.float64)
        self.weights = torch.where(self.coalitions, weight[sizes - 1], -weight[sizes])

    def estimate(self, values: Tensor) -> Estimate:
        return exact((values - values[:, :1]) @ self.weights)


class PermutationPlan:
    """The paper's estimator: each player's mean gain on joining those before it in a random order."""

    def __init__(self, players: int, budget: int, seed: int) -> None:
        rng, count = generator(seed), (budget - 2) // (players - 1)
        ranks = rng.random((count, players)).argsort(1)
        self.coalitions, prefixes = distinct(ranks[:, None] < np.arange(players + 1)[:, None])
        self.before, self.after = (prefixes.gather(1, torch.from_numpy(ranks + step)) for step in (0, 1))
        self.signs = signs(count, rng)

    def estimate(self, values: Tensor) -> Estimate:
        return average(values[:, self.after] - values[:, self.before], self.signs)


@lru_cache(maxsize=4)
def shapley_plan(players: int, budget: int | None, seed: int, estimator: str = "kriging") -> Plan:
    """The first coalition of every plan is ∅, and the last is N."""
    require_range("the number of players", players, 1, MAX_REGIONS)
    require_choice("estimator", estimator, ESTIMATORS)
    budget = default_budget(players) if budget is None else budget
    require_range("budget", budget, 1, MAX_BUDGET)
    if budget >= 2**players:
        return ExactPlan(players)
    from pcinterp.estimators.kriging import KrigingPlan, least_budget

    require_budget(budget, min(4 * players, 2**players), players, "the Shapley values")
    return (KrigingPlan if estimator == "kriging" and budget >= least_budget(players) else PermutationPlan)(
        players, budget, seed
    )


def shapley(game: Game, budget: int | None = None, seed: int = 0, estimator: str = "kriging") -> Estimate:
    """Shapley ``values`` (n,) and their ``stderr``, from at most ``budget`` coalitions (default 32 n).

    ``game`` has ``num_players`` and maps a (B, n) bool tensor to (B,) values. The values sum to v(N) - v(∅), and
    are exact where the budget covers all 2ⁿ coalitions. ``estimator`` is ``kriging`` or ``permutation``.
    """
    return play(game, shapley_plan(int(game.num_players), budget, seed, estimator))
