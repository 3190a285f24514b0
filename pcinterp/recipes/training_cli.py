"""``LightningCLI`` with this project's defaults: shipped configs by name, and one folder for each run."""

import os
import time
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningDataModule, LightningModule
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger, WandbLogger
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from pcinterp.callback import AnalysisCallback
from pcinterp.errors import InputError, first_line
from pcinterp.files import write_text
from pcinterp.networks.loading import allow_local_imports, read_weights
from pcinterp.presentation.wandb_panels import run_mode
from pcinterp.recipes import ROOT

_SUBCOMMANDS = ("fit", "validate", "test")


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> Any:
        """One line, without the pages of usage."""
        raise InputError(" ".join(line.strip() for line in message.splitlines())[:400])


class TrainingCLI(LightningCLI):
    def init_parser(self, **kwargs: Any) -> LightningArgumentParser:
        kwargs.setdefault("prog", "pcinterp train")
        parser = _Parser(**kwargs)
        parser.add_argument(
            "-c", "--config", action="config", help="a YAML file, or the name of a shipped one; may be repeated"
        )
        return parser

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {name: skipped for name, skipped in LightningCLI.subcommands().items() if name in _SUBCOMMANDS}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="the run's folder; by default runs/<date and time>")
        parser.add_argument("--project", default="pcinterp", help="the W&B project")
        parser.add_lightning_class_args(AnalysisCallback, "analysis")
        parser.add_lightning_class_args(ModelCheckpoint, "checkpoint")

    def _parse_ckpt_path(self) -> None:
        """Lightning would take class paths from the checkpoint here, and import them."""
        if (path := self.config[self.config.subcommand].get("ckpt_path")) not in (None, "best", "last"):
            read_weights(path)  # a damaged file is refused before any data is prepared

    def before_instantiate_classes(self) -> None:
        config = self.config[self.config.subcommand]
        # Ranks that Lightning starts inherit the name, and must not mistake rank 0's files for an earlier run's.
        started = "LOCAL_RANK" in os.environ or int(os.environ.get("SLURM_PROCID", 0)) > 0
        default = Path("runs", os.environ.setdefault("PCINTERP_RUN", time.strftime("%Y-%m-%d_%H-%M-%S")))
        out = Path(config.out or config.trainer.default_root_dir or default)
        config.out = config.trainer.default_root_dir = str(out)
        fresh = self.config.subcommand == "fit" and not config.ckpt_path
        if fresh and not started and (last := out / "checkpoints" / "last.ckpt").exists():
            raise InputError(f"{out} holds a run already; resume it with --ckpt_path {last}, or choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        self.save_config_callback = None  # it would write to a logger's folder
        if (
            self.config.subcommand == "fit"
            and not getattr(rank_zero_only, "rank", 0)
            and (fresh or not (out / "config.yaml").exists())
        ):
            write_text(out / "config.yaml", self._parser("fit").dump(config, skip_validation=True))
        config.checkpoint.dirpath = config.checkpoint.dirpath or str(out / "checkpoints")  # not saved: it follows --out

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except (ValueError, MisconfigurationException) as error:  # jsonargparse buries the cause in a long message
            raise InputError(first_line(error.__cause__ or error)) from error

    def _instantiate_trainer(self, config: dict[str, Any], callbacks: list[Any]) -> Any:
        out = Path(config["default_root_dir"])
        if config["logger"] is None and not config["fast_dev_run"]:
            project = self.config[self.config.subcommand].project
            wandb = WandbLogger(out.resolve().name, out, project=project, mode=run_mode(out))
            config["logger"] = [CSVLogger(out, "logs"), wandb]
        if config["enable_checkpointing"] is False:
            callbacks = [callback for callback in callbacks if not isinstance(callback, ModelCheckpoint)]
        else:  # a monitoring checkpoint renews its "last" file only when the score improves
            callbacks = [*callbacks, ModelCheckpoint(out / "checkpoints", "last", enable_version_counter=False)]
        return super()._instantiate_trainer(config, callbacks)

    def after_fit(self) -> None:
        best = getattr(self.trainer.checkpoint_callback, "best_model_path", None)
        if best and getattr(self.datamodule, "has_test", False):
            # The test clouds are scored for accuracy alone; pcinterp analyze does the rest.
            self.config_init["fit"].analysis.every_n_epochs = 0
            self.trainer.test(self.model, datamodule=self.datamodule, ckpt_path=best, weights_only=True)
        if best and self.trainer.is_global_zero:
            print(f"Best checkpoint: {best}")


def _config_path(name: str) -> str:
    shipped = ROOT / "configs" / f"{Path(name).stem}.yaml"
    own = Path(name).is_file() or Path(name).parent.name not in ("", "configs")
    return name if own or not shipped.exists() else str(shipped)


def train(arguments: list[str]) -> TrainingCLI:
    command, *rest = arguments if arguments[:1] and arguments[0] in _SUBCOMMANDS else ["fit", *arguments]
    rest = [part for word in rest for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    rest = [_config_path(word) if before in ("-c", "--config") else word for before, word in pairwise(["", *rest])]
    allow_local_imports()
    for message in (
        "LightningCLI's args parameter",
        ".*does not have many workers",
        ".*exists and is not empty",
        ".*LeafSpec",
        r"\s*(Changing class_path|By default only one Jsonargparse|``instantiate_classes``)",
    ):
        warnings.filterwarnings("ignore", message)
    return TrainingCLI(
        LightningModule,
        LightningDataModule,
        subclass_mode_model=True,
        subclass_mode_data=True,
        auto_configure_optimizers=False,
        load_from_checkpoint_support=False,  # it would store class paths in checkpoints
        args=[command, "--config", _config_path("base"), *rest],
    )
