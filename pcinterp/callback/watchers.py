"""The checkpoints, early stops and schedulers that monitor one of our keys.

They are left as they are. A key is measured whenever one of them is about to look at it, and at any other time it holds
a value that cannot win. So no weights are ever credited with the score of others.
"""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import torch

from pcinterp.callback.packages import EitherCheckpoint, is_a
from pcinterp.errors import InputError
from pcinterp.presentation.logged import SECTIONS


@dataclass(frozen=True)
class Watcher:
    """It looks after the validations of every ``epochs``-th epoch, or else every ``steps`` steps."""

    owner: Any
    key: str
    epochs: int = 1
    steps: int = 0
    at_epoch_end: bool = False  # it also looks there, even if no validation came just before

    @property
    def name(self) -> str:
        return type(self.owner).__name__

    def due(self, trainer: Any) -> bool:
        if self.steps:
            return trainer.global_step > 0 and trainer.global_step % self.steps == 0
        return (trainer.current_epoch + 1) % self.epochs == 0


def averages_weights(trainer: Any) -> bool:
    """If so, the module only holds the weights that checkpoints get while it is validated."""
    return any(is_a(callback, "WeightAveraging") for callback in trainer.callbacks)


def find_watchers(trainer: Any, keys: Collection[str]) -> list[Watcher]:
    """``keys`` are those that the analysis gives. Any other in its sections is refused."""
    watchers = [_callback_watcher(trainer, callback) for callback in trainer.callbacks if _monitors_us(callback)]
    for config in filter(_monitors_us, trainer.lr_scheduler_configs):
        by_epoch = config.interval == "epoch"
        watchers.append(Watcher(config.scheduler, config.monitor, config.frequency if by_epoch else 1, 0, by_epoch))
    for watcher in watchers:
        if watcher.key not in keys:
            hint = "".join(f"; the nearest is {key!r}" for key in get_close_matches(watcher.key, keys, 1, 0))
            raise InputError(f"{watcher.name} monitors {watcher.key!r}, which the analysis does not give{hint}")
    return watchers


def _monitors_us(thing: Any) -> bool:
    key = getattr(thing, "monitor", None)
    return isinstance(key, str) and key.startswith(SECTIONS)


def _callback_watcher(trainer: Any, callback: Any) -> Watcher:
    # This is when Lightning's own callbacks look at the end of an epoch, rather than of a validation.
    once_an_epoch = trainer.val_check_interval == 1.0 and trainer.check_val_every_n_epoch == 1
    at_epoch_end = once_an_epoch or not trainer.enable_validation
    if not is_a(callback, "ModelCheckpoint"):
        return Watcher(callback, callback.monitor, at_epoch_end=at_epoch_end)
    if callback.every_n_epochs:
        return Watcher(callback, callback.monitor, callback.every_n_epochs, at_epoch_end=at_epoch_end)
    steps = re.search(r"'every_n_train_steps': ([1-9]\d*)", callback.state_key)  # it has no property for this
    if not steps or averages_weights(trainer):
        why = "between validations, where the averaged weights cannot be scored" if steps else "at no set step or epoch"
        raise InputError(f"the checkpoint that monitors {callback.monitor!r} saves {why}; give it every_n_epochs")
    return Watcher(callback, callback.monitor, steps=int(steps[1]))


def losing_values(watchers: Collection[Watcher]) -> dict[str, float]:
    """Checkpoints and schedulers take NaN as the worst. An early stop would stop on it, so it gets a finite value."""
    values = dict.fromkeys((watcher.key for watcher in watchers), math.nan)
    for stop in (watcher.owner for watcher in watchers if is_a(watcher.owner, "EarlyStopping")):
        worst = torch.finfo(torch.float32).max * (1 if stop.mode == "min" else -1)
        values[stop.monitor] = worst if stop.divergence_threshold is None else stop.divergence_threshold
    return values


class LastCheckpointKeeper(EitherCheckpoint):
    """Renews the ``save_last`` file of checkpoints, which Lightning only does when their score improves.

    As a ``Checkpoint`` at the end of the callbacks, it saves once all the others have brought their state up to date.
    """

    def __init__(self, checkpoints: list[Any]) -> None:
        self.checkpoints = checkpoints

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.is_last_batch:
            self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        for checkpoint in self.checkpoints:
            if checkpoint.last_model_path:
                trainer.save_checkpoint(checkpoint.last_model_path, checkpoint.save_weights_only)


def keep_last_checkpoints(trainer: Any, watchers: Collection[Watcher]) -> None:
    """For these watchers from now on, and for no others. A ``"link"`` is meant to point at the latest of the best."""
    checkpoints = [watcher.owner for watcher in watchers if getattr(watcher.owner, "save_last", None) is True]
    others = [callback for callback in trainer.callbacks if not isinstance(callback, LastCheckpointKeeper)]
    trainer.callbacks = others + [LastCheckpointKeeper(checkpoints)] * bool(checkpoints)
