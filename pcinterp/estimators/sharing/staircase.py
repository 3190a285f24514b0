"""Which part of a table of games by coalitions is played."""

from functools import lru_cache

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch import Tensor

from pcinterp.estimators.plans import ShapleyPlan
from pcinterp.estimators.sharing.coalition_prior import coalition_prior

_SAME = 1e-6
# A coalition is played in a number of games that goes as a power of its worth. Few games mostly lie along a line, and
# have their extremes at its two ends, so those get more.
_FEW_GAMES, _POWER_FOR_FEW, _POWER_FOR_MANY = 64, 0.45, 0.65


def order_games(distances: Tensor) -> tuple[Tensor, Tensor]:
    """From the ``distances`` (1 + P, 1 + P) among the reference and the games, which are numbered from 1:

    the reference and the distinct games, each as far from those before it as can be, and each game's place there.
    """
    gaps = distances.cpu().numpy()
    twins = (gaps <= _SAME * np.maximum(gaps[0], gaps[0, :, None])).argmax(1)
    twins = twins[twins]
    gaps = np.rint(gaps * (1e7 / max(gaps.max(), 1e-300)))  # so that rounding does not settle ties
    nearest, order = np.where(twins == np.arange(len(gaps)), np.inf, -1), []
    while nearest[farthest := nearest.argmax()] >= 0:
        order.append(farthest)
        nearest = np.minimum(nearest, gaps[farthest])
        nearest[farthest] = -1
    places = np.zeros(len(gaps), np.int64)
    places[order] = np.arange(len(order))
    return torch.tensor(order), torch.from_numpy(places[twins[1:]])


@lru_cache(maxsize=256)
def staircase(plan: ShapleyPlan, games: int, passes: int) -> Tensor:
    """(games,) how many coalitions each game gets, from the start of their order of play. It never rises.

    They add up to at most ``passes``, except that every game gets N and ∅.
    """
    width = len(plan.coalitions)
    if passes >= games * width:
        return torch.full((games,), width)
    worth = isotonic_regression(coalition_prior(plan).worth[2:], increasing=False).x
    worth = np.convolve(np.pad(worth, 8, "edge"), np.ones(17) / 17, "valid") + 1e-12 * worth[0]
    # A game gets a coalition if this merit is among the highest. The first two games are on a par.
    power = _POWER_FOR_FEW if games <= _FEW_GAMES else _POWER_FOR_MANY
    merit = worth**power / np.abs(np.arange(games)[:, None] - 0.5)
    merit = np.rint(np.log(merit) * 1e6)
    chosen = np.argsort(-merit, None, kind="stable")[: max(passes - 2 * games, 0)]
    return torch.from_numpy(2 + np.bincount(chosen // (width - 2), minlength=games))
