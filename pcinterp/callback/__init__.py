"""The analysis as a Lightning callback."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.utilities import move_data_to_device
from pytorch_lightning import Callback

from pcinterp.callback.batches import Sample, Unpack, choose_samples
from pcinterp.callback.monitors import Monitors, require_known_keys
from pcinterp.errors import InputError, require_range
from pcinterp.games.evaluator import Evaluator
from pcinterp.games.isolation import isolated, seed_generators
from pcinterp.networks.wrapping import Wrapped, wrap
from pcinterp.pipeline.analysis import Analysis, planned_coalitions
from pcinterp.pipeline.api import make_settings
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.workers import Ranks
from pcinterp.presentation.wandb_panels import STEP_KEY, log_report, scalars
from pcinterp.report import Report

_DEFAULT_MOST_CLOUDS = 10

log = logging.getLogger("pytorch_lightning.pcinterp")  # shown wherever Lightning's own notices are


def _data_hook(datamodule: Any, module: Any, name: str) -> Callable[[Any, int], Any]:
    """As in Lightning, a DataModule's own hook takes precedence over the module's."""
    own = datamodule is not None and not getattr(datamodule, name).__qualname__.startswith("DataHooks.")
    return getattr(datamodule if own else module, name)


class AnalysisCallback(Callback):
    """Analyses the same validation clouds every few epochs, and under ``trainer.validate`` and ``trainer.test``.

    It logs ``sensitivity/<transform>``, ``correlation/<transform>``, ``non_smoothness/<transform>`` and more, with
    ``test_`` in front under ``trainer.test``. The latest result is ``report``.

    Args:
        every_n_epochs: the interval during ``fit``; 0 turns the callback off.
        clouds: how many, class by class in turn; by default the first of each class, up to 10.
        preset: ``monitor``, ``quick`` or ``paper``.
        transforms: as for :func:`pcinterp.analyze`.
        budget: coalitions a pose.
        interactions: whether to measure the interaction curves.
        network: the model's attribute name in the LightningModule, or a function of that module; by default itself.
        input: as for :func:`pcinterp.wrap`; by default the form of the batches.
        output: as for :func:`pcinterp.wrap`.
        select: as for :func:`pcinterp.wrap`.
        unpack: maps a batch to its points and labels, for batches of an unusual form.
        save: whether to keep each result under ``<default_root_dir>/analysis``.
        settings: other settings of :func:`pcinterp.analyze`.
    """

    def __init__(
        self,
        every_n_epochs: int = 5,
        clouds: int | None = None,
        preset: str = "monitor",
        transforms: Sequence[Any] | Mapping[str, Any] | None = None,
        budget: int | None = None,
        interactions: bool = True,
        network: str | Callable[[Any], Any] | None = None,
        input: str | None = None,
        output: str | None = None,
        select: int | str | None = None,
        unpack: Unpack | None = None,
        save: bool = True,
        settings: dict[str, Any] | None = None,
    ) -> None:
        require_range("every_n_epochs", every_n_epochs, 0, 10**9)
        if clouds is not None:
            require_range("clouds", clouds, 1, 4096)
        self.every_n_epochs, self.clouds, self.unpack, self.save = every_n_epochs, clouds, unpack, save
        self.network, self.input, self.output, self.select = network, input, output, select
        self.settings = make_settings(preset, transforms, budget=budget, interactions=interactions, **settings or {})
        self.report: Report | None = None
        self._monitors = Monitors()
        self._chosen: tuple[list[Subject], str] | None = None
        self._analysed_epochs = self._batches_left = 0

    def state_dict(self) -> dict[str, Any]:
        return {"analysed_epochs": self._analysed_epochs}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._analysed_epochs = state_dict["analysed_epochs"]

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not self.every_n_epochs:
            return
        self._analysed_epochs = min(self._analysed_epochs, trainer.current_epoch + 1) if trainer.global_step else 0
        require_known_keys(trainer, self.settings.transform_names)
        if not trainer.enable_validation:
            log.warning("pcinterp: there is no validation loop, so there will be no analysis.")
        elif trainer.is_global_zero:
            log.info("pcinterp: %s", self._cost())
        self._monitors.pause(trainer)

    def _cost(self) -> str:
        stand_in = torch.rand(1024, 3, generator=torch.Generator().manual_seed(0))
        built_in = replace(self.settings, custom_transforms={})
        coalitions = planned_coalitions([Subject("", stand_in, 0, built_in)], built_in)
        clouds = self.clouds or f"up to {_DEFAULT_MOST_CLOUDS}"
        interval = "epoch" if self.every_n_epochs == 1 else f"{self.every_n_epochs} epochs"
        return f"every {interval}, {clouds} clouds are analysed, at about {coalitions:,} forward passes each."

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._batches_left = trainer.num_training_batches - batch_idx - 1
        if self.every_n_epochs:
            self._monitors.pause(trainer)  # the weights are about to change

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._monitors.resume()
        self._chosen = None  # the next call may bring other data

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking or not self.every_n_epochs:
            return
        if trainer.state.fn != "fit":
            self._analyse(trainer, pl_module, trainer.val_dataloaders, "validate")
        elif self._due(trainer):
            self._analysed_epochs = trainer.current_epoch + 1
            logged = self._analyse(trainer, pl_module, trainer.val_dataloaders, f"epoch_{trainer.current_epoch}")
            self._monitors.pause(trainer, fresh=logged)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self.every_n_epochs:
            self._analyse(trainer, pl_module, trainer.test_dataloaders, "test", prefix="test_")

    def _due(self, trainer: Any) -> bool:
        """In the last validation of an epoch, once another interval has passed."""
        more_to_come = (trainer.val_check_batch or 0) <= self._batches_left < float("inf") and self._batches_left > 0
        return (
            not more_to_come
            and (trainer.current_epoch + 1) // self.every_n_epochs > self._analysed_epochs // self.every_n_epochs
        )

    def _samples(self, trainer: Any, module: Any, loaders: Any) -> list[Sample]:
        if isinstance(loaders, Mapping):
            loaders = list(loaders.values())
        several = isinstance(loaders, list | tuple) and isinstance(loaders[0], torch.utils.data.DataLoader)

        def prepare(batch: Any) -> Any:
            for name in ("on_before_batch_transfer", "on_after_batch_transfer"):
                batch = move_data_to_device(_data_hook(trainer.datamodule, module, name)(batch, 0), module.device)
            return batch

        seed_generators(0, module.device)  # a data set may sample its points at random
        return choose_samples(
            loaders[0] if several else loaders, self.clouds, _DEFAULT_MOST_CLOUDS, self.unpack, prepare
        )

    def _wrap(self, module: Any, form: str) -> Wrapped:
        network = (
            module.get_submodule(self.network)
            if isinstance(self.network, str)
            else self.network(module)
            if self.network
            else module
        )
        return network if isinstance(network, Wrapped) else wrap(network, self.input or form, self.output, self.select)

    def _run(self, trainer: Any, module: Any, loaders: Any, ranks: Ranks) -> Report:
        if self._chosen is None:
            samples = ranks.first(lambda: self._samples(trainer, module, loaders))
            if not samples:
                raise InputError("the data loader gave no clouds")
            self._chosen = [Subject(s.name, s.points, s.label, self.settings) for s in samples], samples[0].form
        if ranks.size > 1:  # each rank keeps BatchNorm statistics of its own; checkpoints hold rank 0's
            for buffer, first in zip(
                module.buffers(), ranks.first(lambda: [b.cpu() for b in module.buffers()]), strict=True
            ):
                buffer.data = first.to(buffer.device)
        (subjects, form), settings = self._chosen, self.settings
        evaluator = Evaluator(
            self._wrap(module, form), settings.fast, settings.precision, settings.chunk_size, module.device
        )
        classes = getattr(trainer.datamodule, "classes", None)
        data = {"classes": list(map(str, classes)) if isinstance(classes, list | tuple) else None}
        return Analysis(evaluator, subjects, settings, data=data).run(ranks)

    def _analyse(self, trainer: Any, module: Any, loaders: Any, name: str, prefix: str = "") -> dict[str, float]:
        ranks = Ranks(distributed=trainer.world_size > 1)
        with isolated(module, module.device, ieee=False):
            self.report = report = self._run(trainer, module, loaders, ranks)
            ranks.first(lambda: self._publish(trainer, report, name, prefix))
        logged = {prefix + key: value for key, value in scalars(report).items()}
        for key, value in logged.items():
            module.log(key, torch.tensor(value, dtype=torch.float32, device=module.device), sync_dist=ranks.size > 1)
        return logged

    def _publish(self, trainer: Any, report: Report, name: str, prefix: str) -> None:
        folder = None
        if self.save and not trainer.fast_dev_run:
            candidates = (Path(trainer.default_root_dir, "analysis", f"{name}-v{i}" if i else name) for i in count())
            folder = next(path for path in candidates if not path.exists())
            report.save(folder)
        for logger in trainer.loggers:  # by name, as either Lightning package may be in use
            if any(cls.__name__ == "WandbLogger" for cls in type(logger).__mro__):
                log_report(logger.experiment, report, folder, {STEP_KEY: trainer.global_step}, prefix)
