"""Chooses the coalitions of the kriging estimator.

φ is close to a weighted average of v(S) · ([i ∈ S] - |S|/n). Under the prior, the squared error of such an average is a
sum over pairs of coalitions, and a pair's term depends only on their two sizes and their overlap. Call it the pair's
*energy*. Coalitions are first drawn at random, and then players are swapped in and out of each while that lowers the
total energy. The result has more even overlaps than a random design, and so less error.
"""

import math
from itertools import combinations

import numpy as np

from pcinterp.compiling import compiled
from pcinterp.estimators.covariance import Covariance

_SWEEPS = 4
_SWAPS = 3
_ADDITIVE_SHARE = 0.1  # kriging removes additive error anyway, so the design mostly balances what is left


def _counts(players: int, budget: int) -> np.ndarray:
    """Coalitions of each size: all of sizes 1 and n - 1, and the rest in proportion to 1/√size, where they exist."""
    most = np.array([min(math.comb(players, k), budget) for k in range(players + 1)])
    counts = np.minimum(most, 2)
    counts[[1, -2]] = players
    for _ in range(budget - counts.sum()):
        counts[np.where(counts < most, counts * np.sqrt(np.arange(players + 1)), np.inf).argmin()] += 1
    counts[[0, -1]] = 0
    return counts


def _of_size(players: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    if math.comb(players, size) <= 4 * count:
        members = rng.permutation(list(combinations(range(players), size)))[:count]
    else:
        chosen: dict[tuple[int, ...], None] = {}
        while len(chosen) < count:
            chosen[tuple(np.sort(rng.permutation(players)[:size]))] = None
        members = np.array(list(chosen))
    coalitions = np.zeros((count, players), np.float32)
    np.put_along_axis(coalitions, members, 1, 1)
    return coalitions


def _pair_energy(covariance: Covariance, counts: np.ndarray) -> np.ndarray:
    """What two coalitions together add to the expected squared error of a plain weighted average."""
    weights = covariance.size_weights / np.maximum(counts, 1)
    energy = np.empty(covariance.table.shape)
    for k, kernel in enumerate(covariance.table):
        chance, excess = covariance.chance(k), covariance.excess(k)
        kernel = kernel - (chance * kernel).sum(1, keepdims=True)  # each size has a free mean
        additive_slope = (chance * kernel * excess).sum(1) / np.maximum((chance * excess**2).sum(1), 1e-12)
        kernel = kernel - (1 - _ADDITIVE_SHARE) * additive_slope[:, None] * excess
        energy[k] = kernel * excess * weights[k] * weights[:, None]
    # In whole numbers, sums are exact in any order, so every machine makes the same swaps.
    return np.rint(energy * (2**24 / np.abs(energy).max())).astype(np.int32)


@compiled("i8(i1[:, ::1], i8[::1], i4[:, ::1], i2[::1], i8, b1)")
def _cheapest_move(
    members: np.ndarray, sizes: np.ndarray, energy: np.ndarray, overlap: np.ndarray, own: int, adding: bool
) -> int:
    """The player whose joining, or leaving, coalition ``own`` gives the least energy."""
    players, count = members.shape
    change = np.zeros(count, np.int64)  # in the energy with each other coalition, if the player is in that one
    would_repeat = np.zeros(players, np.bool_)
    for other in range(count):
        if other != own:
            now, row = overlap[other], sizes[other]
            change[other] = energy[row, now + 1 if adding else max(now - 1, 0)] - energy[row, now]
            if adding and row == sizes[own] and now == row - 1:
                would_repeat |= members[:, other] > members[:, own]
    best, least = -1, 0
    for player in range(players):
        if members[player, own] != adding and not would_repeat[player]:
            cost = 0
            for other in range(count):
                cost += change[other] if members[player, other] else 0
            if best < 0 or cost < least:
                best, least = player, cost
    return best


@compiled("void(i1[:, ::1], i8[::1], i4[:, :, ::1], i8)")
def _spread(members: np.ndarray, sizes: np.ndarray, energy: np.ndarray, sweeps: int) -> None:
    """Lower the energy by a few swaps in each coalition (column of ``members``) in turn."""
    players, count = members.shape
    for own in list(range(count)) * sweeps:
        overlap = np.zeros(count, np.int16)  # with each coalition
        for player in range(players):
            if members[player, own]:
                overlap += members[player]
        for _ in range(_SWAPS):
            leaving = _cheapest_move(members, sizes, energy[sizes[own]], overlap, own, False)
            members[leaving, own] = 0
            overlap -= members[leaving]
            joining = _cheapest_move(members, sizes, energy[sizes[own]], overlap, own, True)
            members[joining, own] = 1
            overlap += members[joining]
            if joining == leaving:
                break


def spread_coalitions(covariance: Covariance, budget: int) -> np.ndarray:
    """(budget - 2, n) different coalitions, by size and without ∅ and N, that overlap as evenly as they can."""
    players, rng = covariance.players, np.random.default_rng(0)
    counts = _counts(players, budget)
    drawn = np.concatenate([_of_size(players, size, count, rng) for size, count in enumerate(counts) if count])
    members = np.ascontiguousarray(drawn.T, np.int8)
    _spread(members, np.repeat(np.arange(players + 1), counts), _pair_energy(covariance, counts), _SWEEPS)
    return members.T.astype(bool)
