"""Best guesses lie closer together than the truth does, so their range is too small. This puts that right."""

from dataclasses import dataclass

import torch
from torch import Tensor

# These are set so that trained networks' filled tables give the figures, and the errors, of their full ones.
_ERROR_SHARE = 0.72  # of the errors' size that shows in a range
_HIDDEN_TREND = 2.5  # times the trend that has shown, if nothing were known
_FAINTNESS_POWER = 2  # how fast that falls as the trend explains more of the ranges
_SCALE_DOUBT = 0.32  # of a player's whole scale of change, if nothing of it were known


@dataclass(frozen=True)
class Widened:
    values: Tensor  # (P, n)
    errors: Tensor  # (draws, P, n)
    range_error: Tensor  # relative to the ranges


def _ranges(values: Tensor) -> Tensor:
    return values.amax(-2) - values.amin(-2)


def with_expected_ranges(guesses: Tensor, errors: Tensor, normals: Tensor) -> Widened:
    """``guesses`` (P, n) spread out to each player's expected range.

    ``errors`` (draws, P, n) imitate their errors given the fitted covariances. Those are uncertain too, which
    ``normals`` (draws, 1, n) serve to imitate.
    """
    possible = _ranges(guesses + _ERROR_SHARE * torch.cat([errors, -errors]))
    known_share = (guesses.var(0).sum() / (guesses + errors).var(1).mean(0).sum()).clamp(0.4, 1)
    expected = _with_whole_trend(possible.mean(0), guesses.abs().mean(0), known_share)
    values = _stretched(guesses, expected)
    rescaled = _SCALE_DOUBT * (1 - known_share).sqrt() * normals * (values - values.mean(0))
    errors = errors + rescaled - rescaled.mean(-1, keepdim=True)
    return Widened(values, errors, _ranges(values + errors).std(0).norm() / expected.norm())


def _with_whole_trend(ranges: Tensor, strength: Tensor, known_share: Tensor) -> Tensor:
    """The prior treats strong and weak players alike, so it hides a part of any trend of range with strength.

    It hides the most where that trend is faint, and little where the trend already explains the ranges.
    """
    strength, spread = strength - strength.mean(), ranges - ranges.mean()
    trend = strength * (spread @ strength) / (strength @ strength).clamp(min=1e-300)
    unexplained = 1 - (trend @ trend) / (spread @ spread).clamp(min=1e-300)
    hidden = _HIDDEN_TREND * (1 - known_share) * unexplained**_FAINTNESS_POWER
    return torch.maximum(ranges + hidden * trend, ranges / 2)


def _stretched(values: Tensor, ranges: Tensor) -> Tensor:
    """Mainly the extremes move, so that the typical value stays, and every game keeps its sum."""
    totals = values.sum(1, keepdim=True)
    for _ in range(4):
        span = _ranges(values)
        place = ((2 * values - values.amax(0) - values.amin(0)) / span).nan_to_num(0.0)  # from -1 to 1
        values = values + place**3 * (ranges - span) / 2
        values = values + (totals - values.sum(1, keepdim=True)) / values.shape[1]
    return values
