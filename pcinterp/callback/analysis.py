"""The analysis as a Lightning callback: its arguments, and which of Lightning's hooks leads to what."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from pcinterp.callback.analyst import Analyst, Target, make_settings
from pcinterp.callback.fitting import Fitting, Progress, as_tensors
from pcinterp.callback.packages import EitherCallback
from pcinterp.callback.publishing import publish, reported
from pcinterp.callback.team import require_whole_model
from pcinterp.callback.watchers import keep_last_checkpoints
from pcinterp.data.preprocessing import AXES
from pcinterp.errors import require_choice, whole_number
from pcinterp.memory.batches import Unpack
from pcinterp.presentation.logged import scalars
from pcinterp.presentation.report import Report


class AnalysisCallback(EitherCallback):
    """Analyses the same validation clouds every few epochs, when training ends, and under ``validate`` and ``test``.

    It logs ``sensitivity/<transform>``, ``pose_accuracy/<transform>_mean`` and more, with ``test_`` in front under
    ``trainer.test``. The latest result is ``report``. A wrong set-up is refused when training starts; after that, a
    failure of the analysis is reported and training goes on.

    Args:
        every_n_epochs: the interval during ``fit``; 0 turns the callback off.
        clouds: how many, class by class in turn; by default the preset's number, which is 10 for ``monitor``.
        preset: ``monitor``, ``quick`` or ``paper``.
        transforms: as for :func:`pcinterp.analyze`; in a config, your own are named as ``module:name``.
        budget: coalitions a pose.
        interactions: whether to measure the interaction curves.
        network: the model's attribute name in the LightningModule, or a function of that module; by default itself.
        input: as for :func:`pcinterp.wrap`; by default the form of the batches.
        output: as for :func:`pcinterp.wrap`.
        select: as for :func:`pcinterp.wrap`.
        unpack: maps a batch to its points and labels, for batches of an unusual form.
        save: whether to keep each result under ``<default_root_dir>/analysis``.
        settings: other settings of :func:`pcinterp.analyze`, such as ``regions``, ``poses`` and ``seed``.
        up: the clouds' up axis, ``x``, ``y`` or ``z``, so that they are drawn upright. Our DataModules state it.

    Example:
        >>> import pytorch_lightning as pl
        >>> import pcinterp
        >>> analysis = pcinterp.AnalysisCallback(every_n_epochs=10, transforms=["rotation"], settings={"regions": 16})
        >>> trainer = pl.Trainer(callbacks=[analysis], logger=False)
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
        up: str | None = None,
    ) -> None:
        self.every_n_epochs, self.save = whole_number("`every_n_epochs`", every_n_epochs, 0, 10**9), save
        if clouds is not None:
            clouds = whole_number("`clouds`", clouds, 1, 4096)
        if up is not None:
            require_choice("`up`", up, AXES)
        self.target = Target(network, input, output, select, clouds, unpack, up)
        named = {"preset": preset, "budget": budget, "interactions": interactions}
        self.settings = make_settings(transforms, named | dict(settings or {}))
        self.report: Report | None = None
        self.progress = Progress()
        self._fitting: Fitting | None = None
        self._started = self._validation_began = False

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self.progress))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.progress = Progress(state_dict["analysed_epochs"], state_dict.get("curves", {}))

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self.every_n_epochs and stage != "predict":
            require_whole_model(trainer.strategy)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        keep_last_checkpoints(trainer, [])
        self._fitting, self._started = None, False  # the next call may bring other data

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def _start(self, trainer: Any) -> None:
        if self.every_n_epochs and not self._started:
            self._started = True
            self._fitting = Fitting.begin(self, trainer)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.global_step:
            self.progress = Progress()
        # Lazy layers draw their weights in their first pass, which has to be that of training.
        if not any(map(torch.nn.parameter.is_lazy, pl_module.parameters())):
            self._start(trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._start(trainer)
        if self._fitting:
            self._fitting.after_batch(batch_idx)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self._fitting:
            self._fitting.after_epoch()

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        """Only now have all callbacks, such as those that average weights, put the final ones in place."""
        if not self.every_n_epochs or trainer.fast_dev_run:
            return
        home = pl_module.device  # Lightning has moved it to the CPU
        with reported("The final analysis", trainer):
            pl_module.to(trainer.strategy.root_device)
            self._start(trainer)  # a resumed run may have had no epoch left
            if self._fitting:
                self._fitting.finish()
        pl_module.to(home)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._validation_began = bool(self.every_n_epochs) and not trainer.sanity_checking

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        """This lies between the hooks in which other callbacks swap weights in and out, whatever their order."""
        began, self._validation_began = self._validation_began, False
        if began and trainer.state.fn != "fit":
            self._evaluate(trainer, "val", "validate")
        elif began and self._fitting:
            self._fitting.in_validation()

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self.on_validation_batch_start(trainer, pl_module, None, 0)  # this rank may have had no batch
        if self.every_n_epochs and trainer.state.fn != "fit":
            self._hand_back(pl_module)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self.every_n_epochs:
            self._evaluate(trainer, "test", "test", prefix="test_")
            self._hand_back(pl_module, prefix="test_")

    def _evaluate(self, trainer: Any, split: str, name: str, prefix: str = "") -> None:
        """Outside ``fit`` there is no training to lose, so a failure is raised."""
        self.report = Analyst(trainer, self.target, split).analyse(self.settings)
        publish(trainer, self.report, trainer.current_epoch, {}, name if self.save else None, prefix)

    def _hand_back(self, module: Any, prefix: str = "") -> None:
        """So that ``trainer.validate`` and ``trainer.test`` return the figures, as well as log them."""
        assert self.report
        for key, value in as_tensors(scalars(self.report), module.device).items():
            module.log(prefix + key, value, sync_dist=module.trainer.world_size > 1)
