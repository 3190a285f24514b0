"""Imports by name: what a user names as ``module:name``, and our own modules on first use."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pcinterp.errors import blaming


def resolve_local(name: str) -> Any:
    """The working directory is searched too, for the length of this call. Never pass a name read from a file."""
    here = str(Path.cwd())
    sys.path.insert(0, here)
    try:
        with blaming(name, "cannot be imported"):
            return resolve_name(name)
    finally:
        sys.path.remove(here)


def lazy_exports(package: str, homes: Mapping[str, str]) -> tuple[list[str], Callable[[str], Any], Callable[[], Any]]:
    """A package's ``__all__``, ``__getattr__`` and ``__dir__``, which load each name's module on first use."""

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return list(homes), attribute, lambda: list(homes)
