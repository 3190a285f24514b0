"""How the changes of several games, from one reference game, vary together."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.estimators.sharing.steps import entry, steps_of
from pcinterp.transfers import sent

# Two games at the distance d differ with the variance 1 - (1 + (d / length)^exponent / 2)^-2, plus noise of their own.
_LENGTHS = (0.3, 0.5, 0.9, 2.0, 8.0)  # in units of the distance of the farthest game from the reference
_EXPONENTS = (0.5, 0.8, 1.1, 1.4, 1.65, 1.85, 1.98)
_NOISES = (1e-6, 1e-3, 6e-3, 0.03, 0.2, 5.0)
FITTED_GAMES = 40

# Of the fitted games with enough coalitions, this share shows which directions are felt. The later ones judge that.
_TEACHING_SHARE, _ENOUGH = 0.75, 8
_CLEARLY_LIKELIER = 0.1  # in log-likelihood, for each value


def _covariance(distances: Tensor, length: Tensor | float, exponent: Tensor | float, noise: Tensor | float) -> Tensor:
    """(..., P, P) from the ``distances`` (1 + P, 1 + P) among the reference and the games."""

    def variance(distance: Tensor | float) -> Tensor | float:
        return 1 - (1 + (distance / length) ** exponent / 2) ** -2

    own_noise = noise * (1 - torch.eye(len(distances), dtype=torch.float64, device=distances.device))
    apart = own_noise + variance(distances / distances[0].max()) / variance(1.0)
    return apart[..., 1:, :1] + apart[..., :1, 1:] - apart[..., 1:, 1:]


def _felt_distances(distances: Tensor, white: Tensor) -> Tensor:
    """Distances that leave out any direction that the network ignores, as it ignores a shift that it undoes itself.

    The first games' changes ``white`` (R, m) are regressed on those games' positions, and two games are as far apart
    as their predicted changes. Each round takes the covariance of the residuals from the distances of the last, so
    that games which have come close and do not differ pin the slope between them to zero.
    """
    first, squares = slice(1, len(white) + 1), (distances / distances[0].max()).square()
    positions = (squares[0, first, None] + squares[0] - squares[first]) / 2  # (R, 1 + P), as inner products
    changes = white @ white.T
    for _ in range(3):
        residuals = _covariance(distances[: first.stop, : first.stop], 0.9, 1.4, 1e-4)
        weights = torch.linalg.solve_ex(positions[:, first] + 1e-5 * residuals, positions).result
        products = weights.T @ changes @ weights
        distances = (products.diagonal()[:, None] + products.diagonal() - 2 * products).clamp(min=0).sqrt()
    return distances


@lru_cache(maxsize=4)
def _settings(device: torch.device) -> tuple[Tensor, ...]:
    """The lengths, exponents and noises, each along an axis of its own, and then every combination of them."""
    lengths, exponents, noises = (torch.tensor(own, dtype=torch.float64) for own in (_LENGTHS, _EXPONENTS, _NOISES))
    grids = lengths.view(-1, 1, 1, 1, 1), exponents.view(-1, 1, 1, 1), noises.view(-1, 1, 1)
    return tuple(grid.to(device) for grid in (*grids, torch.cartesian_prod(lengths, exponents, noises)))


def _inverse_factors(distances: Tensor) -> Tensor:
    """(settings, P, P) for the fitted games."""
    first = distances[: FITTED_GAMES + 1, : FITTED_GAMES + 1]
    factors = torch.linalg.cholesky_ex(_covariance(first, *_settings(distances.device)[:3]).flatten(0, 2)).L
    identity = torch.eye(len(first) - 1, dtype=torch.float64, device=distances.device)
    return torch.linalg.solve_triangular(factors, identity, upper=False)


class GamePrior:
    """``counts`` (P,), on the host, says how many coalitions each game has been played at, and never rises.

    ``white`` (P, m) are changes whose columns are about independent. They decide how distances are measured.
    """

    def __init__(self, distances: Tensor, counts: Tensor, white: Tensor) -> None:
        counts = counts[:FITTED_GAMES]
        self.counts, self.steps = sent(counts, white.device), steps_of(counts)
        teaching = max(1, int(_TEACHING_SHARE * (counts >= _ENOUGH).sum()))
        felt = _felt_distances(distances, white[:teaching, : int(counts[teaching - 1])])

        inverses, felt_inverses = _inverse_factors(distances), _inverse_factors(felt)
        products = self._inner_products(white)
        by_moves, by_feel = (self._likelihood(own, products, teaching).max() for own in (inverses, felt_inverses))
        is_felt = by_feel > by_moves + _CLEARLY_LIKELIER
        self.distances, self.inverses = felt.where(is_felt, distances), felt_inverses.where(is_felt, inverses)

    def fitted(self, white: Tensor) -> Tensor:
        """The Cholesky factor (P, P) of the likeliest covariance, for changes (P, m) whose columns are independent."""
        likeliest = self._likelihood(self.inverses, self._inner_products(white)).argmax()
        return torch.linalg.cholesky_ex(_covariance(self.distances, *entry(_settings(white.device)[3], likeliest))).L

    def _likelihood(self, inverses: Tensor, products: Tensor, given: int = 0) -> Tensor:
        """(settings,) the log-likelihood a value of the games after the first ``given``, at the likeliest scale.

        That of a game given those before it needs only their inner products over its own columns.
        """
        by_game, observations = inverses.transpose(0, 1)[given:], self.counts[given:].double() - 1  # ∅ is not counted
        squares = ((by_game @ products[given:]) * by_game).sum((0, 2))
        precision = inverses.diagonal(0, 1, 2)[:, given:].log() @ observations / observations.sum()
        return (precision - squares.log() / 2).nan_to_num(-torch.inf, -torch.inf)

    def _inner_products(self, white: Tensor) -> Tensor:
        """(P, P, P) for each game, those of all games up to its step's last, over that game's columns."""
        white, parts = white[: len(self.counts)], []
        for rows, width in self.steps:
            earlier = white[: rows.stop, :width]
            own = torch.arange(width, device=white.device) < self.counts[rows, None]
            parts.append(F.pad((earlier * own[:, None]) @ earlier.T, (0, len(white) - len(earlier)) * 2))
        return torch.cat(parts)
