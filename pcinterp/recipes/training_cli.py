"""``LightningCLI`` with this project's defaults: shipped configs by name, and one folder for each run."""

import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import LightningDataModule, LightningModule
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger, WandbLogger
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from pcinterp.callback import AnalysisCallback
from pcinterp.callback.publishing import wandb_loggers
from pcinterp.errors import InputError, first_line
from pcinterp.logs import log
from pcinterp.networks.loading import allow_local_imports, read_weights
from pcinterp.presentation.wandb_panels import run_mode
from pcinterp.recipes import ROOT
from pcinterp.recipes.console import EpochLines, hush_libraries
from pcinterp.recipes.run_config import CONFIG, better_direction, changes, read_config
from pcinterp.recipes.run_folder import RunFolder, RunRecord, Start, default_folder

_SUBCOMMANDS = ("fit", "validate", "test")


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> Any:
        """One line, without the pages of usage."""
        raise InputError(" ".join(line.strip() for line in message.splitlines())[:400])


class TrainingCLI(LightningCLI):
    """``asked`` is the text of all that the user gave, as against defaults. ``cleanup`` ends with the run."""

    def __init__(self, arguments: list[str], asked: str, cleanup: ExitStack) -> None:
        self.asked, self.start, self.cleanup = asked, Start(), cleanup
        super().__init__(
            LightningModule,
            LightningDataModule,
            save_config_callback=None,  # it would write to a logger's folder
            subclass_mode_model=True,
            subclass_mode_data=True,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # it would store class paths in checkpoints
            args=arguments,
        )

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

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        self.folder = RunFolder(
            Path(config.out or config.trainer.default_root_dir or default_folder()), config.checkpoint.dirpath
        )
        config.out = config.trainer.default_root_dir = str(self.folder.path)
        checkpoint = self.folder.locate(config.ckpt_path)
        if config.ckpt_path and not checkpoint and self.subcommand != "fit":
            raise InputError(f"--ckpt_path {config.ckpt_path}: {self.folder.path} has no such checkpoint")
        config.ckpt_path = checkpoint and str(checkpoint)
        if self.subcommand == "fit":
            self.start = self.folder.start_from(checkpoint)
        elif checkpoint:
            read_weights(checkpoint)  # a damaged file is refused before any data is prepared

        self.settings = yaml.safe_load(
            self._parser(self.subcommand).dump(config, skip_none=False, skip_validation=True)
        )
        if self.start.in_place:  # it says where the run first came from
            self.settings["ckpt_path"] = self.start.config.get("ckpt_path")
        # These two are not stored, as they follow other settings.
        config.checkpoint.dirpath = str(self.folder.best_folder)
        config.checkpoint.mode = better_direction(config.checkpoint.monitor, config.checkpoint.mode)
        if config.checkpoint.mode == "max" and str(config.checkpoint.monitor).startswith("sensitivity/"):
            log.warning("With --checkpoint.mode max, the best checkpoint will be the most sensitive one.")

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except (ValueError, MisconfigurationException) as error:  # jsonargparse buries the cause in a long message
            raise InputError(first_line(error.__cause__ or error)) from error

    def _instantiate_trainer(self, config: dict[str, Any], callbacks: list[Any]) -> Any:
        out, given = self.folder.path, config["callbacks"] or []
        if config["logger"] is None and not config["fast_dev_run"]:
            project, mode = self.config[self.subcommand].project, rank_zero_only(run_mode)(out)
            wandb = WandbLogger(out.resolve().name, out, id=self.start.wandb_id, project=project, mode=mode)
            config["logger"] = [CSVLogger(out, "logs"), wandb]
        own_bar = any(isinstance(one, ProgressBar) for one in (given if isinstance(given, list) else [given]))
        if config["enable_progress_bar"] is None and not own_bar and not sys.stdout.isatty():
            config["enable_progress_bar"], callbacks = False, [*callbacks, EpochLines()]
        if config["enable_checkpointing"] is False:
            callbacks = [callback for callback in callbacks if not isinstance(callback, ModelCheckpoint)]
        else:  # a monitoring checkpoint renews its "last" file only when the score improves
            last = ModelCheckpoint(
                self.folder.checkpoints, "last", save_on_train_epoch_end=True, enable_version_counter=False
            )
            callbacks = [*callbacks, last]
        return super()._instantiate_trainer(config, [*callbacks, RunRecord(self.folder, self.settings, self.start)])

    def after_instantiate_classes(self) -> None:
        if self.trainer.is_global_zero:
            if self.subcommand == "fit":
                self.cleanup.enter_context(self.folder.claimed())
            self.folder.path.mkdir(parents=True, exist_ok=True)  # or W&B would go to a temporary folder
            if wandb_loggers(self.trainer):
                self.cleanup.push(_finish_wandb)

    def fit(self, **arguments: Any) -> None:
        if self.start.config:
            adjustable = self.model.adjustable() if hasattr(self.model, "adjustable") else ()
            lines = list(changes(self.start.config, self.settings, self.asked, adjustable, self.start.in_place))
            for line in lines if self.trainer.is_global_zero else ():
                log.info("%s", line)
        if self.start.checkpoint and hasattr(self.model, "init_from"):
            self.model.init_from = None  # that file need not exist any more
        try:
            self.trainer.fit(**arguments)
        except MisconfigurationException as error:
            raise InputError(first_line(error)) from error

    def after_fit(self) -> None:
        best = getattr(self.trainer.checkpoint_callback, "best_model_path", None)
        if best and getattr(self.datamodule, "has_test", False):
            # The test clouds are scored for accuracy alone; pcinterp analyze does the rest.
            self.config_init["fit"].analysis.every_n_epochs = 0
            self.trainer.test(self.model, datamodule=self.datamodule, ckpt_path=best, weights_only=True)
        if best and self.trainer.is_global_zero:
            print(f"Best checkpoint: {best}")


def _finish_wandb(kind: Any, error: BaseException | None, traceback: Any) -> None:
    """Or the next run of this process would be logged into this one."""
    import wandb

    wandb.finish(exit_code=int(error is not None))


def _config_path(name: str) -> str:
    shipped = ROOT / "configs" / f"{Path(name).stem}.yaml"
    own = Path(name).is_file() or Path(name).parent.name not in ("", "configs")
    return name if own or not shipped.exists() else str(shipped)


def _with_configs_found(words: list[str]) -> tuple[list[str], list[Path]]:
    """The arguments with each config as a path, and those paths."""
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    found, configs = list[str](), list[Path]()
    for before, word in pairwise(["", *words]):
        if before not in ("-c", "--config"):
            found.append(word)
            continue
        found.append(_config_path(word))
        configs.append(path := Path(found[-1]))
        if path.name == CONFIG and (path.parent / "checkpoints").is_dir() and read_config(path.parent).get("out"):
            found += ["--out", str(path.parent)]  # a run's own config means the folder that it is in by now
    return found, configs


def train(arguments: list[str]) -> TrainingCLI:
    """``pcinterp train``. What it returns has the ``trainer``, the ``model`` and the ``datamodule``."""
    command, *rest = arguments if arguments[:1] and arguments[0] in _SUBCOMMANDS else ["fit", *arguments]
    rest, configs = _with_configs_found(rest)
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in configs if path.is_file()]
    allow_local_imports()
    hush_libraries()
    with ExitStack() as cleanup:
        return TrainingCLI([command, "--config", _config_path("base"), *rest], "\n".join([*rest, *texts]), cleanup)
