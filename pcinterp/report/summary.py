"""Pools clouds into the figures of ``summary.json``.

``interval`` is the 95% interval across clouds, and the one to report. ``std`` is the spread across regions or clouds,
and ``stderr`` is the error that comes from sampling coalitions.
"""

import math
from collections.abc import Sequence
from statistics import mode
from typing import Any

import numpy as np

from pcinterp.report.intervals import TAILS, Interval, excludes_zero, interval, share_interval
from pcinterp.report.records import CloudResult, sampling_error

Entry = dict[str, Any]

_CONSTANT = "the network's output does not depend on the cloud"
_REASONS = {
    "sensitivity": _CONSTANT,
    "correlation": "sensitivity or attribution is the same for every region",
    "non_smoothness": "v(N) - v(∅) is zero",
}
_BOUNDS = {"sensitivity": (0, math.inf), "correlation": (-1, 1), "non_smoothness": (0, math.inf)}
_MOST_STRENGTHS = 8
_ROUNDING = 1e-5  # figures that are closer than this are the same
_SAMPLING_FLOOR = math.sqrt(2 / math.pi)  # the mean of |noise| in units of its deviation


def measure_interval(measure: str, by_cloud: Sequence[float] | np.ndarray) -> Interval:
    return interval(by_cloud, TAILS[measure], _BOUNDS[measure])


def pool(clouds: Sequence[CloudResult], measure: str, transform: str) -> Entry:
    """A measure over all the regions, or clouds, for which it is defined."""
    variants = [np.atleast_2d(cloud.measures[transform][measure].T).T for cloud in clouds]
    usable = [bool(np.isfinite(values[0]).all()) for values in variants]
    entry: Entry = {"mean": None, "std": None, "stderr": None, "interval": None, "clouds": sum(usable)}
    if any(usable):
        defined = [values for values, ok in zip(variants, usable, strict=True) if ok]
        values = np.concatenate(defined, 1)
        means = np.where(np.isfinite(values), values, values[0]).mean(1)
        entry |= {"mean": float(means[0]), "std": float(values[0].std()), "stderr": float(sampling_error(means))}
        pulls = [(own[0] - means[0]).sum() * len(defined) / values.shape[1] for own in defined]  # by its regions
        entry["interval"] = measure_interval(measure, means[0] + np.array(pulls))
        if measure == "non_smoothness":
            unstable = [cloud.name for cloud in clouds if cloud.transforms[transform].nearly_balanced]
            entry |= {"median": float(np.median(values[0])), "unstable_clouds": unstable}
    if not all(usable):
        undefined = [cloud for cloud, ok in zip(clouds, usable, strict=True) if not ok]
        constant = all(np.isnan(cloud.measures[transform]["sensitivity"][0]).all() for cloud in undefined)
        entry |= {"reason": _CONSTANT if constant else _REASONS[measure], "undefined": [c.name for c in undefined]}
    return entry


def pool_curve(clouds: Sequence[CloudResult], name: str) -> Entry:
    """The mean of |I| over clouds. ``floor`` is what noise alone would give; ``resolved`` points rise above it."""
    curves = [cloud.curves[name] for cloud in clouds if name in cloud.curves]
    if not curves:
        needs_rotation = any(cloud.curves for cloud in clouds)
        reason = "needs rotation sensitivities" if needs_rotation else "interactions were not measured"
        empty = ("orders", "bands", "mean", "std", "stderr", "interval", "floor", "resolved")
        return {key: [] for key in empty} | {"clouds": 0, "reason": reason}
    highest = mode(int(curve.bands.max()) for curve in curves)  # users' partitions may differ in size
    curves = [curve for curve in curves if curve.bands.max() == highest]
    strength, errors = np.abs([curve.values for curve in curves]), np.array([curve.stderr for curve in curves])
    mean, floor = strength.mean(0), _SAMPLING_FLOOR * errors.mean(0)
    stderr = np.linalg.norm(errors, axis=0) / len(curves)
    # Under pure noise |I| deviates by 0.6 stderr, so this is about a 5% test, and for one cloud exactly 1.96 stderr.
    resolved = mean > np.maximum(floor + (1.96 - _SAMPLING_FLOOR) * stderr, 1e-6)
    bands = curves[0].bands.tolist()
    return {
        "orders": [first if first == last else (first + last) / 2 for first, last in bands],
        "bands": bands,
        "mean": mean.tolist(),
        "std": strength.std(0).tolist(),
        "stderr": stderr.tolist(),
        "interval": [interval(column, TAILS["interaction"], (0, math.inf)) for column in strength.T],
        "floor": floor.tolist(),
        "resolved": resolved.tolist(),
        "clouds": len(curves),
    }


