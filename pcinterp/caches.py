"""Caches save time, so a run goes on without them where the install or the home folder is read-only."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


@cache
def _scratch() -> Path:
    """Compiled code is loaded from caches, so this one is private and has a name that cannot be guessed."""
    folder, owner = tempfile.mkdtemp(prefix="pcinterp-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return Path(folder)


@cache
def writable(folder: str | Path) -> Path:
    """``folder`` if it can be written to, or else one that lasts as long as this process."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return Path(folder)
    except OSError:
        return _scratch()
