"""A network as a graph of folded stages, and the one fast path that runs any such graph."""

from pcinterp.networks.staged.path import StagedPath

__all__ = ["StagedPath"]
