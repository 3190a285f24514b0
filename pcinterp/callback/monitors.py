"""Keeps checkpointing and early stopping from acting on a score that is missing or out of date."""

from collections.abc import Collection
from typing import Any

from pcinterp.errors import require_choice

_SECTIONS = ("sensitivity/", "correlation/", "non_smoothness/", "interaction/", "sampling_error/")
_WHILE_PAUSED = {"save_top_k": 0, "strict": False}  # of ModelCheckpoint, and of EarlyStopping


class Monitors:
    def __init__(self) -> None:
        self._paused: list[tuple[Any, str, Any]] = []

    def pause(self, trainer: Any, fresh: Collection[str] = ()) -> None:
        """Pause every callback that monitors an analysis key, unless that key is ``fresh``."""
        self.resume()

        def stale(key: Any) -> bool:
            return isinstance(key, str) and key.startswith(_SECTIONS) and key not in fresh

        for key in list(filter(stale, trainer.callback_metrics)):
            del trainer.callback_metrics[key]
        for callback in trainer.callbacks:
            for name, value in _WHILE_PAUSED.items():
                if stale(getattr(callback, "monitor", None)) and hasattr(callback, name):
                    self._paused.append((callback, name, getattr(callback, name)))
                    setattr(callback, name, value)

    def resume(self) -> None:
        for callback, name, value in self._paused:
            setattr(callback, name, value)
        self._paused = []


def require_known_keys(trainer: Any, transforms: Collection[str]) -> None:
    """A paused monitor would never complain about a misspelt key, so that is done here."""
    for callback in trainer.callbacks:
        section, _, name = str(getattr(callback, "monitor", "")).partition("/")
        if f"{section}/" in _SECTIONS[:3]:
            require_choice(f"the transform that {type(callback).__name__} monitors", name, transforms)
