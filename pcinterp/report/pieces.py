"""Finished work on disk, for carrying on after an interruption."""

import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from pcinterp.errors import blaming
from pcinterp.files import Arrays, write_arrays
from pcinterp.fingerprints import fingerprint
from pcinterp.logs import log
from pcinterp.report.records import split_keys


class PieceStore:
    """Each file holds the pieces of one call of the network. Its name starts with the ``owner``, the mark of the
    folder's manifest, so that pieces that have outlived their manifest are never taken for another run's.
    """

    def __init__(self, folder: Path, owner: str) -> None:
        self.path, self.owner = folder / "pieces", owner

    def read(self, keys: Collection[str]) -> dict[str, Arrays]:
        """Those of ``keys`` that are there."""
        found: dict[str, Arrays] = {}
        for file in self.path.glob(f"{self.owner}-*.npz"):
            try:
                with np.load(file, allow_pickle=False) as archive:
                    found |= split_keys({name: archive[name] for name in archive if name.partition("/")[0] in keys})
            except (ValueError, EOFError, zipfile.BadZipFile):
                log.warning("%s is damaged, so its work is done again.", file)
        return found

    def write(self, pieces: Mapping[str, Arrays]) -> None:
        file = self.path / f"{self.owner}-{fingerprint(*pieces)}.npz"
        with blaming(file, "cannot be written"):
            write_arrays(
                file, {f"{key}/{name}": array for key, piece in pieces.items() for name, array in piece.items()}
            )
