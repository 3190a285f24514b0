"""The colour scales of regions, which are the same in pages, figures and PLY files."""

import numpy as np

SIGNED = ("#1f5fb0", "#74add9", "#dcdcdc", "#f4935f", "#b5121f")  # from against the class to for it
RISING = ("#e6e6dc", "#f5d04c", "#f0812f", "#c22b5e", "#5b1282")  # from zero up


def largest(values: np.ndarray) -> float:
    """Where a colour scale ends."""
    return float(np.abs(np.nan_to_num(values)).max()) or 1.0


def coloured(values: np.ndarray, signed: bool, limit: float) -> np.ndarray:
    """(n, 3) red, green and blue from 0 to 255."""
    stops = np.array([list(bytes.fromhex(stop[1:])) for stop in (SIGNED if signed else RISING)])
    places = np.linspace(-limit * signed, limit, len(stops))
    return np.stack([np.interp(np.nan_to_num(values), places, channel) for channel in stops.T], 1).round()