def pool_accuracy(clouds: Sequence[CloudResult], transform: str) -> Entry:
    """Accuracy on the clean clouds, over the transform's poses, and at each cloud's worst pose."""
    right = [cloud.transforms[transform].predicted == cloud.label for cloud in clouds]
    by_cloud = {
        "clean": [cloud.predicted == cloud.label for cloud in clouds],
        "mean": [own.mean() for own in right],
        "worst": [own.all() for own in right],
    }
    entry: Entry = {name: float(np.mean(values)) for name, values in by_cloud.items()}
    entry |= {f"{name}_interval": share_interval(values) for name, values in by_cloud.items()}
    return entry | {"by_strength": _by_strength([cloud.transforms[transform].strength for cloud in clouds], right)}


def _by_strength(strengths: list[np.ndarray], right: list[np.ndarray]) -> Entry:
    """Each strength by itself where there are few, and otherwise in even bins."""
    everything = np.concatenate(strengths).round(9)
    levels = np.unique(everything)
    if len(levels) > _MOST_STRENGTHS:
        levels = np.linspace(levels[0], levels[-1], _MOST_STRENGTHS + 1)[:-1]
    bins = np.split(np.searchsorted(levels, everything, "right") - 1, np.cumsum([len(own) for own in right])[:-1])
    entry: Entry = {"strength": [], "accuracy": [], "interval": []}
    for level in np.unique(np.concatenate(bins)):
        by_cloud = [own[places == level].mean() for own, places in zip(right, bins, strict=True) if level in places]
        entry["strength"].append(float(everything[np.concatenate(bins) == level].mean().round(9)))
        entry["accuracy"].append(float(np.mean(by_cloud)))
        entry["interval"].append(share_interval(by_cloud))
    return entry


def pool_faithfulness(clouds: Sequence[CloudResult]) -> Entry:
    """By how much, in v, the order of the attributions beats a random one."""
    entry = {}
    for curve in ("deletion", "insertion"):
        gains = [getattr(cloud.faithfulness, f"{curve}_gain") for cloud in clouds if cloud.faithfulness]
        entry[curve] = {"mean": float(np.mean(gains)) if gains else None, "interval": interval(gains)}
    return entry


def figures_by_cloud(clouds: Sequence[CloudResult], measure: str, transform: str) -> np.ndarray:
    """(clouds, 1 + draws) each cloud's figure, followed by that under each error draw. NaN where it is undefined."""
    variants = (cloud.measures[transform][measure] for cloud in clouds)
    return np.array([values.reshape(len(values), -1).mean(1) for values in variants])


def paired_difference(gaps: np.ndarray, least: float = 0.0) -> Entry:
    """From (clouds, 1 + draws) differences on the same clouds. One that is ``clear`` may be used to rank.

    It must stand out from the choice of clouds, from the sampling of coalitions, and from ``least``.
    """
    gaps = gaps[np.isfinite(gaps[:, 0])]
    entry: Entry = {"clouds": len(gaps), "difference": None, "stderr": None, "interval": None, "clear": False}
    if len(gaps):
        means = np.where(np.isfinite(gaps), gaps, gaps[:, :1]).mean(0)
        stderr, span = float(sampling_error(means)) if len(means) > 2 else 0.0, interval(gaps[:, 0])
        clear = excludes_zero(span) and abs(means[0]) > max(1.96 * stderr, least, _ROUNDING)
        entry |= {"difference": float(means[0]), "stderr": stderr, "interval": span, "clear": bool(clear)}
    return entry
