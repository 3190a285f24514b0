"""The public data sets: their classes, and how to get them."""

import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pcinterp.errors import InputError, blaming, first_line

MODELNET10 = ("bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table", "toilet")
SHAPENET_PART = {
    "Bag": "02773838",
    "Cap": "02954340",
    "Earphone": "03261776",
    "Knife": "03624134",
    "Laptop": "03642806",
    "Motorbike": "03790512",
    "Mug": "03797390",
    "Pistol": "03948459",
    "Rocket": "04099429",
    "Skateboard": "04225987",
}
CLASS_LISTS = {"modelnet10": MODELNET10, "shapenet_part": tuple(SHAPENET_PART)}


@dataclass(frozen=True)
class Archive:
    name: str  # of the zip file, and of the folder in it
    url: str
    sha256: str


MODELNET_ARCHIVES = {
    10: Archive(
        "ModelNet10",
        "https://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip",
        "9d8679435fc07d1d26f13009878db164a7aa8ea5e7ea3c8880e42794b7307d51",
    ),
    40: Archive(
        "ModelNet40",
        "https://modelnet.cs.princeton.edu/ModelNet40.zip",
        "42dc3e656932e387f554e25a4eb2cc0e1a1bd3ab54606e2a9eae444c60e536ac",
    ),
}


def identify(classes: Sequence[str] | None) -> str | None:
    """Which public data set has these classes."""
    if classes and len(classes) == 40 and set(MODELNET10) < set(classes):
        return "modelnet40"
    return next((name for name, known in CLASS_LISTS.items() if set(classes or ()) == set(known)), None)


def fetch(archive: Archive, root: Path) -> Path:
    """The unpacked folder under ``root``, downloading the archive first if it is not there."""
    import pooch

    folder, packed = root / archive.name, root / f"{archive.name}.zip"
    if folder.exists():
        return folder
    if not packed.exists():  # a copy placed by hand is never replaced
        try:
            pooch.retrieve(archive.url, f"sha256:{archive.sha256}", packed.name, root, progressbar=True)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot download {archive.url} ({first_line(error)[:90]}); put it at {packed} by hand"
            ) from error
    with (
        blaming(packed, "damaged; delete it or replace it"),
        tempfile.TemporaryDirectory(prefix=".", dir=root) as scratch,
    ):
        with zipfile.ZipFile(packed) as content:
            content.extractall(scratch)
        if not folder.exists():  # another node may have been quicker
            (Path(scratch) / archive.name).rename(folder)
    return folder
