"""A run's folder, which belongs to one run and has one writer."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from pytorch_lightning import Callback
from pytorch_lightning.plugins.environments import SLURMEnvironment

from pcinterp.callback.publishing import wandb_loggers
from pcinterp.errors import InputError, blaming
from pcinterp.files import write_text
from pcinterp.networks.unpickling import read_content
from pcinterp.recipes.run_config import CONFIG, config_beside, read_config

_REQUEUED = "hpc_ckpt_*.ckpt"  # what Lightning saves when SLURM is about to requeue a job


def default_folder() -> Path:
    name = time.strftime("%Y-%m-%d_%H-%M-%S")
    return next(path for i in count() if not (path := Path("runs", f"{name}-v{i}" if i else name)).exists())


@dataclass(frozen=True)
class Start:
    """Where a run starts from."""

    checkpoint: Path | None = None
    in_place: bool = False  # the checkpoint is of the run in this folder
    config: dict[str, Any] = field(default_factory=dict)  # of its run, if that can be found
    wandb_id: str | None = None


class RunFolder:
    def __init__(self, path: Path, elsewhere: str | None = None) -> None:
        """``elsewhere`` is where the monitoring checkpoint saves, if not in the folder."""
        self.path, self.checkpoints = path, path / "checkpoints"
        self.best_folder = Path(elsewhere) if elsewhere else self.checkpoints
        self.last = self.checkpoints / "last.ckpt"

    def locate(self, ckpt_path: str | None) -> Path | None:
        """Lightning's names for checkpoints. With ``last``, a run starts afresh if there is none."""
        if ckpt_path == "hpc" or (not ckpt_path and SLURMEnvironment.detect()):
            return max(self.path.glob(_REQUEUED), key=lambda path: path.stat().st_mtime, default=None)
        if ckpt_path == "last":
            return self.last if self.last.exists() else None
        return self.best_folder / "best.ckpt" if ckpt_path == "best" else Path(ckpt_path) if ckpt_path else None

    def start_from(self, checkpoint: Path | None) -> Start:
        """Refuses a start that would overwrite anything of a run.

        Every rank can ask, whatever launched it: a run has no checkpoint until all its ranks have started.
        """
        held = [path.resolve() for folder in {self.checkpoints, self.best_folder} for path in folder.rglob("*.ckpt")]
        own = [*held, *(path.resolve() for path in self.path.glob(_REQUEUED))]
        content = _read(checkpoint) if checkpoint else {}  # a damaged file is refused before any data is prepared
        if not checkpoint or checkpoint.resolve() not in own:
            if held:
                resume = f"--ckpt_path {self.last if self.last.exists() else held[0]}"
                raise InputError(f"{self.path} holds a run already; resume it with {resume}, or choose another --out")
            return Start(checkpoint, config=config_beside(checkpoint))
        if self.last.exists() and _read(self.last).get("global_step", 0) > content.get("global_step", 0):
            raise InputError(f"{self.last} is later than {checkpoint.name} and would be lost; choose another --out")
        wandb_id = content.get("callbacks", {}).get(RunRecord.__qualname__, {}).get("wandb_id")
        return Start(checkpoint, True, read_config(self.path), wandb_id)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with ExitStack() as stack:
            with blaming(self.path, "cannot be written"):
                self.checkpoints.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.path / ".lock", timeout=0))
                except Timeout:
                    raise InputError("another run is writing there; choose another --out") from None
            yield


def _read(checkpoint: Path) -> dict[str, Any]:
    if not isinstance(content := read_content(checkpoint), dict) or "state_dict" not in content:
        raise InputError(f"{checkpoint}: not a checkpoint of Lightning; --model.init_from starts from other weights")
    return content


class RunRecord(Callback):
    """Records the run's settings, in its folder and in W&B, once nothing stands in the way of training."""

    def __init__(self, folder: RunFolder, config: dict[str, Any], start: Start) -> None:
        self.folder, self.config, self.start = folder, config, start
        self.wandb_id = start.wandb_id

    def state_dict(self) -> dict[str, Any]:
        return {"wandb_id": self.wandb_id}

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Lightning would forget the best checkpoints of a run whose folder has been moved."""
        for state in checkpoint.get("callbacks", {}).values() if self.start.in_place else ():
            if (old := state.get("dirpath")) and Path(old).name == self.folder.checkpoints.name:
                state.update(_moved(state, old, str(self.folder.checkpoints.resolve())))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        path, text = self.folder.path / CONFIG, yaml.safe_dump(self.config, sort_keys=False)
        earlier = path.with_name(f"config.until_step_{trainer.global_step}.yaml")
        if self.start.in_place and self.start.config not in ({}, self.config) and not earlier.exists():
            write_text(earlier, path.read_text(encoding="utf-8"))
        write_text(path, text)
        self._log_config(trainer)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit" and trainer.is_global_zero:
            self._log_config(trainer)

    def _log_config(self, trainer: Any) -> None:
        """The analysis logs its own settings in full, and a logger's arguments may hold a key."""
        settings = {name: value for name, value in self.config.items() if name != "analysis"}
        settings["trainer"] = {name: value for name, value in settings["trainer"].items() if name != "logger"}
        for logger in wandb_loggers(trainer):
            logger.log_hyperparams(settings)
            self.wandb_id = str(logger.experiment.id)


def _moved(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {_moved(key, old, new): _moved(own, old, new) for key, own in value.items()}
    return new + value.removeprefix(old) if isinstance(value, str) and value.startswith(old) else value
