"""Finds the fast path of anyone's network from what one forward pass computes. See ``docs/fast_paths.md``."""

from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.twin import Twin, recognise

__all__ = ["Twin", "Unrecognised", "recognise"]
