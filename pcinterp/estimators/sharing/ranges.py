"""Best guesses lie closer together than the truth does, so their range is too small. This puts that right."""

import torch
from torch import Tensor

# Both are set so that trained networks' filled tables give the sensitivities and correlations of their full ones.
_ERROR_SHARE = 0.75
_TREND_POWER = 0.7
_TAIL = 2


def _ranges(values: Tensor) -> Tensor:
    return values.amax(-2) - values.amin(-2)


def with_expected_ranges(guesses: Tensor, errors: Tensor) -> tuple[Tensor, float]:
    """``guesses`` (P, n) spread out to each player's expected range, and the relative error of those ranges.

    ``errors`` (draws, P, n) imitate the guesses' errors.
    """
    possible = _ranges(guesses + _ERROR_SHARE * torch.cat([errors, -errors]))
    known_share = guesses.var(0).sum() / (guesses + errors).var(1).mean(0).sum()
    expected = _with_whole_trend(possible.mean(0), guesses.abs().mean(0), known_share)
    return _stretched(guesses, expected), float(possible.std(0).norm() / expected.norm()) / _ERROR_SHARE


def _with_whole_trend(ranges: Tensor, strength: Tensor, known_share: Tensor) -> Tensor:
    """The prior treats strong and weak players alike, so only the known share of a trend between them has shown."""
    strength = strength - strength.mean()
    trend = strength * (ranges @ strength) / (strength @ strength).clamp(min=1e-300)
    return torch.maximum(ranges + trend * (known_share.clamp(min=0.4) ** -_TREND_POWER - 1), ranges / 2)


def _stretched(values: Tensor, ranges: Tensor) -> Tensor:
    """Mainly the extremes move, so that the typical value stays, and every game keeps its sum."""
    totals = values.sum(1, keepdim=True)
    for _ in range(4):
        span = _ranges(values)
        place = ((2 * values - values.amax(0) - values.amin(0)) / span).nan_to_num(0.0)  # from -1 to 1
        values = values + place * place.abs() ** _TAIL * (ranges - span) / 2
        values = values + (totals - values.sum(1, keepdim=True)) / values.shape[1]
    return values
