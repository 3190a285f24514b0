"""Finds a class by its name."""

import re
from collections.abc import Sequence


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def find_class(name: str, classes: Sequence[str] | None) -> int | None:
    """Whatever the letter case and spacing."""
    names = list(classes or ())
    for candidates, wanted in ((names, name), (list(map(_plain, names)), _plain(name))):
        if wanted in candidates:
            return candidates.index(wanted)
    return None
