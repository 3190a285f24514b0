"""Error bars for the kriging estimator, which cost no further calls.

The estimate is φ = Σ_S A[S] v(S). Let r(S) be how far v(S) lies from what the other coalitions predict for it (its
leave-one-out residual). Were the residuals independent noise, the error of φ would have the variance

    naive = Σ_S A[S]² r(S)².

They are not: a well-spread design cancels smooth structure that still shows in them. So the true variance is
``naive`` times a ratio, which depends on how rough the game is, and at which sizes. That ratio is learnt once for each
design, by regression on simulated games whose Shapley values are known.

All of it is in float64, which neither autocast nor a lowered matmul precision touches.
"""

import numpy as np
import torch
from torch import Tensor

_GAMES = 400
_TERMS = 24
_KNOTS = 7
_RIDGE = 0.05
_NETWORK_MARGIN = 1.12  # trained networks' errors run this much above those of the simulated games


def _threshold_games(members: Tensor) -> tuple[Tensor, Tensor]:
    """Values (games, m) and Shapley values (games, n) of sums of terms "at least q of these d players are present".

    They range from maxima (q = 1) through votes to products (q = d), and from smooth (d = 2) to rough. By symmetry,
    each of a term's d players gets 1/d of its coefficient.
    """
    rng, players = np.random.default_rng(0), members.shape[1]
    values, answers = [], []
    for game in range(_GAMES):
        widest = 2 * (0.45 * players) ** rng.random()
        degrees = np.rint(2 * (widest / 2) ** rng.uniform(rng.choice([0, 0.7]), 1, (_TERMS, 1)))
        quotas = 1 + np.rint((degrees - 1) * np.clip(rng.uniform(-0.5, 1.5), 0, 1))
        if game % 10 == 0:  # broad votes, which are rough at one size only
            degrees = np.rint(players * rng.uniform(0.85, 0.97, (_TERMS, 1)))
            quotas = np.ceil(degrees * rng.uniform(0.3, 0.7))
        terms = rng.random((_TERMS, players)).argsort(1) < degrees
        coefficients = rng.normal(size=_TERMS)
        met = torch.from_numpy(terms).double() @ members.T >= torch.from_numpy(quotas)
        values.append(torch.from_numpy(coefficients) @ met.double())
        answers.append(torch.from_numpy(coefficients @ (terms / degrees)))
    return torch.stack(values), torch.stack(answers)


def _bands_of_sizes(members: Tensor) -> Tensor:
    """(m, knots) how much each coalition belongs to each of a few overlapping bands of sizes."""
    position = members.mean(1).sqrt()
    position = (position - position.min()) / (position.max() - position.min()) * (_KNOTS - 1)
    return (1 - (position[:, None] - torch.arange(_KNOTS)).abs()).clamp(min=0)


class ErrorModel:
    """Args:
    members: (m, n) the design.
    weights: (m, n) the matrix A.
    precision: (m, m) the inverse kernel with the trend projected out.
    sampled: (m,) False for sizes that are enumerated, and so add no error.
    """

    def __init__(self, members: Tensor, weights: Tensor, precision: Tensor, sampled: Tensor) -> None:
        self.precision, self.deviation = precision, precision.diagonal().clamp(min=1e-12).sqrt()
        self.weights = weights * sampled[:, None]
        self.mass = self.weights.square().sum(1)  # Σ_i A[S, i]²
        self.bands = _bands_of_sizes(members)

        values, answers = _threshold_games(members)
        squared_errors = (values @ weights - (answers - answers.mean(1, keepdim=True))).square().sum(1)
        residuals = self._residuals(values)
        naive = residuals.square() @ self.mass
        useful = naive > 1e-6 * naive.median()
        self._regress((squared_errors / naive)[useful].log(), self._traits(residuals)[useful])

    def _residuals(self, values: Tensor) -> Tensor:
        """Leave-one-out residuals, each in units of its deviation under the prior."""
        return values @ self.precision / self.deviation

    def _traits(self, residuals: Tensor) -> Tensor:
        """Each band's share of the residuals, and how much of that is rough: left over by a second pass."""
        total = (residuals.square() @ self.mass).clamp(min=1e-30)[:, None]
        shares = (residuals.square() * self.mass) @ self.bands / total
        rough = (residuals * self._residuals(residuals / self.deviation) * self.mass) @ self.bands / total
        return torch.cat([shares, rough, rough.sum(1, keepdim=True).clamp(min=0.05).log()], 1)

    def _regress(self, log_ratios: Tensor, traits: Tensor) -> None:
        centred = log_ratios - log_ratios.mean()
        ridge = _RIDGE * torch.eye(traits.shape[1], dtype=torch.float64)
        self.coefficients = torch.linalg.solve(traits.T @ traits + ridge, traits.T @ centred)
        misfit = centred - traits @ self.coefficients
        self.offset = log_ratios.mean() + misfit.exp().mean().log()  # right for the mean ratio, not the mean log
        self.bounds = log_ratios.quantile(torch.tensor([0.02, 0.98], dtype=torch.float64))

    def errors(self, values: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        """The variance (P, n) of the estimates from ``values`` (P, m), and draws (P, DRAWS, n) of their error.

        A draw flips the residuals' signs at random. Games that share ``signs`` so keep their errors' correlation.
        """
        unit = values.abs().amax(1, keepdim=True).clamp(min=1e-300)
        residuals = self._residuals(values / unit)
        log_ratio = (self._traits(residuals) @ self.coefficients + self.offset).clamp(*self.bounds)
        residuals = residuals * _NETWORK_MARGIN * (log_ratio / 2).exp()[:, None] * unit
        if len(values) > self.weights.shape[1]:  # the signs go to whichever factor is the smaller
            draws = (residuals @ (signs.T[..., None] * self.weights[:, None]).flatten(1)).unflatten(1, (len(signs), -1))
        else:
            draws = (signs * residuals[:, None]) @ self.weights
        return residuals.square() @ self.weights.square(), draws
