"""The figures of the pages. :mod:`pcinterp.plot` exports them."""

from pcinterp.presentation.figures.drawing import COLOURS, style

__all__ = ["COLOURS", "style"]
