"""Trains a classifier, and writes checkpoints that are all that an analysis needs."""

import math
from collections.abc import Callable
from os import PathLike
from typing import IO, Any, Self

import torch
import torch.nn.functional as F
from pytorch_lightning import Callback, LightningModule
from torch import Tensor, nn
from torchmetrics.classification import MulticlassAccuracy

from pcinterp.data.preprocessing import has_normals
from pcinterp.errors import InputError, blaming, naming, require_choice
from pcinterp.networks import BACKBONES, Backbone, build_backbone, resolve_options
from pcinterp.networks.loading import (
    CHECKPOINT_FORMAT,
    CHECKPOINT_KEY,
    LoadedNetwork,
    build_custom,
    open_custom_network,
    open_network,
)
from pcinterp.networks.wrapping import wrap

from . import checkpoints
from .checkpoints import plain
from .motions import rotate_at_random, stretch_and_shift

_OPTIMIZERS: dict[str, Any] = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}
_ACCURACIES = {"accuracy": "micro", "class_accuracy": "macro", "rotated_accuracy": "micro"}

# The arguments, by what they decide.
_NETWORK = ("arch", "options", "adapter", "num_classes", "init_from")
_SCHEDULE = ("lr", "weight_decay", "decay_epochs")
_RECIPE = ("label_smoothing", "max_stretch", "max_shift", "max_angle")


