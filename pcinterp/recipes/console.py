"""What ``pcinterp train`` prints."""

import logging
import time
import warnings
from typing import Any

from lightning_utilities.core import rank_zero as rank_zero_module
from pytorch_lightning import Callback

from pcinterp.logs import log

_SHOWN = ("train/loss", "val/accuracy", "val/rotated_accuracy")
_IDLE_WARNINGS = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    ".*exists and is not empty",
    ".*LeafSpec",
    r"\s*(Changing class_path|By default only one Jsonargparse|``instantiate_classes``)",
)


def _is_no_advertisement(record: logging.LogRecord) -> bool:
    return "Tip: " not in record.getMessage()


def hush_libraries() -> None:
    """Only notices that the user can do nothing about."""
    for message in _IDLE_WARNINGS:
        warnings.filterwarnings("ignore", message)
    rank_zero_module.log.addFilter(_is_no_advertisement)


class EpochLines(Callback):
    """One line an epoch, in place of a progress bar that would fill a log file."""

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self.began = time.monotonic()

    on_train_start = on_train_epoch_start  # a run may be resumed within an epoch

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        metrics = trainer.callback_metrics
        figures = "".join(f", {key} {float(metrics[key]):.3f}" for key in _SHOWN if key in metrics)
        if trainer.is_global_zero:
            log.info("Epoch %d: %.0f s%s", trainer.current_epoch, time.monotonic() - self.began, figures)
