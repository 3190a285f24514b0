"""Interactions of chosen pairs."""

import numpy as np
import torch
from torch import Tensor

from pcinterp.estimators.orders import CORNER_SIGNS, Pairs, Pooling
from pcinterp.estimators.plans import Estimate, average, generator, signs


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
        samples = self.pooling(values[:, self.corners] @ CORNER_SIGNS)
        return average(samples.mean(2) if self.averaged else samples.flatten(2), self.signs)
