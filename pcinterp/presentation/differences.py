"""Paired differences, between two networks or two transforms. Only one that is ``clear`` is ever used to rank."""

import math
from itertools import product

import numpy as np

from pcinterp.presentation.runs import ACCURACIES, UNBOUNDED, Runs, seed_margin, widened
from pcinterp.report.intervals import excludes_zero, share_interval
from pcinterp.report.pairing import least_difference
from pcinterp.report.summary import Entry, paired_difference

Pair = tuple[Runs, Runs]


def on_shared_clouds(base: Runs, other: Runs) -> Pair | None:
    """Both, on the clouds that both hold and in the same order."""
    if not (keys := [key for key in base.places if key in other.places]):
        return None
    return base.only([base.places[key] for key in keys]), other.only([other.places[key] for key in keys])


def between_networks(pair: Pair | None, measure: str, transform: str = "") -> Entry:
    """The second's figure minus the first's."""
    if pair is None:
        return paired_difference(np.zeros((0, 1)))
    first, second = (runs.values(measure, transform) for runs in pair)
    if measure in ACCURACIES:
        entry = between_shares(first[..., 0].mean(0), second[..., 0].mean(0))
    else:
        share = max(least_difference(*results) for results in product(pair[0].results, pair[1].results))
        entry = paired_difference(second.mean(0) - first.mean(0), share * abs(np.nan_to_num(first[..., 0]).mean()))
    if entry["interval"]:
        defined = np.isfinite(np.concatenate([first, second])[..., 0]).all(0)
        margin = seed_margin(first[:, defined, 0].mean(1), second[:, defined, 0].mean(1))
        span = widened(entry["difference"], entry["interval"], margin, (-1, 1) if measure in ACCURACIES else UNBOUNDED)
        entry |= {"interval": span, "clear": entry["clear"] and excludes_zero(span)}
    return entry


def between_shares(first: np.ndarray, second: np.ndarray) -> Entry:
    """Newcombe's interval for paired shares. Unlike Student's, it does not vanish when all clouds agree."""
    gap = float(second.mean() - first.mean())
    entry: Entry = {"clouds": len(first), "difference": gap, "stderr": 0.0, "interval": None, "clear": False}
    if (one := share_interval(first)) and (two := share_interval(second)):
        # Shrunk as if one more cloud had disagreed, since a few clouds that agree give a perfect correlation.
        spread = first.std() * second.std()
        linked = np.cov(first, second, ddof=0)[0, 1] / spread * (1 - 2 / len(first)) if spread > 1e-12 else 0.0

        def joined(a: float, b: float) -> float:
            return math.sqrt(max(a * a + b * b - 2 * linked * a * b, 0))

        low = gap - joined(second.mean() - two[0], one[1] - first.mean())
        high = gap + joined(two[1] - second.mean(), first.mean() - one[0])
        entry |= {"interval": [low, high], "clear": len(first) > 2 and excludes_zero([low, high])}
    return entry


def by_sensitivity(runs: Runs, transforms: list[str]) -> list[str]:
    """Those that have a sensitivity, the highest first. This is an order to show them in, and no ranking."""
    means = {name: runs.pooled("sensitivity", name)["mean"] for name in transforms}
    return sorted((name for name in means if means[name] is not None), key=lambda name: -means[name])


def leaders(runs: Runs, transforms: list[str]) -> list[str]:
    """The fewest transforms that are each clearly more sensitive than all the others; all, if there are no such."""
    ordered = by_sensitivity(runs, transforms)
    values = {name: runs.values("sensitivity", name).mean(0) for name in ordered}
    for count in range(1, len(ordered)):
        gaps = (
            paired_difference(values[high] - values[low]) for high, low in product(ordered[:count], ordered[count:])
        )
        if all(gap["clear"] and gap["difference"] > 0 for gap in gaps):
            return ordered[:count]
    return ordered
