"""How the changes of several games, from one reference game, vary together."""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.estimators.sharing.steps import Step, entry

# Two games at the distance d differ with the variance 1 - (1 + (d / length)^exponent / 2)^-2, plus noise of their own.
_LENGTHS = (0.3, 0.5, 0.9, 2.0, 8.0)  # in units of the distance of the farthest game from the reference
_EXPONENTS = (0.5, 0.8, 1.1, 1.4, 1.65, 1.85, 1.98)
_NOISES = (1e-6, 1e-3, 6e-3, 0.03, 0.2, 5.0)
FITTED_GAMES = 40


def _covariance(distances: Tensor, length: Tensor, exponent: Tensor, noise: Tensor) -> Tensor:
    """(..., P, P) from the ``distances`` (1 + P, 1 + P) among the reference and the games."""
    length, exponent, noise = (setting[..., None, None] for setting in (length, exponent, noise))

    def variance(distance: Tensor | float) -> Tensor:
        return 1 - (1 + (distance / length) ** exponent / 2) ** -2

    apart = variance(distances / distances[0].max()) / variance(1.0)
    apart = apart + noise * (1 - torch.eye(len(distances), dtype=torch.float64, device=distances.device))
    return apart[..., 1:, :1] + apart[..., :1, 1:] - apart[..., 1:, 1:]


@lru_cache(maxsize=4)
def _settings(device: torch.device) -> tuple[Tensor, ...]:
    """The lengths, exponents and noises, and every combination of them."""
    grids = [torch.tensor(own, dtype=torch.float64) for own in (_LENGTHS, _EXPONENTS, _NOISES)]
    return tuple(grid.to(device) for grid in (*grids, torch.cartesian_prod(*grids)))


class GamePrior:
    """``counts`` (P,) says how many coalitions each game has been played at, and never rises."""

    def __init__(self, distances: Tensor, counts: Tensor, steps: Sequence[Step]) -> None:
        self.distances, self.counts = distances, counts[:FITTED_GAMES]
        self.steps = [step for step in steps if step.rows.start < FITTED_GAMES]
        lengths, exponents, noises, self.candidates = _settings(distances.device)
        first = distances[: FITTED_GAMES + 1, : FITTED_GAMES + 1]
        kernels = _covariance(first, lengths[:, None, None], exponents[:, None], noises).flatten(0, 2)
        factors = torch.linalg.cholesky_ex(kernels).L
        identity = torch.eye(len(self.counts), dtype=torch.float64, device=distances.device)
        self.inverses = torch.linalg.solve_triangular(factors, identity, upper=False)

    def fitted(self, white: Tensor) -> Tensor:
        """The Cholesky factor (P, P) of the likeliest covariance, for changes (P, m) whose columns are independent.

        A game's likelihood given those before it needs only their inner products over its own columns.
        """
        white, observations = white[: len(self.counts)], self.counts.double() - 1  # ∅ is not counted
        products = torch.cat([self._inner_products(white, step) for step in self.steps])
        by_game = self.inverses.transpose(0, 1)
        squares = ((by_game @ products) * by_game).sum((0, 2))
        likelihood = self.inverses.diagonal(0, 1, 2).log() @ observations - observations.sum() * squares.log() / 2
        best = entry(self.candidates, likelihood.nan_to_num(-torch.inf).argmax())
        return torch.linalg.cholesky_ex(_covariance(self.distances, *best)).L

    def _inner_products(self, white: Tensor, step: Step) -> Tensor:
        """For each game of the ``step``, those of all games up to its step's last, over that game's columns."""
        earlier = white[: step.rows.stop, : step.width]
        own = torch.arange(step.width, device=white.device) < self.counts[step.rows, None]
        return F.pad((earlier * own[:, None]) @ earlier.T, (0, len(white) - len(earlier)) * 2)
