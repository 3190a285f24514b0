"""A DataModule for every source that ``pcinterp analyze`` takes."""

import inspect
import logging
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.data.layouts import Source, open_source
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.errors import InputError, require_range

from .restoring import RunData, read_run

log = logging.getLogger("pcinterp.data")


class CloudDataset(Dataset[tuple[Tensor, Tensor]]):
    """Preprocessed clouds in memory, with their stable ``names``."""

    def __init__(self, clouds: CloudSet, preprocessing: Preprocessing) -> None:
        self.names = list(clouds.names)
        self.points, self.labels = (
            torch.from_numpy(np.stack(clouds.load(preprocessing))),
            torch.from_numpy(clouds.labels),
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.points[index], self.labels[index]


class CloudData(LightningDataModule):
    """Batches are (points (B, N, channels), labels (B,)).

    Args:
        root: a file or folder in any layout of ``docs/data.md``, or ``shapes`` for the built-in set.
        num_points: points a cloud.
        batch_size: clouds a batch, on each device.
        normalize: centre each cloud and scale it to the unit ball.
        up: the data's up axis; by default its layout's, or z.
        channels: 3, or 6 with normals.
        val_fraction: the share of each class of the training set that is held out. By default the data's own
            validation set is used, or a tenth if it has none.
        split_seed: chooses that share.
        variant: where ``root`` holds several, such as ScanObjectNN's ``OBJ_BG`` or ModelNet-C's ``jitter_2``.

    Example:
        >>> data = CloudData("shapes", num_points=64)
        >>> data.num_classes, data.dataset("val").points.shape
        (6, torch.Size([72, 64, 3]))
    """

    def __init__(
        self,
        root: str = "shapes",
        num_points: int = 1024,
        batch_size: int = 32,
        normalize: bool = True,
        up: str | None = None,
        channels: int = 3,
        val_fraction: float | None = None,
        split_seed: int = 0,
        variant: str | int | None = None,
    ) -> None:
        super().__init__()
        require_range("batch_size", batch_size, 2, 2**20)
        self.root, self.batch_size, self.variant = fspath(root), batch_size, variant
        self.requested = Preprocessing(num_points, normalize, up, channels)
        self.validation: dict[str, Any] = _plain({"val_fraction": val_fraction, "split_seed": split_seed})
        own = {"root": self.root, "batch_size": batch_size, "variant": variant}
        # Left to itself, Lightning would store a subclass's arguments too, plain or not.
        self.hparams.update(_plain(own | asdict(self.requested) | self.validation))
        self.save_hyperparameters("normalize")  # hands them all to the loggers
        self._restored = RunData()
        self._datasets: dict[str, CloudDataset] = {}

    def locate(self) -> str | Path:
        return self.root

    def open(self) -> Source:
        return open_source(self.locate(), self.variant, outputs=len(self._restored.classes or ()) or None)

    @cached_property
    def splits(self) -> dict[str, CloudSet]:
        """``train`` and ``val`` unless the source is only a test set, and ``test`` if it has one."""
        source, splits = self.open(), {}
        if set(source.parts) != {"test"}:
            splits["train"], splits["val"] = source.training(**self.validation)
            if (splits["train"].labels == UNLABELLED).any():
                raise InputError(f"{self.root}: training needs labels; give each class a subfolder")
            if not splits["val"]:
                raise InputError(f"{self.root}: no class has two clouds, so none can be held out for validation")
        if test := source.part("test") if splits else source.test():
            splits["test"] = test
        return {name: self._in_line(name, clouds, next(iter(splits.values()))) for name, clouds in splits.items()}

    def _in_line(self, split: str, clouds: CloudSet, training: CloudSet) -> CloudSet:
        """With an up axis, and labelled as the training set is."""
        if (clouds.labels == UNLABELLED).any():
            raise InputError(f"{self.root}: its {split} set has no labels")
        if list(clouds.classes or ()) != list(training.classes or ()):
            if not clouds.classes or not set(clouds.classes) <= set(training.classes or ()):
                raise InputError(f"{self.root}: the training and {split} sets list different classes")
            clouds = clouds.relabelled(training.classes or ())
        if clouds is training and self._restored.classes and list(clouds.classes or ()) != self._restored.classes:
            log.warning("%s: its classes are not those that the checkpoint was trained on.", self.root)
        return replace(clouds, up=self.requested.up or clouds.up or training.up or self._restored.up or "z")

    @property
    def _leading(self) -> CloudSet:
        return next(iter(self.splits.values()))

    @property
    def classes(self) -> list[str] | None:
        return list(self._leading.classes or ()) or None

    @property
    def num_classes(self) -> int:
        return len(self.classes or ()) or 1 + max(int(clouds.labels.max()) for clouds in self.splits.values())

    @property
    def has_test(self) -> bool:
        return "test" in self.splits

    @property
    def provenance(self) -> dict[str, Any]:
        """What a checkpoint has to know about the data that it was trained on."""
        variant = self._leading.variant
        return {
            "preprocessing": _plain(asdict(replace(self.requested, up=self._restored.up or self._leading.up))),
            "validation": self.validation | ({"trained_variant": variant} if variant else {}),  # for open_clouds
        }

    def dataset(self, split: str) -> CloudDataset:
        if split not in self.splits:
            raise InputError(f"{self.root}: has no {split} set")
        if split not in self._datasets:
            self._datasets[split] = CloudDataset(self.splits[split], Preprocessing(**self.provenance["preprocessing"]))
        return self._datasets[split]

    def prepare_data(self) -> None:
        """One process a node downloads and converts; the others then find the cache filled."""
        for split in self.splits:
            self.dataset(split)

    def train_dataloader(self) -> DataLoader[Any]:
        dataset = self.dataset("train")
        per_rank = len(dataset) // (self.trainer.world_size if self.trainer else 1)
        # BatchNorm cannot train on a last batch of one.
        return DataLoader(dataset, self.batch_size, shuffle=True, drop_last=per_rank >= self.batch_size)

    def val_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.dataset("val"), self.batch_size)

    def test_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.dataset("test"), self.batch_size)

    def state_dict(self) -> dict[str, Any]:
        return {"root": str(Path(self.root).absolute())}

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | PathLike[str] | IO[bytes], map_location: Any = None, **kwargs: Any
    ) -> Self:
        """The DataModule of the run that wrote the checkpoint. ``kwargs`` override its arguments.

        It is of the run's own class if that is this one or a subclass that has been imported. The file is always
        opened with ``weights_only``.
        """
        kinds = _family(cls)
        run = read_run(checkpoint_path, kinds, root_given="root" in kwargs)
        kind = kinds.get(run.kind or "", cls)
        kwargs.pop("weights_only", None)
        accepted = _keywords(kind)
        arguments = {name: value for name, value in run.arguments.items() if name in accepted} | kwargs
        if "root" in accepted and "root" not in arguments:
            raise InputError(f"{checkpoint_path}: does not say where its data is; give `root`")
        data = kind(**arguments)
        data._restored = replace(run, up=None) if "up" in kwargs else run
        return data


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """A NumPy number would keep the checkpoint from opening under ``weights_only``."""
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def _family(cls: type) -> dict[str, Any]:
    subclasses: list[type] = cls.__subclasses__()
    return {name: kind for child in subclasses for name, kind in _family(child).items()} | {cls.__qualname__: cls}


def _keywords(cls: type) -> set[str]:
    """Those of its constructor, and of the base classes that it hands ``**kwargs`` on to."""
    names: set[str] = set()
    for base in (base for base in cls.__mro__ if "__init__" in vars(base)):
        parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        names |= {one.name for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
        if not any(one.kind == one.VAR_KEYWORD for one in parameters):
            break
    return names
