"""Fills in a staircase of values, and estimates every game's Shapley values from the whole table.

Let D (P, m) be the games' changes from a reference game, whose values are all known. D is taken to be Gaussian with
the covariance K_games ⊗ K_coalitions. With their Cholesky factors G and C,

    D = G U Cᵀ,    where the entries of U are independent.

Both factors are lower triangular, so U[p, j] depends only on D[:p + 1, :j + 1]. A staircase of D therefore gives the
same staircase of U exactly, and says nothing about the rest of U. The best guess sets that rest to zero, and a draw
of the error sets it at random. No system has to be solved.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.estimators.plans import DRAWS, Estimate, ShapleyPlan, generator, plan_on
from pcinterp.estimators.sharing.coalition_prior import EMPTY, coalition_prior
from pcinterp.estimators.sharing.game_prior import FITTED_GAMES, GamePrior
from pcinterp.estimators.sharing.ranges import with_expected_ranges

_STRETCHES = (0, 0.1, 0.2, 0.4, 1)
_PRIOR_GAMES = 6  # shrinks each player's own scale of error towards the common one


@dataclass(frozen=True)
class Filled:
    estimate: Estimate  # of the reference and then the games
    range_error: float  # the error that filling in leaves in the players' ranges, relative to those ranges
    novelty: float  # near 1 if a game says nothing about its neighbours, and near 0 if it says all


def fill_in(plan: ShapleyPlan, table: Tensor, counts: Tensor, distances: Tensor, seed: int = 0) -> Filled:
    """Estimate on the device of ``table`` (1 + P, m), which is the reference game and then the others.

    Its columns are in their order of play, and game p is known at the first ``counts[p]`` of them.
    """
    prior, counts, distances = coalition_prior(plan, table.device), counts.to(table.device), distances.to(table)
    estimate_from = plan_on(plan, table.device).estimate
    known = torch.arange(table.shape[1], device=table.device) < counts[:, None]
    counted = known.clone()
    counted[:, EMPTY] = False  # under most transforms v(∅) does not move at all, so it would mislead the fits
    changes = torch.where(known, table[1:] - table[0], 0)
    if not (changes * counted).any():
        table = table[0].repeat(len(table), 1).index_copy_(1, counts.new_tensor([EMPTY]), table[:, EMPTY, None])
        return Filled(estimate_from(table[:, prior.order.argsort()]), 0.0, 0.0)

    # Each covariance is fitted with the other taken out.
    games = GamePrior(distances, counts)
    factor = games.fitted(prior.usual().whiten(changes[:FITTED_GAMES]) * counted[:FITTED_GAMES])
    coalitions = prior.fitted(_solve(factor, changes) * known, counted)
    white = coalitions.whiten(changes) * known
    factor = games.fitted(white * counted)

    independent = _solve(factor, white) * known  # U
    filled = torch.cat([table[:1], table[0] + coalitions.colour(factor @ independent)])
    best = estimate_from(filled[:, prior.order.argsort()])

    unknown = _unknown_variance(independent * counted, counted, known, coalitions.weights(prior.weights))
    normals = _normals(seed, len(table), unknown.shape[1]).to(table.device)
    errors = factor @ (normals[:, 1:] * unknown.sqrt())
    errors = errors - errors.mean(-1, keepdim=True)  # φ has a known sum
    widened = with_expected_ranges(best.values[1:], errors, normals[:, :1])

    variance = factor.square() @ unknown + (widened.values - best.values[1:]).square()
    estimate = Estimate(
        torch.cat([best.values[:1], widened.values]),
        (best.stderr.square() + _of_games(variance)).sqrt(),
        best.draws + _of_games(widened.errors).transpose(0, 1),
    )
    return Filled(estimate, widened.range_error, _novelty(factor))


def _solve(factor: Tensor, rows: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(factor, rows, upper=False)


def _of_games(rows: Tensor) -> Tensor:
    """(..., P, n) with a row of zeros in front for the reference, which is not filled in."""
    return F.pad(rows, (0, 0, 1, 0))


@lru_cache(maxsize=16)
def _normals(seed: int, games: int, players: int) -> Tensor:
    return torch.from_numpy(generator(seed).standard_normal((DRAWS, games, players)))


def _unknown_variance(independent: Tensor, counted: Tensor, known: Tensor, weights: Tensor) -> Tensor:
    """(P, n) the variance that the unknown part of each row of U adds to φ.

    Some players change more than the kernel expects and some less, which the known part shows. Each stretch of
    columns has an equal say in that, although the early ones weigh far more in φ.
    """
    found = expected = weights.new_zeros(())
    for start, stop in pairwise(round(share * len(weights)) for share in _STRETCHES):
        own = weights[start:stop] / weights[start:stop].norm().clamp(min=1e-300) * weights.shape[1] ** 0.5
        found = found + (independent[:, start:stop] @ own).square().sum(0)
        expected = expected + counted[:, start:stop].sum(0).double() @ own.square()
    scale = (found + _PRIOR_GAMES * found.sum() / expected.sum()) / (expected + _PRIOR_GAMES)
    return (~known).double() @ weights.square() * scale


def _novelty(factor: Tensor) -> float:
    """The variance of the later games given all those before them, over the variance among all games."""
    return float(factor.diagonal()[len(factor) // 2 :].square().mean() / factor.var(0).sum())
