"""Games with known answers, for tests and benchmarks."""

import math

import numpy as np
import torch
from torch import Tensor


class Polynomial:
    """A sum of terms, each of which counts when all of its players are present."""

    def __init__(self, players: int, terms: list[list[int]], coefficients: np.ndarray) -> None:
        self.num_players, self.calls = players, 0
        self.terms = torch.tensor([[player in term for player in range(players)] for term in terms]).double()
        self.coefficients, self.degrees = torch.from_numpy(coefficients), self.terms.sum(1)

    def __call__(self, coalitions: Tensor) -> Tensor:
        self.calls += len(coalitions)
        return (coalitions.double() @ self.terms.T == self.degrees).double() @ self.coefficients

    def shapley(self) -> Tensor:
        return (self.coefficients / self.degrees) @ self.terms

    def interactions(self) -> Tensor:
        """(n, n, n - 1): a term of degree d counts for its pairs when the context holds its other d - 2 players."""
        n = self.num_players
        chance = [
            [math.comb(m, d - 2) / math.comb(n - 2, d - 2) if d > 1 else 0 for m in range(n - 1)]
            for d in self.degrees.int().tolist()
        ]
        weighted = self.coefficients[:, None] * torch.tensor(chance, dtype=torch.float64)
        return torch.einsum("ti,tj,tm->ijm", self.terms, self.terms, weighted)

    def mean_interactions(self) -> Tensor:
        return self.interactions()[~torch.eye(self.num_players, dtype=torch.bool)].mean(0)


def sparse_polynomial(players: int, seed: int, terms: int = 40, degree: int = 6) -> Polynomial:
    rng = np.random.default_rng(seed)
    chosen = [rng.permutation(players)[: rng.integers(1, degree + 1)].tolist() for _ in range(terms)]
    return Polynomial(players, chosen, rng.normal(size=terms))


def additive_with_pairs(players: int, seed: int, pairs: int = 60) -> Polynomial:
    rng = np.random.default_rng(seed)
    chosen = [[player] for player in range(players)] + [rng.permutation(players)[:2].tolist() for _ in range(pairs)]
    return Polynomial(players, chosen, rng.normal(size=len(chosen)))


class Voting:
    """1 where a coalition holds more than half of the votes."""

    def __init__(self, players: int, seed: int) -> None:
        self.num_players, self.votes = players, np.random.default_rng(seed).integers(1, 20, players)
        self.quota = int(self.votes.sum()) // 2 + 1

    def __call__(self, coalitions: Tensor) -> Tensor:
        return (coalitions.double() @ torch.from_numpy(self.votes).double() >= self.quota).double()

    def shapley(self) -> Tensor:
        n, values = self.num_players, []
        for player, own in enumerate(self.votes):
            ways = np.zeros((n, self.votes.sum() + 1))  # by the size and the votes of the others' coalition
            ways[0, 0] = 1
            for votes in np.delete(self.votes, player):
                ways[1:, votes:] += ways[:-1, :-votes].copy()
            pivotal = ways[:, max(self.quota - own, 0) : self.quota].sum(1)
            values.append(sum(pivotal[k] / math.comb(n - 1, k) for k in range(n)) / n)
        return torch.tensor(values)


class MaxPooled:
    """The sum over channels of the largest feature present, like a point-cloud network with a linear head."""

    def __init__(self, players: int, seed: int, channels: int = 64) -> None:
        rng = np.random.default_rng(seed)
        self.num_players = players
        self.features = torch.from_numpy(rng.random((players, channels)) ** 2 * rng.uniform(0.5, 1.5, (players, 1)))
        self.head = torch.from_numpy(rng.normal(size=channels))

    def __call__(self, coalitions: Tensor) -> Tensor:
        return torch.cat([(part[..., None] * self.features).amax(1) @ self.head for part in coalitions.split(1024)])

    def shapley(self) -> Tensor:
        ranked, order = self.features.sort(0)
        steps = ranked.diff(dim=0, prepend=torch.zeros_like(ranked[:1]))
        shares = (steps / torch.arange(self.num_players, 0, -1)[:, None]).cumsum(0)  # all who reach a step share it
        return torch.zeros_like(shares).scatter_(0, order, shares) @ self.head
