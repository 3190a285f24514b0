"""The public data sets: their classes, and how to get them."""

import re
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from pcinterp.data.readers.text import decoded
from pcinterp.errors import InputError, blaming, first_line

# fmt: off
MODELNET10 = ("bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table", "toilet")
MODELNET40 = (
    "airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone", "cup", "curtain",
    "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard", "lamp", "laptop", "mantel", "monitor",
    "night_stand", "person", "piano", "plant", "radio", "range_hood", "sink", "sofa", "stairs", "stool", "table",
    "tent", "toilet", "tv_stand", "vase", "wardrobe", "xbox",
)
SCANOBJECTNN = (
    "bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table", "bed", "pillow", "sink",
    "sofa", "toilet",
)
SHAPENET_SYNSETS = {
    "Airplane": "02691156", "Bag": "02773838", "Cap": "02954340", "Car": "02958343", "Chair": "03001627",
    "Earphone": "03261776", "Guitar": "03467517", "Knife": "03624134", "Lamp": "03636649", "Laptop": "03642806",
    "Motorbike": "03790512", "Mug": "03797390", "Pistol": "03948459", "Rocket": "04099429", "Skateboard": "04225987",
    "Table": "04379243",
}
SHAPENET_PART = ("Bag", "Cap", "Earphone", "Knife", "Laptop", "Motorbike", "Mug", "Pistol", "Rocket", "Skateboard")
# fmt: on
CLASS_LISTS = {
    "modelnet10": MODELNET10,
    "modelnet40": MODELNET40,
    "shapenet_part": SHAPENET_PART,  # the paper's ten
    "shapenet_part16": tuple(SHAPENET_SYNSETS),
    "scanobjectnn": SCANOBJECTNN,
}


def class_names(given: Sequence[str] | str | PathLike[str]) -> list[str]:
    """Class names in label order, from a list of them, a public data set's name, or a file with one name a line.

    Example:
        >>> class_names("ModelNet40")[:2], class_names(["cat", "dog"])
        (['airplane', 'bathtub'], ['cat', 'dog'])
    """
    if not isinstance(given, str | PathLike):
        if len(given) != 1:  # no classifier has one class, so a single word stands for a list
            return [str(name) for name in given]
        given = given[0]
    for name, known in CLASS_LISTS.items():
        if plain_name(str(given)) == plain_name(name):
            return list(known)
    if not Path(given).is_file():
        raise InputError(f"{given}: no such file of class names, and not one of {', '.join(CLASS_LISTS)}")
    return read_class_names(Path(given))


def read_class_names(path: Path) -> list[str]:
    """One name a line, perhaps with its label or synset beside it; or all of them on one line."""
    with blaming(path, "cannot be read"):
        lines = [line.strip() for line in decoded(path).splitlines() if line.strip() and not line.startswith("#")]
    if len(lines) == 1:
        lines = lines[0].strip("[]").split("," if "," in lines[0] else None)
    for pattern in (r"(?P<number>\d+)[\s,:;]+(?P<name>.+)", r"(?P<name>.+?)[\s,:;]+(?P<number>\d+)"):
        matches = [match for line in lines if (match := re.fullmatch(pattern, line))]
        if len({match["name"] for match in matches}) == len(lines):
            if all(len(match["number"]) != len(SHAPENET_SYNSETS["Bag"]) for match in matches):
                matches.sort(key=lambda match: int(match["number"]))
            lines = [match["name"] for match in matches]
            break
    if not (names := [name for line in lines if (name := line.strip(" \"',[]"))]):
        raise InputError(f"{path}: holds no class names")
    return names


def plain_name(name: str) -> str:
    """Whatever the letter case and spacing."""
    return re.sub(r"[\s_-]", "", name.casefold())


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
