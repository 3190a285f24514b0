"""95% intervals across clouds: how far a figure might move had other clouds of the same kind been chosen."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from pcinterp.estimators.plans import Z95

Interval = list[float] | None

# A few clouds seldom include the rare large value, so Student's interval ends too low for figures that have such
# values. Its upper end is taken with one more cloud, this many times as far above the mean as the highest one.
TAILS = {"sensitivity": 1.2, "interaction": 1.2, "non_smoothness": 2.5, "correlation": 0.0}


def _student(values: np.ndarray) -> tuple[float, float]:
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


def interval(
    by_cloud: Sequence[float] | np.ndarray, tail: float = 0.0, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> Interval:
    """For the mean of ``by_cloud``. One cloud gives none."""
    values = np.asarray(by_cloud, float)
    if len(values) < 2:
        return None
    low, high = _student(values)
    if tail:
        high = max(high, _student(np.append(values, values.mean() + tail * (values.max() - values.mean())))[1])
    return [max(low, bounds[0]), min(high, bounds[1])]


def share_interval(by_cloud: Sequence[float] | np.ndarray) -> Interval:
    """Wilson's interval, for shares from 0 to 1. Unlike Student's, it does not vanish when all clouds agree."""
    values = np.asarray(by_cloud, float)
    if len(values) < 2:
        return None
    share, variance = values.mean(), values.var()
    # Shares between 0 and 1 scatter less than right-or-wrong ones, and so count for more clouds.
    count = len(values) * max((share * (1 - share) + 1 / len(values)) / (variance + 1 / len(values)), 1)
    centre = (share + Z95**2 / (2 * count)) / (1 + Z95**2 / count)
    margin = Z95 / (1 + Z95**2 / count) * math.sqrt(share * (1 - share) / count + Z95**2 / (4 * count**2))
    return [float(np.clip(centre - margin, 0, share)), float(np.clip(centre + margin, share, 1))]


def excludes_zero(span: Interval) -> bool:
    return span is not None and not span[0] <= 0 <= span[1]
