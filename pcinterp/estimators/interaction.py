"""Interactions by order: I^(m)(i, j) = E_{|S|=m} [v(S ∪ {i, j}) - v(S ∪ {i}) - v(S ∪ {j}) + v(S)]."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import MAX_INTERACTION_BUDGET, MAX_REGIONS, InputError, require_range
from pcinterp.estimators.plans import (
    Estimate,
    Game,
    all_coalitions,
    average,
    distinct,
    exact,
    generator,
    play,
    require_budget,
    signs,
    sizes_of,
)

Pairs = tuple[tuple[int, int], ...]
PAPER_ACCURACY_RINGS = 142
_MANY_RINGS = 30
_CORNER_SIGNS = torch.tensor([1.0, -1.0, -1.0, 1.0], dtype=torch.float64)


def _ends_cost(players: int) -> int:
    """∅, N, and all coalitions of the sizes 1, 2, n - 2 and n - 1."""
    return players * (players + 1) + 2


def ring_budget(players: int, rings: int = PAPER_ACCURACY_RINGS) -> int:
    """The budget that buys the end orders exactly, and ``rings`` rings for those between."""
    return min(_ends_cost(players) + rings * players * max(players - 5, 1), MAX_INTERACTION_BUDGET)


def _means_by_size(values: Tensor, sizes: Tensor) -> Tensor:
    counts = sizes.bincount()
    return values.new_zeros(len(values), len(counts)).index_add_(1, sizes, values) / counts


@dataclass(frozen=True)
class Pooling:
    """Averages neighbouring orders. ``bands`` holds the first and last order of each."""

    bands: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, players: int, middle_bands: int | None) -> "Pooling":
        """Every order by itself, or the two end orders with ``middle_bands`` between them."""
        orders = np.arange(players - 1)
        if middle_bands is None or players - 3 <= middle_bands:
            return cls(tuple((int(m), int(m)) for m in orders))
        groups = [orders[:1], *np.array_split(orders[1:-1], middle_bands), orders[-1:]]
        return cls(tuple((int(group[0]), int(group[-1])) for group in groups))

    def __call__(self, by_order: Tensor) -> Tensor:
        return torch.stack([by_order[..., first : last + 1].mean(-1) for first, last in self.bands], -1)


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
        along = ((places[:, None] - np.arange(n)[:, None]) % n).astype(np.int16)  # (ring, start, player)
        arcs = (along[:, None] < sizes[..., None, None]).reshape(-1, n)
        single = np.eye(n, dtype=bool)
        pairs = (single[:, None] | single).reshape(-1, n)
        self.coalitions, index = distinct(np.concatenate([arcs, pairs, ~pairs]) if self.exact_ends else arcs)
        self.arcs, self.signs = index[: len(arcs)].view(rings, n + 1, n), signs(rings, rng)

    def estimate(self, values: Tensor) -> Estimate:
        samples, share = values[:, self.arcs].mean(-1).diff(n=2), self.counted.double().mean(0)
        mean = (samples * self.counted).mean(1, keepdim=True) / share
        samples = mean + (samples - mean) * self.counted / share  # as if every ring had every order
        if self.exact_ends:
            samples[..., [0, -1]] = _means_by_size(values, sizes_of(self.coalitions)).diff(n=2)[:, None, [0, -1]]
        result = average(self.pooling(samples), self.signs)
        if self.exact_ends:
            result.stderr[:, [0, -1]] = 0
        return result


class ChainPlan:
    """Chosen pairs. Along one random order of the players, each pair meets one context of every size.

    Pairs have a context in common wherever it holds all or none of their players, and a shared player shares
    two of the four terms, so the pairs of one region cost about 2.3 calls a sample and not 4.
    """

    def __init__(self, players: int, pairs: Pairs, budget: int, seed: int, pooling: Pooling, averaged: bool) -> None:
        rng, self.pooling, self.averaged = generator(seed), pooling, averaged
        seen: dict[bytes, int] = {}
        chains: list[np.ndarray] = []
        while True:
            corners = self._corners(rng.permutation(players), np.array(pairs))
            keys = np.packbits(corners, -1).view(f"V{-(-players // 8)}").ravel().tolist()
            fresh = [key for key in dict.fromkeys(keys) if key not in seen]
            if len(chains) >= 2 and (len(seen) + len(fresh) > budget or len(chains) * len(keys) > 20 * budget):
                break
            seen.update(zip(fresh, range(len(seen), len(seen) + len(fresh)), strict=True))
            chains.append(np.array([seen[key] for key in keys]).reshape(corners.shape[:-1]))
        packed = np.frombuffer(b"".join(seen), np.uint8).reshape(len(seen), -1)
        self.coalitions = torch.from_numpy(np.unpackbits(packed, 1, players).astype(bool))
        self.corners, self.signs = torch.from_numpy(np.stack(chains)), signs(len(chains), rng)

    @staticmethod
    def _corners(ranks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """(pairs, orders, 4, n): S, S ∪ {i}, S ∪ {j} and S ∪ {i, j}."""
        players = np.arange(len(ranks))
        first, second = (players == pairs[:, side, None] for side in (0, 1))
        among_others = ranks - (ranks > ranks[pairs][..., None]).sum(1)
        contexts = (among_others[:, None] < players[:-1, None]) & ~(first | second)[:, None]
        return contexts[:, :, None] | np.stack([first & False, first, second, first | second], 1)[:, None]

    def estimate(self, values: Tensor) -> Estimate:
        samples = self.pooling(values[:, self.corners] @ _CORNER_SIGNS)
        return average(samples.mean(2) if self.averaged else samples.flatten(2), self.signs)


class ExactPlan:
    def __init__(self, players: int, pairs: Pairs | None, pooling: Pooling, averaged: bool) -> None:
        self.coalitions, self.pairs, self.pooling, self.averaged = all_coalitions(players), pairs, pooling, averaged

    def estimate(self, values: Tensor) -> Estimate:
        sizes = sizes_of(self.coalitions)
        if self.pairs is None:
            return exact(self.pooling(_means_by_size(values, sizes).diff(n=2)))
        curves = []
        for i, j in self.pairs:
            contexts = (~self.coalitions[:, [i, j]].any(1)).nonzero()
            gains = values[:, contexts + torch.tensor([0, 2**i, 2**j, 2**i + 2**j])] @ _CORNER_SIGNS
            curves.append(self.pooling(_means_by_size(gains, sizes[contexts[:, 0]])))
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
    require_range("the interaction budget", budget, 1, MAX_INTERACTION_BUDGET)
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
