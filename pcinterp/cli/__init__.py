"""The ``pcinterp`` command."""

from pcinterp.cli.entry import main

__all__ = ["main"]
