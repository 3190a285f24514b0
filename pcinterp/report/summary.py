"""Pools clouds into the figures of ``summary.json``. ``std`` is spread across clouds; ``stderr`` is sampling error."""

import math
from collections.abc import Sequence
from statistics import mode
from typing import Any

import numpy as np

from pcinterp.report.records import CloudResult, sampling_error

Entry = dict[str, Any]

_CONSTANT = "the network's output does not depend on the cloud"
_REASONS = {
    "sensitivity": _CONSTANT,
    "correlation": "sensitivity or attribution is the same for every region",
    "non_smoothness": "v(N) - v(∅) is zero",
}
_SAMPLING_FLOOR = math.sqrt(2 / math.pi)  # the mean of |noise| in units of its deviation


def pool(clouds: Sequence[CloudResult], measure: str, transform: str) -> Entry:
    """A measure over all the regions, or clouds, for which it is defined."""
    variants = [np.atleast_2d(cloud.measures[transform][measure].T).T for cloud in clouds]
    usable = [bool(np.isfinite(values[0]).all()) for values in variants]
    entry: Entry = {"mean": None, "std": None, "stderr": None, "clouds": sum(usable)}
    if any(usable):
        values = np.concatenate([values for values, ok in zip(variants, usable, strict=True) if ok], 1)
        means = np.where(np.isfinite(values), values, values[0]).mean(1)
        entry |= {"mean": float(means[0]), "std": float(values[0].std()), "stderr": float(sampling_error(means))}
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
        empty = ("orders", "bands", "mean", "std", "stderr", "floor", "resolved")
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
        "floor": floor.tolist(),
        "resolved": resolved.tolist(),
        "clouds": len(curves),
    }
