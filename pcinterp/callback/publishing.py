"""Sends a result to the run's folder and its loggers. Only the first rank writes, and no failure here ends the run."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsspec.core import url_to_fs

from pcinterp.callback.packages import is_a
from pcinterp.errors import InputError, blaming, first_line
from pcinterp.games.isolation import preserved_generators
from pcinterp.logs import log
from pcinterp.pipeline.settings import Settings
from pcinterp.presentation.report import Report
from pcinterp.presentation.wandb_panels import CurveHistory, history_panels, log_files, panels
from pcinterp.report.folder import MANIFEST, OUTPUTS


@contextmanager
def reported(what: str, trainer: Any) -> Iterator[None]:
    """A failure in here is said in one line, and ends nothing."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {first_line(error)}"
        if trainer.is_global_zero:
            log.warning("%s failed, and the run goes on: %s", what, cause)
        log.debug("The failure in full:", exc_info=True)


def _results_folder(trainer: Any) -> str:
    """On any file system that Lightning can write checkpoints to."""
    return f"{str(trainer.default_root_dir).rstrip('/')}/analysis"


def require_writable(trainer: Any) -> None:
    if trainer.fast_dev_run:
        return
    with blaming(f"{_results_folder(trainer)} cannot be written", "the file system refused"):
        files, path = url_to_fs(_results_folder(trainer))
        files.makedirs(path, exist_ok=True)
        files.touch(probe := f"{path}/.{uuid.uuid4().hex}")
        files.rm_file(probe)


def wandb_loggers(trainer: Any) -> list[Any]:
    return [logger for logger in trainer.loggers if is_a(logger, "WandbLogger")]


def log_config(trainer: Any, settings: Settings, **more: Any) -> None:
    poses = {transform.name: transform.describe()["settings"] for transform in settings.transforms}
    for logger in wandb_loggers(trainer):
        logger.log_hyperparams({"analysis": {**more, **settings.describe(), "poses": poses}})


def log_row(trainer: Any, epoch: int, figures: Mapping[str, float], media: Mapping[str, Any] | None = None) -> None:
    """One row in each logger, at the step at which Lightning logs a validation of these weights."""
    module = trainer.lightning_module
    steps = trainer.global_step if module.automatic_optimization else trainer.fit_loop.total_batch_idx + 1
    step = max(steps - (trainer.state.fn == "fit"), 0)
    for logger in trainer.loggers if trainer.is_global_zero else ():
        if row := {**figures, **(media if media and is_a(logger, "WandbLogger") else {})}:
            with reported(f"Logging to {type(logger).__name__}", trainer), preserved_generators(module.device):
                logger.log_metrics(row | {"epoch": epoch}, step)
                logger.save()


def publish(
    trainer: Any,
    report: Report,
    epoch: int,
    figures: Mapping[str, float],
    name: str | None,
    prefix: str = "",
    history: CurveHistory | None = None,
) -> None:
    """Logs ``figures``, in W&B with the panels beside them, and keeps the files under ``name`` unless that is None."""
    name, loggers, media = None if trainer.fast_dev_run else name, wandb_loggers(trainer), {}
    if trainer.is_global_zero and (name or loggers):
        generators = preserved_generators(trainer.lightning_module.device)
        with reported("Writing the analysis", trainer), generators, TemporaryDirectory() as scratch:
            report.save(folder := Path(scratch))
            if name:
                with reported("Saving the analysis", trainer):
                    _store(folder, _results_folder(trainer), name)
            if loggers:
                media = panels(report, folder) | history_panels(history or {})
            for logger in loggers if name else ():
                log_files(logger.experiment, folder, prefix)
    log_row(trainer, epoch, figures, {prefix + key: panel for key, panel in media.items()})


def _store(folder: Path, root: str, name: str) -> None:
    """Under the first version of ``name`` that is free."""
    files, path = url_to_fs(root)
    files.makedirs(path, exist_ok=True)
    for version in count():
        target = f"{path}/{name}-v{version}" if version else f"{path}/{name}"
        with suppress(FileExistsError):  # another run with the same root was quicker
            if not files.exists(target):
                files.makedirs(target, exist_ok=False)
                break
    for file in (MANIFEST, *OUTPUTS):
        files.put_file(str(folder / file), f"{target}/{file}")
