"""The same as ``pcinterp train``."""

import sys

from pcinterp.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
