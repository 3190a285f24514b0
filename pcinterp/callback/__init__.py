"""The analysis as a Lightning callback."""

from pcinterp.callback.analysis import AnalysisCallback

__all__ = ["AnalysisCallback"]
