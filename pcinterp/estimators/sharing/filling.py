"""Fills in a staircase of values, and estimates every game's Shapley values from the whole table.

Let D (P, m) be the games' changes from a reference game, whose values are all known. D is taken to be Gaussian with
the covariance K_games ⊗ K_coalitions. With their Cholesky factors G and C,

    D = G U Cᵀ,    where the entries of U are independent.

Both factors are lower triangular, so U[p, j] depends only on D[:p + 1, :j + 1]. A staircase of D therefore gives the
same staircase of U exactly, and says nothing about the rest of U. The best guess sets that rest to zero, and a draw
of the error sets it at random. No system has to be solved.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import compress, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.estimators.plans import DRAWS, Estimate, ShapleyPlan, generator, plan_on
from pcinterp.estimators.sharing.coalition_prior import EMPTY, FITTED_ROWS, coalition_prior
from pcinterp.estimators.sharing.game_prior import FITTED_GAMES, GamePrior
from pcinterp.estimators.sharing.ranges import with_expected_ranges
from pcinterp.estimators.sharing.steps import steps_of
from pcinterp.transfers import fetched, sent

_STRETCHES = (0, 0.1, 0.2, 0.4, 1)
_PRIOR_GAMES = 6  # shrinks each player's own scale of error towards the common one


@dataclass(frozen=True)
class Filled:
    estimate: Estimate  # of the reference and then the games
    range_error: float  # the error that filling in leaves in the players' ranges, relative to those ranges
    novelty: float  # near 1 if a game says nothing about its neighbours, and near 0 if it says all


def fill_in(plan: ShapleyPlan, table: Tensor, counts: Tensor, distances: Tensor, seed: int = 0) -> Filled:
    """Estimate from ``table`` (1 + P, m), which is the reference game and then the others.

    Its columns are in their order of play, and game p is known at the first ``counts[p]`` of them.
    """
    return fill_in_all(plan, [table], counts, [distances], seed, torch.device("cpu"))[0]


def fill_in_all(
    plan: ShapleyPlan,
    tables: Sequence[Tensor],
    counts: Tensor,
    distances: Sequence[Tensor],
    seed: int,
    device: torch.device,
) -> list[Filled]:
    """Several tables with the same staircase, from the host to the host. ``device`` is waited for only at the end."""
    _, counted = _masks(counts, tables[0].shape[1])
    moved = [bool(((table[1:].numpy() != table[0].numpy()) & counted.numpy()).any()) for table in tables]
    results: Iterator[Filled] = iter(())
    if any(moved):
        inputs = (sent(torch.stack(list(compress(parts, moved))), device).double() for parts in (tables, distances))
        normals = _normals(seed, len(tables[0]), plan.coalitions.shape[1], device)
        one = partial(_filled, plan, counts, sent(counts, device), normals)
        outputs = torch.vmap(one)(*inputs) if sum(moved) > 1 else [x[None] for x in one(*(x[0] for x in inputs))]
        on_host = [wait() for wait in list(map(fetched, outputs))]
        results = (Filled(Estimate(*own[:3]), *own[3].tolist()) for own in zip(*on_host, strict=True))
    return [next(results) if moves else _unmoved(plan, table) for table, moves in zip(tables, moved, strict=True)]


def _masks(counts: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Which entries are known, and which count: under most transforms v(∅) stays put, which would mislead the fits."""
    columns = torch.arange(width, device=counts.device)
    known = columns < counts[:, None]
    return known, known & (columns != EMPTY)


def _unmoved(plan: ShapleyPlan, table: Tensor) -> Filled:
    whole = table[0].repeat(len(table), 1)
    whole[:, EMPTY] = table[:, EMPTY]
    return Filled(plan.estimate(whole[:, coalition_prior(plan).places].double()), 0.0, 0.0)


def _filled(
    plan: ShapleyPlan, host_counts: Tensor, counts: Tensor, normals: Tensor, table: Tensor, distances: Tensor
) -> tuple[Tensor, ...]:
    """The fields of the estimate, and then the range error beside the novelty. No step may depend on a value."""
    prior, (known, counted) = coalition_prior(plan, table.device), _masks(counts, table.shape[1])
    changes, steps = torch.where(known, table[1:] - table[0], 0), steps_of(host_counts)

    # Each covariance is fitted with the other taken out.
    white = prior.usual().whiten(changes[:FITTED_GAMES], steps) * counted[:FITTED_GAMES]
    games = GamePrior(distances, host_counts, white)
    factor = games.fitted(white)
    coalitions = prior.fitted(
        _solve(factor[:FITTED_ROWS, :FITTED_ROWS], changes[:FITTED_ROWS]) * known[:FITTED_ROWS], counted, steps
    )
    white = coalitions.whiten(changes, steps) * known
    factor = games.fitted(white[:FITTED_GAMES] * counted[:FITTED_GAMES])

    independent = _solve(factor, white) * known  # U
    filled = torch.cat([table[:1], table[0] + factor @ coalitions.colour(independent, steps)])
    best = plan_on(plan, table.device).estimate(filled[:, prior.places])

    unknown = _unknown_variance(independent * counted, counted, known, coalitions.weights(prior.weights))
    errors = factor @ (normals[:, 1:] * unknown.sqrt())
    errors = errors - errors.mean(-1, keepdim=True)  # φ has a known sum
    widened = with_expected_ranges(best.values[1:], errors, normals[:, :1])

    variance = factor.square() @ unknown + (widened.values - best.values[1:]).square()
    return (
        torch.cat([best.values[:1], widened.values]),
        (best.stderr.square() + _of_games(variance)).sqrt(),
        (best.draws + _of_games(widened.errors).transpose(0, 1)).float(),
        torch.stack([widened.range_error, _novelty(factor)]),
    )


def _solve(factor: Tensor, rows: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(factor, rows, upper=False)


def _of_games(rows: Tensor) -> Tensor:
    """(..., P, n) with a row of zeros in front for the reference, which is not filled in."""
    return F.pad(rows, (0, 0, 1, 0))


@lru_cache(maxsize=32)
def _normals(seed: int, games: int, players: int, device: torch.device) -> Tensor:
    return sent(torch.from_numpy(generator(seed).standard_normal((DRAWS, games, players))), device)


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


def _novelty(factor: Tensor) -> Tensor:
    """The variance of the later games given all those before them, over the variance among all games."""
    return factor.diagonal()[len(factor) // 2 :].square().mean() / factor.var(0).sum()
