"""``.bin``: bare floats, point after point, with nothing to say how many make a point.

KITTI has four (xyz, reflectance), nuScenes five (xyz, intensity, ring), and ScanObjectNN a count and then eleven.
"""

from pathlib import Path

import numpy as np

from pcinterp.errors import InputError

_WIDTHS = range(3, 13)
_KITTI, _NUSCENES = 4, 5
_SAMPLE, _BINS = 2**16, 8


def read_raw(path: Path) -> np.ndarray:
    values = _read_floats(path)
    for count in (values[0], values[:1].view(f"<i{values.itemsize}")[0]):
        for width in _WIDTHS:
            if float(count) * width == len(values) - 1 > 0 and count == int(count):
                return values[1:].reshape(-1, width)
    width = _width_of_sweep(values) or _width_shown(values) or _width_by_custom(values, path)
    if len(values) % width:
        raise InputError(f"truncated: it has {width} numbers a point, but {len(values):,} in all")
    return values.reshape(-1, width)


def _read_floats(path: Path) -> np.ndarray:
    """float32, or the float64 that NumPy's ``tofile`` writes unless told. The wrong type gives absurd numbers."""
    data = np.fromfile(path, np.uint8)
    for kind in map(np.dtype, ("<f4", "<f8")):
        if len(data) % kind.itemsize == 0:
            sizes = np.abs(data.view(kind)[:_SAMPLE])
            absurd = (np.isfinite(sizes) & (sizes > 1e18)) | ((sizes > 0) & (sizes < 1e-30))
            halves = kind.itemsize == 4 and (sizes[::2] == 0).all() and (sizes > 0).any()  # of float64s with few digits
            if absurd.mean() < 0.02 and not halves:
                return data.view(kind)
    raise InputError("truncated, or not a row of float32 numbers for each point, as KITTI's files are")


def _width_of_sweep(values: np.ndarray) -> int | None:
    """A spinning scanner's bearing turns far, but little from one point to the next.

    Its lasers take turns, so every other point has a spread of its own, and the columns would suggest twice the width.
    """
    for width in (width for width in _WIDTHS if len(values) % width == 0):
        x, y = np.nan_to_num(values.reshape(-1, width)[: 4 * _SAMPLE, :2]).T
        bearings = np.exp(1j * np.arctan2(y, x)[(x != 0) | (y != 0)])
        if len(bearings) > 100 and abs(bearings.mean()) < 0.9 and (abs(np.diff(bearings)) < 0.3).mean() > 0.9:
            return width
    return None


def _width_shown(values: np.ndarray) -> int | None:
    """At the right width, each column has a spread of its own; at a wrong one, the columns are mixed and look alike."""
    start = int((np.abs(values) > 0).argmax())  # a scan may open with a long run of no returns
    sample = np.nan_to_num(values[start : start + _SAMPLE])
    bins = np.searchsorted(np.quantile(sample, np.linspace(0, 1, _BINS + 1)[1:-1], method="nearest"), sample)
    evidence = {width: _columns_differ(bins, width) for width in _WIDTHS}
    best = max(evidence.values())
    # A multiple of the right width does about as well.
    return next(width for width in _WIDTHS if evidence[width] >= 0.8 * best) if best > 0 else None


def _columns_differ(bins: np.ndarray, width: int) -> float:
    """The G statistic of column against bin, less what chance could give."""
    counts = np.bincount(np.arange(len(bins)) % width * _BINS + bins, minlength=width * _BINS).reshape(width, _BINS)
    expected, seen = np.outer(counts.sum(1), counts.sum(0)) / len(bins), counts > 0
    return 2 * (counts[seen] * np.log(counts[seen] / expected[seen])).sum() - 4 * (width - 1) * (_BINS - 1)


def _width_by_custom(values: np.ndarray, path: Path) -> int:
    """For a cloud too small or too round to show its columns."""
    if path.name.lower().endswith(".pcd.bin"):
        return _NUSCENES
    fitting = [width for width in (3, _KITTI, _NUSCENES, 6) if len(values) % width == 0]
    reflectance = values[3::_KITTI]
    if _KITTI in fitting and ((reflectance >= 0) & (reflectance <= 1)).all():
        return _KITTI
    if len(fitting) != 1:
        raise InputError("it does not show how many numbers make a point (KITTI has 4, nuScenes 5); save it as .npy")
    return fitting[0]