class Classifier(LightningModule):
    """Batches are (points (B, N, C), labels (B,)).

    Args:
        arch: a backbone's name, or ``module:callable`` for your own model.
        options: the backbone's sizes, or the callable's arguments.
        adapter: the arguments of :func:`pcinterp.wrap` for your own model.
        num_classes: by default the DataModule's.
        init_from: a checkpoint or state dict to start from.
        optimizer: ``adam``, ``adamw`` or ``sgd`` (with momentum 0.9).
        lr: the first learning rate.
        weight_decay: the optimizer's weight decay.
        decay_epochs: the rate falls to 0.7 of itself this often; 0 is a cosine down to a hundredth.
        label_smoothing: the probability spread over the wrong classes.
        max_stretch: each axis is scaled by a factor from 1 / max_stretch to max_stretch.
        max_shift: and shifted by up to this.
        max_angle: clouds are turned about each axis by up to this, in radians.

    Example:
        >>> Classifier("gcnn", {"widths": [16, 32]}, num_classes=4).eval()(torch.randn(2, 64, 3)).shape
        torch.Size([2, 4])
    """

    adversarial = False

    def __init__(
        self,
        arch: str = "pointnet",
        options: dict[str, Any] | None = None,
        adapter: dict[str, Any] | None = None,
        num_classes: int | None = None,
        init_from: str | None = None,
        optimizer: str = "adam",
        lr: float = 1e-3,
        weight_decay: float = 1e-4,
        decay_epochs: int = 0,
        label_smoothing: float = 0.0,
        max_stretch: float = 1.5,
        max_shift: float = 0.2,
        max_angle: float = 0.0,
    ) -> None:
        super().__init__()
        require_choice("optimizer", optimizer, _OPTIMIZERS)
        if ":" not in arch:
            require_choice("arch", arch, BACKBONES)
        self.arch, self.options, self.adapter, self.init_from = arch, options or {}, adapter or {}, init_from
        self.optimizer_name, self.decay_epochs = optimizer, int(decay_epochs)
        self.lr, self.weight_decay = float(lr), float(weight_decay)  # they go into the checkpoint too
        self.label_smoothing, self.max_stretch, self.max_shift, self.max_angle = (
            label_smoothing,
            max_stretch,
            max_shift,
            max_angle,
        )
        self.num_classes, self.data_facts = num_classes, dict[str, Any]()
        self._normals: bool | None = None
        self._stage: str | None = None
        # Left to itself, Lightning would store a subclass's arguments too, plain or not.
        arguments = {name: getattr(self, name) for name in (*_NETWORK, *_SCHEDULE, *_RECIPE)}
        self.hparams.update(plain(arguments | {"optimizer": optimizer}))
        if num_classes:
            self._build(num_classes)

    def _build(self, num_classes: int) -> None:
        self.num_classes = self.hparams["num_classes"] = int(num_classes)
        self.network: nn.Module
        if self.arch in BACKBONES:
            self.options = self.options | {"num_classes": self.num_classes}
            self.network = build_backbone(self.arch, **self.options)
        else:
            self.network = wrap(build_custom(self.arch, self.options), **self.adapter)
        metrics = {name: MulticlassAccuracy(self.num_classes, average=average) for name, average in _ACCURACIES.items()}  # type: ignore[arg-type]
        self.accuracies = nn.ModuleDict(metrics)

    def configure_callbacks(self) -> list[Callback]:
        if not hasattr(self, "network"):
            self.trainer.callbacks.insert(0, _BuildFirst())  # type: ignore[attr-defined]
        return []

    def build_for_the_data(self) -> None:
        """Without ``num_classes``, the network has to wait for the DataModule."""
        if not hasattr(self, "network"):
            data: Any = getattr(self.trainer, "datamodule", None)
            if not hasattr(data, "num_classes"):
                raise InputError("give the model num_classes, as the data does not state it")
            self._build(data.num_classes)

    def setup(self, stage: str) -> None:
        self._stage = stage
        self.build_for_the_data()
        if (data := getattr(self.trainer, "datamodule", None)) is not None:
            self.data_facts = {"classes": getattr(data, "classes", None), **getattr(data, "provenance", {})}
        if self.arch in BACKBONES and self.data_facts.get("preprocessing", {}).get("channels", 3) != 3:
            raise InputError(f"{self.arch} takes 3 channels a point; more are for models of your own")
        if self.init_from and stage == "fit":
            self._start_from(self.init_from)
            self.init_from = None  # a second fit carries on

    def teardown(self, stage: str) -> None:
        self._stage = None

    def on_fit_start(self) -> None:
        # Lightning's own logging of them would refuse a DataModule that has an argument of the same name.
        for logger in self.loggers if self.trainer.enable_autolog_hparams else ():
            logger.log_hyperparams(dict(self.hparams))

    def _start_from(self, path: str) -> None:
        if self.arch in BACKBONES:
            loaded = open_network(path, self.arch, {})
        else:
            loaded = open_custom_network(path, self.arch, self.options, self.adapter)
        with blaming(path, "does not fit this network"):
            checkpoints.require_same_classes(loaded.classes, self.data_facts.get("classes"))
            self.network.load_state_dict(loaded.network.state_dict())

    def _description(self) -> dict[str, Any]:
        own = {"format": CHECKPOINT_FORMAT, "arch": self.arch, "options": self.options, "adapter": self.adapter}
        return own | {"adversarial": self.adversarial, "classes": None} | self.data_facts

    @property
    def origin(self) -> LoadedNetwork:
        """What an analysis of this module gets to know, as it would from its checkpoint."""
        options = resolve_options(self.arch, self.options) if self.arch in BACKBONES else self.options | self.adapter
        facts = {name: self.data_facts.get(name) or {} for name in ("preprocessing", "validation")}
        classes = self.data_facts.get("classes")
        named = list(map(str, classes)) if classes and len(classes) == self.num_classes else None
        return LoadedNetwork(self, self.arch, options, named, adversarial=self.adversarial, **facts)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = plain(self._description())

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        with naming("the checkpoint"):
            stored = checkpoints.description_in(checkpoint)
            checkpoints.require_same_network(stored, self._description())
            if self._stage == "fit":
                checkpoints.require_same_data(stored, self.data_facts)
                if self._has_our_optimizer():
                    checkpoints.carry_on_with(
                        checkpoint, self.optimizer_name, self.lr, self.weight_decay, self._decay()
                    )
        self.data_facts = self.data_facts or {name: stored[name] for name in checkpoints.DATA_FACTS if name in stored}

    def _has_our_optimizer(self) -> bool:
        return type(self).configure_optimizers is Classifier.configure_optimizers

    def adjustable(self) -> set[str]:
        """The arguments that take effect when a run is resumed with other values."""
        return {*_RECIPE, *(_SCHEDULE if self._has_our_optimizer() else ())}

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: str | PathLike[str] | IO[bytes], map_location: Any = None, *args: Any, **kwargs: Any
    ) -> Self:
        """As in Lightning, but the file is always opened with ``weights_only``, and nothing that it names is imported.

        So a model of your own has to be named again, as ``arch="module:callable"``.
        """
        completed, forced = checkpoints.complete(checkpoint_path, map_location, kwargs)
        return super().load_from_checkpoint(completed, map_location, *args, **forced)

    def forward(self, points: Tensor) -> Tensor:
        return self.network(points)

    def normals(self, points: Tensor) -> bool:
        if self._normals is None:
            self._normals = has_normals(points.float().cpu().numpy())
        return self._normals

    def training_batch(self, points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        points = stretch_and_shift(points, self.max_stretch, self.max_shift, self.normals(points))
        return rotate_at_random(points, self.max_angle, self.normals(points)) if self.max_angle else points, labels

    def loss(self, points: Tensor, labels: Tensor) -> Tensor:
        network = self.network
        logits, penalty = (
            network.logits_and_penalty(points) if isinstance(network, Backbone) else (network(points), 0.0)
        )
        classes = logits.shape[1]
        return F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing * classes / (classes - 1)) + penalty

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        loss = self.loss(*self.training_batch(*batch))
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def _evaluate(self, stage: str, loader: Any, points: Tensor, labels: Tensor, batch_idx: int) -> None:
        rotated = rotate_at_random(points, math.pi / 4, self.normals(points), torch.Generator().manual_seed(batch_idx))
        upright, turned = self(points).argmax(1), self(rotated).argmax(1)
        real = len(labels)
        if (ranks := self.trainer.world_size) > 1:  # Lightning pads the ranks' shares with repeats
            real = len(range(self.global_rank, len(loader.dataset), ranks)) - batch_idx * loader.batch_size
        for name, metric in self.accuracies.items():
            if real > 0:
                metric.update((turned if name == "rotated_accuracy" else upright)[:real], labels[:real])  # type: ignore[operator]
            self.log(f"{stage}/{name}", metric, prog_bar=name == "accuracy")  # type: ignore[arg-type]

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self._evaluate("val", self.trainer.val_dataloaders, *batch, batch_idx)

    def test_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self._evaluate("test", self.trainer.test_dataloaders, *batch, batch_idx)

    def configure_optimizers(self) -> Any:
        momentum = {"momentum": 0.9} if self.optimizer_name == "sgd" else {}
        optimizer = _OPTIMIZERS[self.optimizer_name](
            self.parameters(), self.lr, weight_decay=self.weight_decay, **momentum
        )
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, self._decay())]

    def _decay(self) -> Callable[[int], float]:
        """From the epoch to the learning rate, as a share of the first."""
        epochs = max(self.trainer.max_epochs or 0, 0) or 1000

        def share(epoch: int) -> float:
            if self.decay_epochs:
                return 0.7 ** (epoch // self.decay_epochs)
            return 0.01 + 0.99 * (1 + math.cos(math.pi * min(epoch / epochs, 1))) / 2

        return share


class _BuildFirst(Callback):
    """Callbacks are set up before the module, and those that average or freeze weights need the network by then."""

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        pl_module.build_for_the_data()
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]
