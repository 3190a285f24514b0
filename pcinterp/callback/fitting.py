"""The analyses of one ``trainer.fit``: when they are due, and what the rest of the Trainer gets to see of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import torch

from pcinterp.callback.analyst import Analyst
from pcinterp.callback.publishing import log_config, log_row, publish, reported, require_writable
from pcinterp.callback.watchers import Watcher, averages_weights, find_watchers, keep_last_checkpoints, losing_values
from pcinterp.errors import InputError
from pcinterp.logs import log
from pcinterp.pipeline.settings import Settings
from pcinterp.presentation.logged import figures, scalars
from pcinterp.presentation.wandb_panels import CurveHistory, measured_curves

if TYPE_CHECKING:
    from pcinterp.callback.analysis import AnalysisCallback


@dataclass
class Progress:
    """What a resumed run carries on from."""

    analysed_epochs: int = 0
    curves: CurveHistory = field(default_factory=dict)


def as_tensors(scores: Mapping[str, float | None], device: torch.device) -> dict[str, torch.Tensor]:
    defined = {key: value for key, value in scores.items() if value is not None}
    return dict(zip(defined, torch.tensor(list(defined.values()), dtype=torch.float32, device=device), strict=True))


class Fitting:
    """Only :meth:`begin` raises. Every rank calls each method, and comes to the same decisions."""

    def __init__(self, callback: "AnalysisCallback", trainer: Any) -> None:
        self.callback, self.trainer, self.settings = callback, trainer, callback.settings
        self.figures = figures([transform.name for transform in self.settings.transforms], self.settings.interactions)
        self.watchers = find_watchers(trainer, self.figures)
        self.analyst = Analyst(trainer, callback.target, "val")
        self.scores: dict[str, float | None] = {}  # of the weights as they are; None where it was tried in vain
        self.analysed_weights = ""
        self.batches_left, self.latest_step = 0.0, -1

    @classmethod
    def begin(cls, callback: "AnalysisCallback", trainer: Any) -> Self | None:
        """Refuses all that can be foreseen, and says what the analyses will cost. None if there can be none."""
        self = cls(callback, trainer)
        watched = sorted({watcher.key for watcher in self.watchers})
        if not self.analyst.sampled:
            if watched:
                raise InputError(f"there is no validation data, so {watched[0]!r} cannot be monitored")
            log.warning("There is no validation data, so there will be no analysis.")
            return None
        if callback.save:
            self.analyst.team.first(lambda: require_writable(trainer))

        interval = "epoch" if callback.every_n_epochs == 1 else f"{callback.every_n_epochs} epochs"
        lines = [f"Every {interval}, and at the end, an analysis makes {self.analyst.rehearse(self.settings)}."]
        if watched:
            cost = self.analyst.rehearse(self._settings_for(watched))
            lines.append(f"Each time that a monitor looks at {' or '.join(watched)}, it makes {cost}.")
        for line in lines if trainer.is_global_zero else ():
            log.info("%s", line)

        log_config(trainer, self.settings, every_n_epochs=callback.every_n_epochs, clouds=callback.target.clouds)
        keep_last_checkpoints(trainer, self.watchers)
        self._show_scores()
        return self

    def after_batch(self, batch_idx: int) -> None:
        self.batches_left = self.trainer.num_training_batches - batch_idx - 1
        if self.scores:
            self.scores = {}
            self._show_scores()
        if self.trainer.global_step != self.latest_step:  # several batches may make up a step
            self.latest_step = self.trainer.global_step
            self._serve([watcher for watcher in self.watchers if watcher.steps])

    def in_validation(self) -> None:
        batches_apart = self.trainer.val_check_batch or 0  # unknown if validation goes by the clock
        last_of_its_epoch = self.trainer.is_last_batch or self.batches_left < batches_apart
        self._analyse_if_due(self.trainer.current_epoch + last_of_its_epoch)
        self._serve(self.watchers)

    def after_epoch(self) -> None:
        if averages_weights(self.trainer):
            return
        if not self.trainer.enable_validation:
            self._analyse_if_due(self.trainer.current_epoch + 1)
        self._serve([watcher for watcher in self.watchers if watcher.at_epoch_end])

    def finish(self) -> None:
        self.watchers = []
        if self.analyst.weights() != self.analysed_weights:
            self.scores = {}
            self._analyse(max(self.trainer.current_epoch - 1, 0))
        self._show_scores()

    def _analyse_if_due(self, epochs_done: int) -> None:
        progress, interval = self.callback.progress, self.callback.every_n_epochs
        if epochs_done // interval > progress.analysed_epochs // interval:
            progress.analysed_epochs = epochs_done
            self._analyse(self.trainer.current_epoch)

    def _analyse(self, epoch: int) -> None:
        """If it fails, what is monitored is still tried by itself."""
        callback, progress = self.callback, self.callback.progress
        with reported(f"The analysis of epoch {epoch}", self.trainer):
            callback.report = report = self.analyst.analyse(self.settings)
            self.analysed_weights, found = self.analyst.weights(), scalars(report)
            self.scores = dict(found)
            progress.curves = progress.curves | {epoch: measured_curves(report)}
            name = f"epoch_{epoch}" if callback.save else None
            publish(self.trainer, report, epoch, found, name, history=progress.curves)
        self._show_scores()

    def _serve(self, watchers: Collection[Watcher]) -> None:
        """Measures just what is still lacking for those of ``watchers`` that are about to look."""
        keys = sorted({watcher.key for watcher in watchers if watcher.due(self.trainer)} - self.scores.keys())
        if not keys:
            return
        epoch = self.trainer.current_epoch
        self.scores |= dict.fromkeys(keys)
        with reported(f"Measuring {' and '.join(keys)} in epoch {epoch}", self.trainer):
            found = scalars(self.analyst.analyse(self._settings_for(keys), quietly=True))
            self.scores |= found
            log_row(self.trainer, epoch, found)
            if undefined := [key for key in keys if key not in found]:
                raise InputError(f"{undefined[0]} is undefined for these weights")
        self._show_scores()

    def _settings_for(self, keys: Collection[str]) -> Settings:
        needed = [self.figures[key] for key in keys]
        names = {figure.transform for figure in needed}
        transforms = tuple(transform for transform in self.settings.transforms if transform.name in names)
        return replace(self.settings, transforms=transforms, interactions=any(figure.interacts for figure in needed))

    def _show_scores(self) -> None:
        """Other callbacks see the scores of the present weights, and never those of earlier ones."""
        metrics, device = self.trainer.callback_metrics, self.trainer.lightning_module.device
        for key in self.figures:
            metrics.pop(key, None)
        scores = as_tensors(self.scores, device)
        metrics.update(as_tensors(losing_values(self.watchers), device) | scores)
        self.trainer.logged_metrics.update(scores)
