"""Shapley values as a fixed linear map of the values of well-spread coalitions.

Kriging is regression with a Gaussian process. Model v as a trend T β with free coefficients, plus a random part with
the kernel K. φ is linear in v, so its best unbiased linear estimate is v A, with

    A = P k + K⁻¹ T (Tᵀ K⁻¹ T)⁻¹ t,    P = K⁻¹ - K⁻¹ T (Tᵀ K⁻¹ T)⁻¹ Tᵀ K⁻¹.

Here k is the covariance of each v(S) with φ, and t holds the Shapley values of the trend's columns. A depends on the
design alone, so one matrix serves every pose and cloud.
"""

import math
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.estimators.calibration import ErrorModel
from pcinterp.estimators.covariance import Covariance
from pcinterp.estimators.design import spread_coalitions
from pcinterp.estimators.plans import Estimate, distinct, generator, signs

_LARGEST_BLOCK = 4096  # solving is cubic in this


def least_budget(players: int) -> int:
    """Below this, the free means and effects use up too much of the data, and permutations do better."""
    return 8 * players


class _Block:
    """One design with its kriging weights. Relabelling its players gives another at no cost."""

    def __init__(self, players: int, budget: int) -> None:
        covariance = Covariance(players)
        self.coalitions = spread_coalitions(covariance, budget)
        members = torch.from_numpy(self.coalitions).double()
        sizes = members.sum(1).long()
        self.by_size = F.one_hot(sizes - 1).double()
        centred = members - sizes[:, None] / players
        cells = (members @ members.T).long().add_((sizes[:, None] * (players + 1) + sizes) * (players + 1))
        kernel = torch.from_numpy(covariance.table).take(cells)
        del cells

        # Each size has a free mean and each player a free additive effect, so additive games come out exact.
        trend = torch.cat([self.by_size, centred[:, 1:]], 1)  # T
        trend_values = torch.cat([torch.zeros(players - 1, players), torch.eye(players)[1:] - 1 / players]).double()
        precision = torch.cholesky_inverse(torch.linalg.cholesky(kernel))  # K⁻¹
        whitened = precision @ trend
        fit = torch.linalg.solve(trend.T @ whitened, whitened.T)
        precision.addmm_(whitened, fit, alpha=-1)  # P
        target = centred * torch.from_numpy(covariance.loading)[sizes, None]  # k
        weights = precision @ target + fit.T @ trend_values
        self.weights = self._unbias(weights - weights.mean(1, keepdim=True), precision, centred)

        error = covariance.loading.sum() / players + (self.weights * (kernel @ self.weights - 2 * target)).sum(0)
        self.variance = float(error.sum())
        sampled = self.by_size.sum(0) < torch.tensor(
            [float(min(math.comb(players, k), budget)) for k in range(1, players)]
        )
        self.error_model = ErrorModel(members, self.weights, precision, sampled[sizes - 1])

    def _unbias(self, weights: Tensor, precision: Tensor, centred: Tensor) -> Tensor:
        """The cheapest change, under the prior, that gives every size its full share of the Shapley value.

        Averaged over relabellings, the weights of a size can only be a multiple of the true ones. Kriging leaves
        that multiple short of 1, which shrinks φ; at exactly 1 the estimator is unbiased for every game.
        """
        shortfall = 1 - self.by_size.T @ (weights * centred).sum(1)
        coupling = self.by_size.T @ (centred @ centred.T).mul_(precision) @ self.by_size
        pull = torch.linalg.pinv(coupling, rtol=1e-10, hermitian=True) @ shortfall
        return weights + precision @ (centred * (self.by_size @ pull)[:, None])

    def estimate(self, values: Tensor, signs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The deviations of φ from its mean, their variance, and draws of their error."""
        values = values - (values @ self.by_size / self.by_size.sum(0)) @ self.by_size.T
        return values @ self.weights, *self.error_model.errors(values, signs)


_block = lru_cache(maxsize=4)(_Block)


class KrigingPlan:
    def __init__(self, players: int, budget: int, seed: int) -> None:
        rng, shared = generator(seed), 2 * players + 2  # every block has ∅, N and the sizes 1 and n - 1
        whole, rest = divmod(budget - shared, _LARGEST_BLOCK - shared)
        budgets = [_LARGEST_BLOCK] * whole + [rest + shared] * (rest + shared >= least_budget(players))
        self.blocks = [_block(players, size) for size in budgets]
        self.labels = [torch.from_numpy(rng.permutation(players)) for _ in budgets]
        self.signs = [signs(size - 2, rng).char() for size in budgets]
        designs = [block.coalitions[:, labels.numpy()] for block, labels in zip(self.blocks, self.labels, strict=True)]
        self.coalitions, places = distinct(np.concatenate([*designs, [[False] * players, [True] * players]]))
        self.places = places[:-2].split([len(design) for design in designs])
        total_precision = sum(1 / block.variance for block in self.blocks)
        self.shares = [1 / block.variance / total_precision for block in self.blocks]

    def weights(self) -> Tensor:
        weights = torch.zeros(self.coalitions.shape, dtype=torch.float64)
        weights[0], weights[-1] = -1 / weights.shape[1], 1 / weights.shape[1]
        for block, share, labels, places in zip(self.blocks, self.shares, self.labels, self.places, strict=True):
            weights[places] += share * block.weights[:, labels]
        return weights

    def estimate(self, values: Tensor) -> Estimate:
        shapley = (values[:, -1:] - values[:, :1]) / self.coalitions.shape[1]
        variance, draws = torch.zeros(()), torch.zeros(())
        parts = zip(self.blocks, self.shares, self.labels, self.places, self.signs, strict=True)
        for block, share, labels, places, flips in parts:
            own = [part[..., labels] for part in block.estimate(values[:, places], flips)]
            shapley, variance, draws = shapley + share * own[0], variance + share**2 * own[1], draws + share * own[2]
        return Estimate(shapley, variance.sqrt(), draws)
