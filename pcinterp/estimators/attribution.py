"""Shapley values of any game."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import MAX_BUDGET, MAX_REGIONS, require_choice, require_range, whole_number
from pcinterp.estimators.plans import (
    Estimate,
    Game,
    ShapleyPlan,
    all_coalitions,
    average,
    distinct,
    exact,
    generator,
    play,
    require_budget,
    signs,
    student_factor,
)

ESTIMATORS = ("kriging", "permutation")
_ADDED_ORDERS = 0.6


def default_budget(players: int) -> int:
    return 32 * players


class ExactPlan:
    def __init__(self, players: int) -> None:
        self.coalitions = all_coalitions(players)
        sizes = self.coalitions.sum(1, keepdim=True)
        chances = [1 / (players * math.comb(players - 1, k)) for k in range(players)]
        weight = torch.tensor([*chances, 0], dtype=torch.float64)
        self._weights = torch.where(self.coalitions, weight[sizes - 1], -weight[sizes])

    def weights(self) -> Tensor:
        return self._weights

    def estimate(self, values: Tensor) -> Estimate:
        return exact((values - values[:, :1]) @ self._weights)


class PermutationPlan:
    """The paper's estimator: each player's mean gain on joining those before it in a random order."""

    def __init__(self, players: int, budget: int, seed: int) -> None:
        rng, count = generator(seed), (budget - 2) // (players - 1)
        ranks = rng.random((count, players)).argsort(1)
        self.coalitions, prefixes = distinct(ranks[:, None] < np.arange(players + 1)[:, None])
        self.before, self.after = (prefixes.gather(1, torch.from_numpy(ranks + step)) for step in (0, 1))
        self.signs = signs(count, rng)

    def weights(self) -> Tensor:
        share = torch.full(self.after.shape, 1 / len(self.after), dtype=torch.float64)
        weights = share.new_zeros(len(self.coalitions), share.shape[1])
        return weights.scatter_add_(0, self.after, share).scatter_add_(0, self.before, -share)

    def estimate(self, values: Tensor) -> Estimate:
        gains = values[:, self.after] - values[:, self.before]  # (games, orders, players)
        plain = average(gains, self.signs)
        stderr = _for_rare_gains(gains)
        widening = (stderr / plain.stderr).nan_to_num(1.0, 1.0)
        return Estimate(plain.values, stderr, plain.draws * widening[:, None])


def _for_rare_gains(gains: Tensor) -> Tensor:
    """Standard errors that hold where gains are rare and large, as in a vote.

    A player who was seldom or never decisive has a small scatter by luck alone. So, as in the interval of Agresti
    and Coull for a proportion, each player is given a few more orders, with the largest gain that anyone had in each.
    """
    orders = gains.shape[1]
    deviations = (gains - gains.mean(1, keepdim=True)).square()
    largest = deviations.amax(2).mean(1, keepdim=True)
    variance = (deviations.sum(1) + _ADDED_ORDERS * largest) / (orders + _ADDED_ORDERS - 1)
    return (variance / orders).sqrt() * student_factor(orders)


@lru_cache(maxsize=4)
def shapley_plan(players: int, budget: int | None, seed: int, estimator: str = "kriging") -> ShapleyPlan:
    """The first coalition of every plan is ∅, and the last is N."""
    require_range("the number of players", players, 1, MAX_REGIONS)
    require_choice("estimator", estimator, ESTIMATORS)
    budget = default_budget(players) if budget is None else budget
    budget = whole_number("`budget`", budget, 1, MAX_BUDGET)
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

    Example:
        >>> import pcinterp
        >>> def pair(coalitions):  # pays 1 when players 0 and 1 are both there
        ...     return coalitions[:, :2].all(1).float()
        >>> pair.num_players = 3
        >>> pcinterp.shapley(pair).values.round(decimals=6).abs().tolist()
        [0.5, 0.5, 0.0]
    """
    return play(game, shapley_plan(int(game.num_players), budget, seed, estimator))
