"""Turns a design's leave-one-out residuals into error bars that hold for games unlike the prior.

A well-spread design cancels smooth structure that still shows in residuals, so the ratio of error to residuals
depends on how rough a game is, and at which sizes. That dependence is learnt from games with known answers.
All of it is in float64, which neither autocast nor a lowered matmul precision touches.
"""

import numpy as np
import torch
from torch import Tensor

_GAMES = 400
_TERMS = 24
_KNOTS = 7
_NETWORK_MARGIN = 1.12  # trained networks' errors run this much above those of the simulated games


def _threshold_games(members: Tensor) -> tuple[Tensor, Tensor]:
    """Values (games, m) and Shapley values (games, n) of sums of terms "at least q of these d players are present".

    They range from maxima (q = 1) through votes to products (q = d), and from smooth (d = 2) to rough.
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


class ErrorModel:
    """Args: a design (m, n), its weights (m, n), and the inverse kernel (m, m) with the trend projected out."""

    def __init__(self, members: Tensor, weights: Tensor, precision: Tensor, sampled: Tensor) -> None:
        players, sizes = members.shape[1], members.sum(1)
        self.deviation = precision.diagonal().clamp(min=1e-12).sqrt()
        self.precision = precision
        self.spread = weights * sampled[:, None]
        self.mass = self.spread.square().sum(1)
        position = (sizes / players).sqrt()
        position = (position - position.min()) / (position.max() - position.min()) * (_KNOTS - 1)
        self.bands = (1 - (position[:, None] - torch.arange(_KNOTS)).abs()).clamp(min=0)

        values, answers = _threshold_games(members)
        errors = (values @ weights - (answers - answers.mean(1, keepdim=True))).square().sum(1)
        residuals = values @ self.precision / self.deviation
        naive = residuals.square() @ self.mass
        useful = naive > 1e-6 * naive.median()
        traits, ratios = self._traits(residuals)[useful], (errors / naive)[useful].log()
        self.bounds = ratios.quantile(torch.tensor([0.02, 0.98], dtype=torch.float64))
        penalty = 0.05 * torch.eye(traits.shape[1], dtype=torch.float64)
        self.coefficients = torch.linalg.solve(traits.T @ traits + penalty, traits.T @ (ratios - ratios.mean()))
        self.offset = ratios.mean() + (ratios - ratios.mean() - traits @ self.coefficients).exp().mean().log()

    def _traits(self, residuals: Tensor) -> Tensor:
        """Each band of sizes' share of the residuals, and how much of it is left by a second pass."""
        again = (residuals / self.deviation) @ self.precision / self.deviation
        total = (residuals.square() @ self.mass).clamp(min=1e-30)[:, None]
        shares, rough = ((residuals * other * self.mass) @ self.bands / total for other in (residuals, again))
        return torch.cat([shares, rough, rough.sum(1, keepdim=True).clamp(min=0.05).log()], 1)

    def errors(self, values: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        """The variance (P, n) of the estimates from ``values`` (P, m), and draws (P, DRAWS, n) of their error."""
        unit = values.abs().amax(1, keepdim=True).clamp(min=1e-300)
        residuals = (values / unit) @ self.precision / self.deviation
        ratio = (self._traits(residuals) @ self.coefficients + self.offset).clamp(*self.bounds)
        scale = _NETWORK_MARGIN * (ratio / 2).exp()[:, None] * unit
        draws = (signs * residuals[:, None]) @ self.spread
        return (residuals.square() @ self.spread.square()) * scale**2, draws * scale[..., None]
