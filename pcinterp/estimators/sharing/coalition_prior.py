"""How the change between two games varies together over coalitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.estimators.plans import ShapleyPlan, on_device
from pcinterp.estimators.sharing.steps import Step, entry

FULL, EMPTY = 0, 1  # their places in the order of play
_ROUGHNESSES = (0.03, 0.15, 0.6, 2.4)  # from nearly additive, as PointNet's changes are, to DGCNN's
_USUAL = 2
_KNOTS = 6
FITTED_ROWS, _FITTED_COLUMNS = 24, 512


def _order_of_play(members: np.ndarray) -> np.ndarray:
    """N, ∅, and then the others, so that every prefix has a fair share of each size and even overlaps.

    It is all in whole numbers, so every machine finds the same order.
    """
    players, sizes = members.shape[1], members.sum(1)
    counts = np.bincount(sizes)
    rank_in_size = sizes.argsort(kind="stable").argsort() - (counts.cumsum() - counts)[sizes]
    pace = counts[sizes] * np.where(sizes == 1, 4, 1)  # single players say the most, so they come early
    due = (2 * rank_in_size + 1) * 2**30 // pace
    due[sizes == players], due[sizes == 0] = -2, -1

    overlaps = (torch.from_numpy(members).float() @ torch.from_numpy(members).float().T).long().numpy()
    spread = np.maximum(sizes * (players - sizes), 1)
    crowding, order = np.zeros(len(sizes), np.int64), []
    for size in sizes[due.argsort(kind="stable")]:
        candidates = np.flatnonzero(sizes == size)
        order.append(chosen := candidates[crowding[candidates].argmin()])
        excess = players * overlaps[chosen] - sizes * size
        crowding += 2**16 * excess * np.where(excess > 0, 3 * excess, excess) // (spread * spread[chosen])
        crowding[chosen] = 2**60
    return np.array(order)


def _kernel_parts(members: Tensor) -> tuple[Tensor, Tensor]:
    """The smooth and the rough part of the kernel. Both follow a likelihood fit to trained networks."""
    players, sizes, overlap = members.shape[1], members.sum(1), members @ members.T
    union = sizes[:, None] + sizes - overlap
    jaccard = overlap / union.clamp(min=1)
    jaccard[EMPTY, EMPTY] = 1
    share = sizes.clamp(min=1) / players
    like_size = torch.minimum(share[:, None] / share, share / share[:, None])
    smooth = jaccard + 0.1 * like_size + 0.2
    rough = jaccard**4 + 0.6 * torch.exp(-7 * (union - overlap) / players) + 0.3 * share.outer(share) * jaccard**12
    smooth.diagonal().add_(1e-3)
    rough.diagonal().add_(0.03 * (1 + share))
    return smooth, rough


@dataclass(frozen=True)
class Whitening:
    """Maps a game's changes (..., m) to independent ones, each of which depends only on those played before it."""

    factor: Tensor  # (m, m) the lower Cholesky factor of the kernel
    inverse: Tensor
    deviation: Tensor  # (m,) of the change at each coalition, which depends on its size

    def whiten(self, changes: Tensor, steps: Sequence[Step]) -> Tensor:
        """Right within the ``steps``, and zero outside them."""
        scaled, parts = changes / self.deviation, []
        for rows, width in steps:
            parts.append(F.pad(scaled[rows, :width] @ self.inverse[:width, :width].T, (0, scaled.shape[1] - width)))
        return torch.cat(parts)

    def colour(self, white: Tensor, steps: Sequence[Step]) -> Tensor:
        """``white`` is zero outside the ``steps``."""
        return torch.cat([white[rows, :width] @ self.factor[:, :width].T for rows, width in steps]) * self.deviation

    def weights(self, of_changes: Tensor) -> Tensor:
        """Weights (m, n) for the whitened changes that do what ``of_changes`` does for the plain ones."""
        return ((of_changes.T * self.deviation) @ self.factor).T


class CoalitionPrior:
    """A plan's coalitions in their order of play, with a few kernels over them to choose from."""

    def __init__(self, plan: ShapleyPlan) -> None:
        self.order = torch.from_numpy(_order_of_play(plan.coalitions.numpy()))
        self.places = self.order.argsort()  # of the plan's coalitions in that order
        self.weights = plan.weights()[self.order]
        members = plan.coalitions[self.order].double()
        smooth, rough = _kernel_parts(members)
        identity = torch.eye(len(members), dtype=torch.float64)
        self.factors = torch.stack([torch.linalg.cholesky(smooth + own * rough) for own in _ROUGHNESSES])
        self.inverses = torch.linalg.solve_triangular(self.factors, identity, upper=False).contiguous()
        place = members.mean(1).sqrt() * (_KNOTS - 1)
        self.bands = (1 - (place[:, None] - torch.arange(_KNOTS)).abs()).clamp(min=0)  # (m, knots), by size
        self.worth = self.usual().weights(self.weights).square().sum(1).numpy()  # each one's part in the variance of φ

    def usual(self) -> Whitening:
        return Whitening(self.factors[_USUAL], self.inverses[_USUAL], torch.ones_like(self.bands[:, 0]))

    def fitted(self, changes: Tensor, counted: Tensor, steps: Sequence[Step]) -> Whitening:
        """The likeliest kernel and deviations, for independent rows ``changes`` (P, m) of which ``counted`` are known.

        With 1 / deviation = bands · a, the whitened changes are linear in a, and the log-likelihood is
        Σ_j count_j log(inverse_jj / deviation_j) - ½ aᵀ Q a for a small matrix Q. Newton's method finds its peak.
        """
        changes, counted = (part[:FITTED_ROWS, :_FITTED_COLUMNS] for part in (changes, counted))
        width, counts = changes.shape[1], counted.sum(0).double()
        bands, inverses = self.bands[:width], self.inverses[:, :width, :width]
        squares = bands.new_zeros(())  # Q, for each kernel
        for rows, own in ((rows, min(own, width)) for rows, own in steps if rows.start < FITTED_ROWS):
            by_band = (bands.T[:, None, :own] * changes[rows, :own]).flatten(0, 1) @ inverses[:, :own, :own].mT
            by_band = (by_band.unflatten(1, (_KNOTS, -1)) * counted[rows, :own]).flatten(2)
            squares = squares + by_band @ by_band.mT

        levels = (counts.sum() / squares.sum((1, 2))).sqrt()[:, None].expand(-1, _KNOTS)
        rises = torch.eye(_KNOTS, dtype=torch.float64, device=changes.device).diff(dim=0)
        squares = squares + 3 * rises.T @ rises / levels[:, :1, None] ** 2  # keeps neighbouring bands alike
        for _ in range(8):
            precision = levels @ bands.T
            slope = (counts / precision) @ bands - (squares @ levels[..., None])[..., 0]
            curvature = squares + bands.T @ (bands * (counts / precision**2)[..., None])
            levels = torch.maximum(
                levels + torch.linalg.solve_ex(curvature, slope[..., None]).result[..., 0], levels / 3
            )

        misfit = (levels[:, None] @ squares @ levels[..., None]).flatten() / 2
        best = ((levels @ bands.T * inverses.diagonal(0, 1, 2)).log() @ counts - misfit).argmax()
        return Whitening(entry(self.factors, best), entry(self.inverses, best), 1 / (self.bands @ entry(levels, best)))


@lru_cache(maxsize=2)
def coalition_prior(plan: ShapleyPlan, device: torch.device | None = None) -> CoalitionPrior:
    return CoalitionPrior(plan) if device is None else on_device(coalition_prior(plan), device)
