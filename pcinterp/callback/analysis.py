"""The analysis as a Lightning callback."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.utilities import move_data_to_device
from pytorch_lightning import Callback

from pcinterp.callback.monitors import Monitors, require_known_keys
from pcinterp.errors import require_range
from pcinterp.games.isolation import isolated
from pcinterp.logs import silenced
from pcinterp.memory.batches import Unpack
from pcinterp.memory.datasets import Sampled, read_dataset
from pcinterp.pipeline.builder import prepare
from pcinterp.pipeline.ranks import Ranks
from pcinterp.pipeline.request import DataRequest, NetworkRequest, Request
from pcinterp.pipeline.settings import Settings
from pcinterp.presentation.report import Report
from pcinterp.presentation.wandb_panels import STEP_KEY, log_report, scalars
from pcinterp.transforms.catalogue import resolve_transforms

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
        others = dict(settings or {})
        resolved = resolve_transforms(transforms, others.pop("poses", None))
        self.settings = Settings(preset, resolved, budget=budget, interactions=interactions, **others)
        self.report: Report | None = None
        self._monitors = Monitors()
        self._chosen: Sampled | None = None
        self._analysed_epochs = self._batches_left = 0

    def state_dict(self) -> dict[str, Any]:
        return {"analysed_epochs": self._analysed_epochs}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._analysed_epochs = state_dict["analysed_epochs"]

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not self.every_n_epochs:
            return
        self._analysed_epochs = min(self._analysed_epochs, trainer.current_epoch + 1) if trainer.global_step else 0
        require_known_keys(trainer, [transform.name for transform in self.settings.transforms])
        if not trainer.enable_validation:
            log.warning("pcinterp: there is no validation loop, so there will be no analysis.")
        self._monitors.pause(trainer)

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

    def _samples(self, trainer: Any, module: Any, loaders: Any) -> Sampled:
        if isinstance(loaders, Mapping):
            loaders = list(loaders.values())
        several = isinstance(loaders, list | tuple) and isinstance(loaders[0], torch.utils.data.DataLoader)

        def as_in_validation(batch: Any) -> Any:
            for name in ("on_before_batch_transfer", "on_after_batch_transfer"):
                batch = move_data_to_device(_data_hook(trainer.datamodule, module, name)(batch, 0), module.device)
            return batch

        loader = loaders[0] if several else loaders
        return read_dataset(loader, self._network(module), self.clouds or 0, self.unpack, as_in_validation)

    def _network(self, module: Any) -> Any:
        if isinstance(self.network, str):
            return module.get_submodule(self.network)
        return self.network(module) if self.network else module

    def _run(self, trainer: Any, module: Any, loaders: Any, ranks: Ranks) -> Report:
        if self._chosen is None:
            self._chosen = ranks.first(lambda: self._samples(trainer, module, loaders))
        if ranks.size > 1:  # each rank keeps BatchNorm statistics of its own; checkpoints hold rank 0's
            firsts = ranks.first(lambda: [buffer.cpu() for buffer in module.buffers()])
            for buffer, first in zip(module.buffers(), firsts, strict=True):
                buffer.data = first.to(buffer.device)
        classes = getattr(trainer.datamodule, "classes", None)
        network = NetworkRequest(
            self._network(module),
            input=self.input,
            output=self.output,
            select=self.select,
            class_names=list(map(str, classes)) if isinstance(classes, list | tuple) else None,
            device=module.device,
        )
        request = Request(network, DataRequest(self._chosen, clouds=self.clouds), self.settings)
        with silenced(ranks.rank > 0):
            return ranks.own(lambda: prepare(request)).run(ranks)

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
