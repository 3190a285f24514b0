"""Interactions averaged over all pairs."""

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import MAX_INTERACTION_BUDGET
from pcinterp.estimators.orders import Pooling, means_by_size
from pcinterp.estimators.plans import Estimate, average, distinct, generator, require_budget, signs, sizes_of

PAPER_ACCURACY_RINGS = 142
_MANY_RINGS = 30
_KNOTS = 5
_PRIOR_SAMPLES = 10  # shrinks the effect of a pair that was seldom drawn


def _ends_cost(players: int) -> int:
    """∅, N, and all coalitions of the sizes 1, 2, n - 2 and n - 1."""
    return players * (players + 1) + 2


def ring_budget(players: int, rings: int = PAPER_ACCURACY_RINGS) -> int:
    """The budget that buys the end orders exactly, and ``rings`` rings for those between."""
    return min(_ends_cost(players) + rings * players * max(players - 5, 1), MAX_INTERACTION_BUDGET)


class RingPlan:
    """All pairs on average, which is the second difference of the mean of v by size.

    The arcs of a random ring of the players hold n four-term samples of every order.
    """

    def __init__(self, players: int, budget: int, seed: int, pooling: Pooling) -> None:
        n, rng, self.pooling = players, generator(seed), pooling
        require_budget(budget, min(2 * n + 2 + 2 * n * (n - 3), 2**n), n, "the interactions")
        self.exact_ends = n > 5 and budget >= ring_budget(n, 2)
        rings = (budget - _ends_cost(n)) // (n * (n - 5)) if self.exact_ends else (budget - 2 * n - 2) // (n * (n - 3))
        short = 0
        if self.exact_ends and rings >= _MANY_RINGS and n >= 16:
            # Middle orders are the smallest and so need the most samples: a third of the budget goes to them alone.
            middle = range(n // 6, 3 * n // 4 + 1)
            short = rings // 3 * (n - 5) // len(middle)
            rings += short - rings // 3
        sizes = np.tile(np.arange(n + 1, dtype=np.int16), (rings, 1))
        if short:
            sizes[:short] *= np.isin(sizes[0], middle)  # the other arcs of such a ring become ∅
        self.counted = torch.from_numpy((sizes[:, 2:] > 0) & (sizes[:, :-2] == np.arange(n - 1)))
        places = rng.random((rings, n)).argsort(1)
        first = torch.from_numpy(places.argsort(1))[:, None]  # the player at each place
        last = torch.cat([first.roll(-order - 1, 2) for order in range(n - 1)], 1)
        self.pairs = first.minimum(last) * n + first.maximum(last)  # (ring, order, start)
        along = ((places[:, None] - np.arange(n)[:, None]) % n).astype(np.int16)  # (ring, start, player)
        arcs = (along[:, None] < sizes[..., None, None]).reshape(-1, n)
        single = np.eye(n, dtype=bool)
        pairs = (single[:, None] | single).reshape(-1, n)
        self.coalitions, index = distinct(np.concatenate([arcs, pairs, ~pairs]) if self.exact_ends else arcs)
        self.arcs, self.signs = index[: len(arcs)].view(rings, n + 1, n), signs(rings, rng)

    def _luck_of_the_pairs(self, terms: Tensor) -> Tensor:
        """(ring, order) how far the pairs that a ring happened to draw lie above all pairs, going by the other rings.

        Its mean is zero, so taking it off removes noise and adds no bias.
        """
        rings, orders, n = terms.shape
        pairs, luck = self.pairs.flatten(1), terms.new_zeros(rings, orders)
        deviations, place = terms - terms.mean(-1, keepdim=True), torch.linspace(0, _KNOTS - 1, orders)
        for knot in range(_KNOTS):  # a pair's effect changes slowly with the order
            nearness = (1 - (place - knot).abs()).clamp(min=0) * (place > 0)
            weight = (nearness * self.counted)[..., None].expand_as(terms).to(terms.dtype)
            sums, counts = (
                terms.new_zeros(rings, n * n).scatter_add_(1, pairs, x.flatten(1))
                for x in (weight * deviations, weight)
            )
            effects = (sums.sum(0) - sums) / (counts.sum(0) - counts + _PRIOR_SAMPLES)
            drawn = effects.gather(1, pairs).view_as(terms).mean(-1)
            luck += nearness * (drawn - effects.sum(1, keepdim=True) / (n * (n - 1) / 2))
        return luck

    def estimate(self, values: Tensor) -> Estimate:
        arcs = values[:, self.arcs]
        terms = arcs.diff(dim=2)[:, :, 1:] - arcs.roll(-1, 3).diff(dim=2)[:, :, :-1]
        samples, share = terms.mean(-1), self.counted.double().mean(0)
        if len(self.arcs) >= _MANY_RINGS:
            samples = samples - torch.stack([self._luck_of_the_pairs(own) for own in terms])
        mean = (samples * self.counted).mean(1, keepdim=True) / share
        samples = mean + (samples - mean) * self.counted / share  # as if every ring had every order
        if self.exact_ends:
            samples[..., [0, -1]] = means_by_size(values, sizes_of(self.coalitions)).diff(n=2)[:, None, [0, -1]]
        result = average(self.pooling(samples), self.signs)
        if self.exact_ends:
            result.stderr[:, [0, -1]] = 0
        return result
