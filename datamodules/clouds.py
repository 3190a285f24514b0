"""A DataModule for every source that ``pcinterp analyze`` takes."""

from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.data.layouts import MissingSplit, open_pool
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.errors import InputError, require_range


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
        root: an ``.npz`` file, a folder in any layout of ``docs/data.md``, or ``shapes`` for the built-in set.
        num_points: points a cloud.
        batch_size: clouds a batch, on each device.
        normalize: centre each cloud and scale it to the unit ball.
        up: the data's up axis; by default its layout's, or z.
        channels: 3, or 6 with normals.
        val_fraction: the share of each class of the training set that is held out.
        split_seed: chooses those clouds.
    """

    variant: int | None = None

    def __init__(
        self,
        root: str = "shapes",
        num_points: int = 1024,
        batch_size: int = 32,
        normalize: bool = True,
        up: str | None = None,
        channels: int = 3,
        val_fraction: float = 0.1,
        split_seed: int = 0,
    ) -> None:
        super().__init__()
        require_range("batch_size", batch_size, 2, 2**20)
        self.root, self.batch_size = root, batch_size
        self.requested = Preprocessing(num_points, normalize, up, channels)
        self.validation: dict[str, Any] = {"val_fraction": val_fraction, "split_seed": split_seed}
        self._datasets: dict[str, CloudDataset] = {}

    def locate(self) -> str | Path:
        return self.root

    @cached_property
    def splits(self) -> dict[str, CloudSet]:
        pool = open_pool(self.locate(), "train", self.variant)
        if (pool.labels == UNLABELLED).any():
            raise InputError(f"{self.root}: training needs labels; give each class a subfolder")
        splits = dict(zip(("train", "val"), pool.split(*self.validation.values()), strict=True))
        if not splits["val"]:
            raise InputError(f"{self.root}: no class has two clouds, so none can be held out for validation")
        if pool.divided:
            with suppress(MissingSplit):
                splits["test"] = open_pool(self.locate(), "test", self.variant)
                if list(splits["test"].classes or ()) != list(pool.classes or ()):
                    raise InputError(f"{self.root}: the training and test sets list different classes")
        return {name: replace(clouds, up=self.requested.up or clouds.up or "z") for name, clouds in splits.items()}

    @property
    def classes(self) -> list[str] | None:
        names = self.splits["train"].classes
        return list(names) if names else None

    @property
    def num_classes(self) -> int:
        return len(self.classes or ()) or 1 + max(int(clouds.labels.max()) for clouds in self.splits.values())

    @property
    def has_test(self) -> bool:
        return "test" in self.splits

    @property
    def provenance(self) -> dict[str, Any]:
        """What a checkpoint has to know about the data that it was trained on."""
        return {
            "preprocessing": asdict(replace(self.requested, up=self.splits["train"].up)),
            "validation": self.validation,
        }

    def dataset(self, split: str) -> CloudDataset:
        if split not in self.splits:
            raise InputError(f"{self.root}: has no test set")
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
