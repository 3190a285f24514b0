"""The prior on games behind the kriging estimator, as tables over (|S|, |T|, |S ∩ T|)."""

import numpy as np
from scipy.special import gammaln


class Covariance:
    """How the values of two coalitions vary together, and what that implies for Shapley values.

    Two max-pooled sets agree in a channel about as often as their Jaccard index says, hence the leading term.
    The others follow a marginal-likelihood fit to trained networks, rounded to a few figures.
    """

    def __init__(self, players: int) -> None:
        self.players = n = players
        self.size_weights = np.array([0, *(n / (k * (n - k)) for k in range(1, n)), 0])
        self.table = np.stack([self._against_size(k) for k in range(n + 1)])
        # φ_i - mean φ = Σ_k size_weights[k] · Cov(v(S), [i ∈ S] | |S| = k), so the Shapley value of
        # S ↦ kernel(S, T) is loading[|T|] · ([i ∈ T] - |T|/n).
        moments = (
            self.size_weights[k] * (self.chance(k) * self.table[k] * self.excess(k)).sum(1) for k in range(n + 1)
        )
        self.loading = sum(moments) * self.size_weights

    def excess(self, k: int) -> np.ndarray:
        """(|T|, overlap) the overlap with a coalition of size k, less its mean."""
        counts = np.arange(self.players + 1)
        return counts - k * counts[:, None] / self.players

    def chance(self, k: int) -> np.ndarray:
        """(|T|, overlap) the hypergeometric probability of that overlap with a random coalition of size k."""
        n = self.players
        overlap = np.arange(n + 1)
        size = overlap[:, None]

        def log_choose(total: np.ndarray | int, chosen: np.ndarray | int) -> np.ndarray:
            return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)

        return np.exp(log_choose(size, overlap) + log_choose(n - size, k - overlap) - log_choose(n, k))

    def _against_size(self, k: int) -> np.ndarray:
        n = self.players
        overlap = np.arange(n + 1)
        size = overlap[:, None]
        x, y = max(k, 1) / n, np.maximum(size, 1) / n
        jaccard = np.minimum(overlap / np.maximum(k + size - overlap, 1), 1)
        differing = np.maximum(k + size - 2 * overlap, 0)
        return (
            (1 - 0.6 * x**2) * (1 - 0.6 * y**2) * jaccard
            + 0.16 * x * y * jaccard**2
            + 0.04 / np.sqrt(x * y) * np.exp(-7 * differing / n)
            + 0.016 * np.minimum(x / y, y / x) ** 3 * self.excess(k) / n  # effects that belong to a range of sizes
            + 1e-5 * (differing == 0)
        )
