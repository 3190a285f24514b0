"""Interactions averaged over all pairs.

Write m_k for the mean of v over the coalitions of size k. Averaged over the pairs (i, j) and their contexts S, each
of the four terms of

    v(S ∪ {i, j}) - v(S ∪ {i}) - v(S ∪ {j}) + v(S),    |S| = m,

is a mean over one size, so the interaction of order m is m_{m+2} - 2 m_{m+1} + m_m.

Seat the players round a table at random: a *ring*. An *arc* is a run of neighbours. Take the arc of m + 2 players from
some seat; let i and j be its two ends and S its inside. Then all four coalitions above are arcs too. So a ring's n
arcs of each size give n samples of every order, at one call a sample rather than four.
"""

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
    """∅, N, and all coalitions of the sizes 1, 2, n - 2 and n - 1, which give the first and last order exactly."""
    return players * (players + 1) + 2


def ring_budget(players: int, rings: int = PAPER_ACCURACY_RINGS) -> int:
    """The budget that buys the end orders exactly, and ``rings`` rings for those between."""
    return min(_ends_cost(players) + rings * players * max(players - 5, 1), MAX_INTERACTION_BUDGET)


def _arc_sizes(n: int, budget: int, exact_ends: bool) -> np.ndarray:
    """(rings, n + 1) the size of arc that each ring plays in place of each size: that size, or 0 to skip it."""
    if not exact_ends:
        return np.tile(np.arange(n + 1, dtype=np.int16), ((budget - 2 * n - 2) // (n * (n - 3)), 1))
    whole, short, middle = (budget - _ends_cost(n)) // (n * (n - 5)), 0, range(n // 6, 3 * n // 4 + 1)
    if whole >= _MANY_RINGS and n >= 16:
        # Middle orders are the smallest and so need the most samples: a third of the budget goes to them alone.
        whole, short = whole - whole // 3, whole // 3 * (n - 5) // len(middle)
    sizes = np.tile(np.arange(n + 1, dtype=np.int16), (short + whole, 1))
    sizes[:short] *= np.isin(sizes[0], middle)
    return sizes


def _arcs(seats: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(ring, size, first seat, player) whether the player is in that arc, from each one's seat (ring, player)."""
    n = seats.shape[1]
    seats_along = ((seats[:, None] - np.arange(n)[:, None]) % n).astype(np.int16)  # (ring, first seat, player)
    return seats_along[:, None] < sizes[..., None, None]


def _pair_numbers(seats: np.ndarray) -> Tensor:
    """(ring, order, first seat) the two ends i < j of each sample's arc, as the number i·n + j."""
    n = seats.shape[1]
    first = torch.from_numpy(seats.argsort(1))[:, None]
    last = torch.cat([first.roll(-order - 1, 2) for order in range(n - 1)], 1)
    return first.minimum(last) * n + first.maximum(last)


class RingPlan:
    def __init__(self, players: int, budget: int, seed: int, pooling: Pooling) -> None:
        n, rng, self.pooling = players, generator(seed), pooling
        require_budget(budget, min(2 * n + 2 + 2 * n * (n - 3), 2**n), n, "the interactions")
        self.exact_ends = n > 5 and budget >= ring_budget(n, 2)
        sizes = _arc_sizes(n, budget, self.exact_ends)
        has_smallest, has_largest = sizes[:, :-2] == np.arange(n - 1), sizes[:, 2:] > 0
        self.counted = torch.from_numpy(has_smallest & has_largest)  # (ring, order)

        seats = rng.random((len(sizes), n)).argsort(1)
        arcs, single = _arcs(seats, sizes).reshape(-1, n), np.eye(n, dtype=bool)
        ones_and_twos = (single[:, None] | single).reshape(-1, n)
        ends = [ones_and_twos, ~ones_and_twos] if self.exact_ends else []
        self.coalitions, places = distinct(np.concatenate([arcs, *ends]))
        self.arcs = places[: len(arcs)].view(len(sizes), n + 1, n)  # each arc's place among the coalitions
        self.pairs, self.signs = _pair_numbers(seats), signs(len(sizes), rng)

    def estimate(self, values: Tensor) -> Estimate:
        arcs = values[:, self.arcs]  # (game, ring, size, first seat)
        gain_of_j_with_i = arcs.diff(dim=2)[:, :, 1:]
        gain_of_j_without_i = arcs.roll(-1, 3).diff(dim=2)[:, :, :-1]  # the same arc from the next seat on
        samples = gain_of_j_with_i - gain_of_j_without_i  # (game, ring, order, first seat)

        by_ring = samples.mean(-1)
        if len(self.arcs) >= _MANY_RINGS:
            by_ring = by_ring - torch.stack([self._luck_of_the_pairs(own) for own in samples])
        by_ring = self._as_if_all_counted(by_ring)
        if self.exact_ends:
            by_ring[..., [0, -1]] = means_by_size(values, sizes_of(self.coalitions)).diff(n=2)[:, None, [0, -1]]
        result = average(self.pooling(by_ring), self.signs)
        if self.exact_ends:
            result.stderr[:, [0, -1]] = 0
        return result

    def _as_if_all_counted(self, by_ring: Tensor) -> Tensor:
        """Values for every ring and order, whose mean and standard error are those of the rings that count."""
        share = self.counted.double().mean(0)
        mean = (by_ring * self.counted).mean(1, keepdim=True) / share
        return mean + (by_ring - mean) * self.counted / share

    def _luck_of_the_pairs(self, samples: Tensor) -> Tensor:
        """(ring, order) how far the pairs that a ring happened to draw lie above all pairs.

        Some pairs interact more than others, and a ring draws only n of them at each order. Each pair's effect is
        estimated from the *other* rings, so the luck has the mean zero: taking it off removes noise and adds no bias.
        """
        rings, orders, n = samples.shape
        pairs, luck = self.pairs.flatten(1), samples.new_zeros(rings, orders)
        deviations, place = samples - samples.mean(-1, keepdim=True), torch.linspace(0, _KNOTS - 1, orders)

        def from_other_rings(values: Tensor) -> Tensor:
            by_pair = samples.new_zeros(rings, n * n).scatter_add_(1, pairs, values.flatten(1))
            return by_pair.sum(0) - by_pair

        for knot in range(_KNOTS):  # a pair's effect changes slowly with the order, so near orders share it
            nearness = (1 - (place - knot).abs()).clamp(min=0) * (place > 0)
            weight = (nearness * self.counted)[..., None].expand_as(samples).to(samples.dtype)
            effects = from_other_rings(weight * deviations) / (from_other_rings(weight) + _PRIOR_SAMPLES)
            of_those_drawn = effects.gather(1, pairs).view_as(samples).mean(-1)
            of_all = effects.sum(1, keepdim=True) / (n * (n - 1) / 2)
            luck += nearness * (of_those_drawn - of_all)
        return luck
