"""The public data sets that people train on."""

from pathlib import Path
from typing import Any

from pcinterp.data.catalogue import MODELNET_ARCHIVES, fetch
from pcinterp.data.layouts import Source, open_source
from pcinterp.data.layouts.benchmarks import scanobjectnn_files
from pcinterp.errors import InputError

from .clouds import CloudData

_SIGNS_OF_A_COPY = ("train.npz", "modelnet*_train.txt", "*.h5", "label.npy", "chair", "train")


class ModelNet(CloudData):
    """ModelNet10 or ModelNet40 (Wu et al., 2015).

    Args:
        root: a copy in any known layout, or the folder to download the OFF archive to.
        variant: 10 or 40.
    """

    def __init__(self, root: str = "data", variant: int = 10, **kwargs: Any) -> None:
        if variant not in MODELNET_ARCHIVES:
            raise InputError(f"variant must be 10 or 40, got {variant}")
        super().__init__(root, variant=variant, **kwargs)
        self.variant: int

    def open(self) -> Source:
        return open_source(self.locate(), outputs=self.variant)  # a hint, as a copy need not name its classes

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
    """ShapeNet Part (Yi et al., 2016), as a classification task.

    Args:
        root: your copy of it.
        variant: the paper's 10 categories, or all 16.
    """

    def __init__(self, root: str = "data/shapenet_part", variant: int = 10, **kwargs: Any) -> None:
        if variant not in (10, 16):
            raise InputError(f"variant must be 10 or 16, got {variant}")
        super().__init__(root, variant=variant, **kwargs)

    def locate(self) -> Path:
        if not any(Path(self.root, sign).exists() for sign in ("train_test_split", "all_object_categories.txt")):
            raise InputError(
                f"{self.root}: ShapeNet Part is not there. Get shapenetcore_partanno_segmentation_benchmark_v0 (or "
                "_normal) from shapenet.org or a mirror, and point `root` at the folder that holds "
                "train_test_split/ and either <synset>/points/<id>.pts or <synset>/<id>.txt"
            )
        return Path(self.root)


class ScanObjectNN(CloudData):
    """ScanObjectNN (Uy et al., 2019).

    Args:
        root: your copy of its ``h5_files``, or one of the folders in it.
        variant: ``OBJ_ONLY``, ``OBJ_BG``, ``PB_T25``, ``PB_T25_R``, ``PB_T50_R`` or, by default, ``PB_T50_RS``.
    """

    def __init__(self, root: str = "data/scanobjectnn", variant: str | None = None, **kwargs: Any) -> None:
        super().__init__(root, variant=variant, **kwargs)

    def locate(self) -> Path:
        if not scanobjectnn_files(Path(self.root)):
            raise InputError(
                f"{self.root}: ScanObjectNN is not there. Get h5_files.zip from its authors "
                "(hkust-vgd.github.io/scanobjectnn), and point `root` at the folder that holds main_split/"
            )
        return Path(self.root)
