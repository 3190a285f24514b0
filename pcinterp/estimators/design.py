"""Chooses the coalitions of the kriging estimator."""

import math
from itertools import combinations

import numba
import numpy as np

from pcinterp.estimators.covariance import Covariance

_SWEEPS = 4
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
        kernel = kernel - (chance * kernel).sum(1, keepdims=True)
        slope = (chance * kernel * excess).sum(1) / np.maximum((chance * excess**2).sum(1), 1e-12)
        energy[k] = (kernel - (1 - _ADDITIVE_SHARE) * slope[:, None] * excess) * excess * weights[k] * weights[:, None]
    # In whole numbers, sums are exact in any order, so every machine makes the same swaps.
    return np.rint(energy * (2**24 / np.abs(energy).max())).astype(np.int32)


@numba.njit("void(i1[:, ::1], i8[::1], i4[:, :, ::1], i8)", cache=True)
def _spread(members: np.ndarray, sizes: np.ndarray, energy: np.ndarray, sweeps: int) -> None:
    """Lower the energy by swapping a player out of, and one into, each coalition (column of ``members``) in turn."""
    players, count = members.shape
    overlap, change = np.zeros(count, np.int16), np.zeros(count, np.int64)
    for own in list(range(count)) * sweeps:
        size, table = sizes[own], energy[sizes[own]]
        overlap[:] = 0
        for player in range(players):
            if members[player, own]:
                overlap += members[player]
        removed = -1
        for move in range(6):
            adding = move % 2
            twins = np.zeros(players, np.bool_)  # players whose joining would repeat another coalition
            for other in range(count):
                now = overlap[other]
                change[other] = table[sizes[other], max(now + 2 * adding - 1, 0)] - table[sizes[other], now]
                if adding and sizes[other] == size and now == size - 1 and other != own:
                    twins |= members[:, other] > members[:, own]
            change[own] = 0
            best, least = -1, 0
            for player in range(players):
                if members[player, own] != adding and not twins[player]:
                    cost = 0
                    for other in range(count):
                        cost += change[other] if members[player, other] else 0
                    if best < 0 or cost < least:
                        best, least = player, cost
            members[best, own] = adding
            for other in range(count):
                overlap[other] += (2 * adding - 1) * members[best, other]
            if adding and best == removed:
                break
            removed = best


def spread_coalitions(covariance: Covariance, budget: int) -> np.ndarray:
    """(budget - 2, n) different coalitions, by size and without ∅ and N, that overlap as evenly as they can."""
    players, rng = covariance.players, np.random.default_rng(0)
    counts = _counts(players, budget)
    drawn = np.concatenate([_of_size(players, size, count, rng) for size, count in enumerate(counts) if count])
    members = np.ascontiguousarray(drawn.T, np.int8)
    _spread(members, np.repeat(np.arange(players + 1), counts), _pair_energy(covariance, counts), _SWEEPS)
    return members.T.astype(bool)
