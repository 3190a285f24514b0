"""Interactions by order: I^(m)(i, j) = E_{|S|=m} [v(S ∪ {i, j}) - v(S ∪ {i}) - v(S ∪ {j}) + v(S)]."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import MAX_INTERACTION_BUDGET, MAX_REGIONS, InputError, require_range, whole_number
from pcinterp.estimators.chains import ChainPlan
from pcinterp.estimators.orders import CORNER_SIGNS, Pairs, Pooling, means_by_size
from pcinterp.estimators.plans import (
    Estimate,
    Game,
    all_coalitions,
    exact,
    play,
    require_budget,
    sizes_of,
)
from pcinterp.estimators.rings import RingPlan, ring_budget


class ExactPlan:
    def __init__(self, players: int, pairs: Pairs | None, pooling: Pooling, averaged: bool) -> None:
        self.coalitions, self.pairs, self.pooling, self.averaged = all_coalitions(players), pairs, pooling, averaged

    def estimate(self, values: Tensor) -> Estimate:
        sizes = sizes_of(self.coalitions)
        if self.pairs is None:
            return exact(self.pooling(means_by_size(values, sizes).diff(n=2)))
        curves = []
        for i, j in self.pairs:
            contexts = (~self.coalitions[:, [i, j]].any(1)).nonzero()
            gains = values[:, contexts + torch.tensor([0, 2**i, 2**j, 2**i + 2**j])] @ CORNER_SIGNS
            curves.append(self.pooling(means_by_size(gains, sizes[contexts[:, 0]])))
        return exact(torch.stack(curves).mean(0) if self.averaged else torch.cat(curves, 1))


InteractionPlan = RingPlan | ChainPlan | ExactPlan


@lru_cache(maxsize=4)
def interaction_plan(
    players: int,
    budget: int | None,
    seed: int,
    pairs: Pairs | None = None,
    middle_bands: int | None = None,
    averaged: bool = True,
) -> InteractionPlan:
    """For all pairs on average, or for ``pairs``. A chain plan has two chains even where they exceed the budget."""
    require_range("the number of players", players, 2, MAX_REGIONS)
    budget = ring_budget(players) if budget is None else budget
    budget = whole_number("the interaction budget", budget, 1, MAX_INTERACTION_BUDGET)
    pooling = Pooling.of(players, middle_bands)
    if budget >= 2**players:
        return ExactPlan(players, pairs, pooling, averaged)
    if pairs is None:
        return RingPlan(players, budget, seed, pooling)
    return ChainPlan(players, pairs, budget, seed, pooling, averaged)


def interactions(
    game: Game, budget: int | None = None, seed: int = 0, pairs: Sequence[Sequence[int]] | None = None
) -> Estimate:
    """Signed interactions at the orders 0 to n - 2, with ``stderr``, from at most ``budget`` coalitions.

    ``values`` is (n - 1,), the average over all pairs, or (len(pairs), n - 1) for chosen ``pairs``. The default
    budget reaches the accuracy of the paper's protocol, with under 124,000 coalitions at 32 players.

    Example:
        >>> import pcinterp
        >>> def pair(coalitions):  # pays 1 when players 0 and 1 are both there
        ...     return coalitions[:, :2].all(1).float()
        >>> pair.num_players = 4
        >>> pcinterp.interactions(pair, pairs=[(0, 1)]).values.round(decimals=6).tolist()
        [[1.0, 1.0, 1.0]]
    """
    players = int(game.num_players)
    if pairs is None:
        return play(game, interaction_plan(players, budget, seed))
    chosen = np.array(pairs)
    if chosen.shape[1:] != (2,) or chosen.min() < 0 or chosen.max() >= players or (chosen[:, 0] == chosen[:, 1]).any():
        raise InputError(f"pairs must each name two different players from 0 to {players - 1}, got {pairs}")
    if budget is None:  # a hundred contexts, as in the paper
        budget = min(400 * (players - 1) * len(chosen), MAX_INTERACTION_BUDGET)
    plan = interaction_plan(players, budget, seed, tuple(map(tuple, chosen.tolist())), averaged=False)
    require_budget(budget, len(plan.coalitions), players, "these pairs")
    result = play(game, plan)
    return Estimate(*(part.unflatten(-1, (len(chosen), -1)) for part in (result.values, result.stderr, result.draws)))
