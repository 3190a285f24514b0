"""The paper's two data sets."""

from pathlib import Path
from typing import Any

from pcinterp.data.catalogue import MODELNET_ARCHIVES, fetch
from pcinterp.errors import InputError

from .clouds import CloudData

_SIGNS_OF_A_COPY = ("train.npz", "modelnet*_train.txt", "*.h5", "chair", "train")


class ModelNet(CloudData):
    """ModelNet10 or ModelNet40 (Wu et al., 2015).

    Args:
        root: a copy in any known layout, or the folder to download the OFF archive to.
        variant: 10 or 40.
    """

    def __init__(self, root: str = "data", variant: int = 10, **kwargs: Any) -> None:
        super().__init__(root, **kwargs)
        if variant not in MODELNET_ARCHIVES:
            raise InputError(f"variant must be 10 or 40, got {variant}")
        self.variant: int = variant

    def prepare_data(self) -> None:
        if self.num_classes > self.variant:
            raise InputError(
                f"{self.root}: has {self.num_classes} classes, and no names to pick ModelNet{self.variant}'s by"
            )
        super().prepare_data()

    def locate(self) -> Path:
        root = Path(self.root)
        return (
            root
            if root.is_file() or any(any(root.glob(sign)) for sign in _SIGNS_OF_A_COPY)
            else fetch(MODELNET_ARCHIVES[self.variant], root)
        )


class ShapeNetPart(CloudData):
    """Ten classes of ShapeNet Part (Yi et al., 2016).

    Args:
        root: your copy of it.
    """

    def __init__(self, root: str = "data/shapenet_part", **kwargs: Any) -> None:
        super().__init__(root, **kwargs)

    def locate(self) -> Path:
        if not Path(self.root, "train_test_split").is_dir():
            raise InputError(
                f"{self.root}: ShapeNet Part is not there. Get shapenetcore_partanno_segmentation_benchmark_v0 (or "
                "_normal) from shapenet.org or a mirror, and point --data.root at the folder that holds "
                "train_test_split/ and either <synset>/points/<id>.pts or <synset>/<id>.txt"
            )
        return Path(self.root)
