"""The same as ``pcinterp analyze``."""

import sys

from pcinterp.cli import main

if __name__ == "__main__":
    main(["analyze", *sys.argv[1:]])
