"""What a checkpoint, and the run's folder around it, say about the run's data. Nothing is imported or run from them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import IO, Any

import torch
import yaml
from pytorch_lightning import LightningDataModule

from pcinterp.data.catalogue import identify
from pcinterp.data.layouts import BUILT_IN
from pcinterp.data.shapes import CLASSES
from pcinterp.errors import blaming

_USUAL: dict[str, tuple[str | None, dict[str, Any]]] = {
    "modelnet10": ("ModelNet", {"root": "data", "variant": 10}),
    "modelnet40": ("ModelNet", {"root": "data", "variant": 40}),
    "shapenet_part": ("ShapeNetPart", {"root": "data/shapenet_part"}),
}


@dataclass(frozen=True)
class RunData:
    kind: str | None = None  # the name of the DataModule's class
    arguments: dict[str, Any] = field(default_factory=dict)
    classes: list[str] | None = None
    up: str | None = None


def read_run(source: str | PathLike[str] | IO[bytes], kinds: Collection[str], root_given: bool) -> RunData:
    """``kinds`` are the names of the classes that the caller could build."""
    with blaming(source, "damaged, or holds more than weights and plain values"):
        checkpoint = torch.load(source, map_location="meta", weights_only=True)
        facts = checkpoint.get("pcinterp", {})
        classes, preprocessing = facts.get("classes"), dict(facts.get("preprocessing", {}))
    up = preprocessing.pop("up", None)
    if arguments := dict(checkpoint.get(LightningDataModule.CHECKPOINT_HYPER_PARAMS_KEY, {})):
        kind = next((name for name in kinds if name in checkpoint), None)  # Lightning files its state under that name
        return RunData(kind, arguments | _root_from_here(arguments, checkpoint.get(kind, {})), classes, up)

    # The first release stored how the clouds were prepared and held out, but not where they were.
    kind, arguments = _from_config(source)
    if "root" not in arguments and not root_given:
        built_in = (kind, {"root": BUILT_IN} if classes == list(CLASSES) else {})
        kind, usual = _USUAL.get(identify(classes) or "", built_in)
        arguments = usual | arguments
    return RunData(kind, arguments | preprocessing | facts.get("validation", {}), classes, up)


def _root_from_here(arguments: dict[str, Any], state: dict[str, Any]) -> dict[str, str]:
    """A relative root means something else in another working directory."""
    absolute = state.get("root")
    moved = absolute and "root" in arguments and Path(absolute) != Path(arguments["root"]).absolute()
    return {"root": str(absolute)} if moved and Path(str(absolute)).exists() else {}


def _from_config(source: object) -> tuple[str | None, dict[str, Any]]:
    if not isinstance(source, str | PathLike):
        return None, {}
    folder = Path(source).absolute().parent
    if folder.name != "checkpoints" or not (path := folder.parent / "config.yaml").is_file():
        return None, {}
    with blaming(path, "not a run's config"):
        data = dict(yaml.safe_load(path.read_bytes())["data"])
        return str(data.get("class_path")).rpartition(".")[2], dict(data.get("init_args", {}))
