"""Recognises how a data set is laid out, and lists its clouds in an order that is the same everywhere."""

from pcinterp.data.layouts.opening import BUILT_IN, open_clouds, open_pool, open_source
from pcinterp.data.layouts.source import SPLITS, MissingSplit, Source

__all__ = ["BUILT_IN", "SPLITS", "MissingSplit", "Source", "open_clouds", "open_pool", "open_source"]
