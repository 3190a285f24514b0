"""One file as points (N, C), with xyz first."""

from pcinterp.data.readers.by_extension import EXTENSIONS, read_points

__all__ = ["EXTENSIONS", "read_points"]
