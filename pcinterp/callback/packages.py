"""Lightning comes as two packages, ``pytorch_lightning`` and ``lightning``, whose classes do not know each other."""

from contextlib import suppress
from importlib import import_module
from typing import Any

import pytorch_lightning.callbacks
from lightning_utilities.core import rank_zero as rank_zero_module


def _from_both(name: str) -> Any:
    """A base class that passes ``isinstance`` under either package."""
    bases = [getattr(pytorch_lightning.callbacks, name)]
    notices = rank_zero_module.log
    with suppress(ImportError):
        bases.append(getattr(import_module("lightning.pytorch.callbacks"), name))
    rank_zero_module.log = notices  # both packages speak through the logger of whichever is imported last
    return type(f"Either{name}", tuple(bases), {"__module__": __name__})


EitherCallback = _from_both("Callback")
EitherCheckpoint = _from_both("Checkpoint")


def is_a(thing: object, *class_names: str) -> bool:
    """``isinstance`` by the names of Lightning's classes."""
    return any(kind.__name__ in class_names for kind in type(thing).__mro__)
