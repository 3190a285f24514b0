"""Reading a classifier's checkpoint back, to rebuild the module or to carry on its training."""

import io
import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike, fspath
from pickle import UnpicklingError
from typing import IO, Any

import fsspec
import pytorch_lightning
import torch

from pcinterp.errors import InputError, blaming, naming
from pcinterp.networks import BACKBONES, resolve_options
from pcinterp.networks.loading import CHECKPOINT_FORMAT, CHECKPOINT_KEY
from pcinterp.recipes.run_config import config_beside, unchanged

DATA_FACTS = ("classes", "preprocessing", "validation")

_HYPER_PARAMETERS = pytorch_lightning.LightningModule.CHECKPOINT_HYPER_PARAMS_KEY
_ITS_CONFIG = "pass the run's config.yaml with --config"


def plain(values: dict[str, Any]) -> dict[str, Any]:
    """A NumPy number or a path would keep the checkpoint from opening under ``weights_only``."""
    return json.loads(
        json.dumps(values, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    )


def description_in(checkpoint: Any) -> dict[str, Any]:
    stored = checkpoint.get(CHECKPOINT_KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(stored, dict) or not {"format", "arch", "options"} <= stored.keys():
        raise InputError("was not written by a pcinterp Classifier; `init_from` starts from other weights")
    if stored["format"] > CHECKPOINT_FORMAT:
        raise InputError(f"has checkpoint format {stored['format']}, which needs a newer pcinterp")
    return stored


def require_same_classes(stored: Sequence[str] | None, classes: Sequence[str] | None) -> None:
    if stored and classes and list(classes) != list(stored):
        raise InputError(f"it was trained on the classes {', '.join(stored)}, but the data has {', '.join(classes)}")


def require_same_network(stored: dict[str, Any], own: dict[str, Any]) -> None:
    """A model of the user's own may have moved to another module; its weights will show whether it fits."""
    arch = own["arch"]
    if stored["arch"] != arch and (arch in BACKBONES or stored["arch"] in BACKBONES):
        raise InputError(f"holds a {stored['arch']} network, not {arch}; {_ITS_CONFIG}")
    require_same_classes(stored.get("classes"), own["classes"])
    if arch in BACKBONES and plain(resolve_options(arch, stored["options"])) != plain(
        resolve_options(arch, own["options"])
    ):
        raise InputError(f"has the options {stored['options']}; {_ITS_CONFIG}")


def require_same_data(stored: dict[str, Any], facts: dict[str, Any]) -> None:
    """With another split, clouds that it was trained on would be validated on."""
    for part in ("preprocessing", "validation"):
        for name, held in stored.get(part, {}).items():
            if not unchanged(name, held, now := facts.get(part, {}).get(name, held)):
                raise InputError(
                    f"was trained with {name}={held}, which cannot become {now} on resuming; {_ITS_CONFIG}"
                )


def _optimizer_in(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The arguments that its optimizer's state shows."""
    group = checkpoint["optimizer_states"][0]["param_groups"][0]
    name = "sgd" if "momentum" in group else "adamw" if group.get("decoupled_weight_decay") else "adam"
    return {"optimizer": name, "lr": group.get("initial_lr", group["lr"]), "weight_decay": group["weight_decay"]}


def carry_on_with(
    checkpoint: dict[str, Any], optimizer: str, lr: float, weight_decay: float, decay: Callable[[int], float]
) -> None:
    """Puts these settings into the state that Lightning is about to restore, which would otherwise undo them."""
    if not checkpoint.get("optimizer_states"):
        raise InputError("holds only weights, so there is no run to resume; `init_from` starts a new one from it")
    if (held := _optimizer_in(checkpoint)["optimizer"]) != optimizer:
        raise InputError(f"was trained with {held}, which cannot become {optimizer} on resuming; {_ITS_CONFIG}")
    groups = checkpoint["optimizer_states"][0]["param_groups"]
    for group in groups:
        group["weight_decay"] = weight_decay
    for schedule in checkpoint["lr_schedulers"]:
        if "lr_lambdas" in schedule:  # a callback may have put another in its place
            schedule["base_lrs"] = [lr] * len(groups)
            for group in groups:
                group.update(initial_lr=lr, lr=lr * decay(schedule["last_epoch"]))


def complete(
    source: str | PathLike[str] | IO[bytes], map_location: Any, given: dict[str, Any]
) -> tuple[IO[bytes], dict[str, Any]]:
    """A copy of the checkpoint from which Lightning can safely rebuild the module, and the keywords to do so with."""
    with blaming(source, "damaged, or not a checkpoint"):
        opened = fsspec.open(fspath(source)) if isinstance(source, str | PathLike) else nullcontext(source)
        with opened as file:
            try:
                checkpoint = torch.load(file, map_location or _where_it_fits, weights_only=True)
            except UnpicklingError as error:  # torch's own message advises running the file's code
                raise InputError("damaged, or holds more than weights and plain values") from error
    with naming(source):
        stored = description_in(checkpoint)
        if (arch := stored["arch"]) not in BACKBONES and "arch" not in given:
            raise InputError(f"holds a custom model ({arch}), which is only imported if you name it with `arch`")
        arguments = checkpoint.get(_HYPER_PARAMETERS) or _arguments_of_the_first_release(checkpoint, source)
        if not (arguments | given).get("num_classes"):
            raise InputError("does not say how many classes there are; give `num_classes`")

    for key in ("hparams", "module_arguments", "hparams_name", "hparams_type"):  # other ways to name arguments
        checkpoint.pop(key, None)
    checkpoint[_HYPER_PARAMETERS] = {key: value for key, value in arguments.items() if not key.startswith("_")}
    checkpoint.setdefault("pytorch-lightning_version", pytorch_lightning.__version__)
    torch.save(checkpoint, copy := io.BytesIO())
    copy.seek(0)
    return copy, {"arch": arch, "init_from": None} | given | {"weights_only": True}


def _arguments_of_the_first_release(checkpoint: dict[str, Any], source: object) -> dict[str, Any]:
    """It stored the network's, and left the rest to the optimizer's state and the run's config."""
    stored = checkpoint[CHECKPOINT_KEY]
    arguments = dict(config_beside(source).get("model", {}).get("init_args", {}))
    arguments |= _optimizer_in(checkpoint) if checkpoint.get("optimizer_states") else {}
    classes = arguments.get("num_classes") or stored["options"].get("num_classes") or len(stored.get("classes") or ())
    return arguments | {"options": stored["options"], "adapter": stored.get("adapter"), "num_classes": classes}


def _where_it_fits(storage: Any, location: str) -> Any:
    """On the device that it was saved from, if this machine has one."""
    return None if torch.get_device_module(torch.device(location)).is_available() else storage
