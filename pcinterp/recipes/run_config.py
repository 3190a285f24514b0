"""A run's ``config.yaml``, which is only ever read as data here, and what may change when the run is resumed."""

import re
from collections.abc import Collection, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from pcinterp.errors import InputError, blaming

CONFIG = "config.yaml"

_LOWER_IS_BETTER = re.compile(r"^(interval/)?(sensitivity|non_smoothness)|^sampling_error/|loss")
_NEITHER_IS_BETTER = re.compile(r"^(interval/)?(correlation|interaction)")
_PLACES = ("out", "ckpt_path", "weights_only", "trainer.default_root_dir", "checkpoint.dirpath")
_ADJUSTABLE_DATA = ("root", "batch_size", "num_workers", "pin_memory")
_DECIDE_THE_BEST = ("checkpoint.monitor", "checkpoint.mode", "checkpoint.filename", "checkpoint.every_n_epochs")


def read_config(folder: Path) -> dict[str, Any]:
    """Empty if there is none."""
    if not (path := folder / CONFIG).is_file():
        return {}
    with blaming(path, "not a run's config"):
        return dict(yaml.safe_load(path.read_bytes()))


def config_beside(checkpoint: object) -> dict[str, Any]:
    """That of the run in whose folder the checkpoint lies."""
    if (
        not isinstance(checkpoint, str | PathLike)
        or (folder := Path(checkpoint).absolute().parent).name != "checkpoints"
    ):
        return {}
    return read_config(folder.parent)


def better_direction(monitor: str | None, mode: str) -> str:
    """``mode``, or for ``auto`` the direction in which the monitored figure gets better."""
    if mode != "auto":
        return mode
    if _NEITHER_IS_BETTER.search(monitor or ""):
        raise InputError(f"neither a high nor a low {monitor} is better in itself; give --checkpoint.mode min or max")
    return "min" if _LOWER_IS_BETTER.search(monitor or "") else "max"


def unchanged(name: str, old: Any, new: Any) -> bool:
    """A ``val_fraction`` that is left out is a tenth."""
    return old == new or (name, old, new) == ("val_fraction", 0.1, None)


def _by_flag(config: dict[str, Any]) -> dict[str, Any]:
    """Each setting under the name that it has on the command line, such as ``model.lr``."""
    flat: dict[str, Any] = {}
    for section, value in config.items():
        if not isinstance(value, dict):
            flat[section] = value
            continue
        if "class_path" in value:
            flat[section], value = value["class_path"], value.get("init_args", {}) | value.get("dict_kwargs", {})
        flat |= {f"{section}.{name}": own for name, own in value.items()}
    flat["checkpoint.mode"] = better_direction(flat.get("checkpoint.monitor"), flat.get("checkpoint.mode", "auto"))
    return flat


def changes(
    held: dict[str, Any], wanted: dict[str, Any], asked: str, adjustable: Collection[str], in_place: bool
) -> Iterator[str]:
    """What changes on resuming, in words. Whatever would not take effect, or was not asked for, is refused.

    Args:
        asked: the text of the command's arguments and configs.
        adjustable: the model's arguments that may change.
        in_place: whether the run stays in its folder, where it has a best checkpoint already.
    """
    before, after = _by_flag(held), _by_flag(wanted)
    for flag in dict.fromkeys([*before, *after]):
        old, new, (section, _, name) = before.get(flag), after.get(flag), flag.partition(".")
        if unchanged(name, old, new) or flag in _PLACES:
            continue
        had = f"the run has --{flag} {old}"
        shapes_the_result = section in ("model", "data", "analysis", "checkpoint") or flag == "trainer.max_epochs"
        if shapes_the_result and not re.search(rf"\b{re.escape(name or section)}\b", asked):
            raise InputError(f"{had}, which this command leaves out; pass the run's {CONFIG} with --config")
        allowed = {"model": adjustable, "data": _ADJUSTABLE_DATA, "seed_everything": ()}.get(section)
        if allowed is not None and name not in allowed:
            raise InputError(
                f"{had}, which cannot become {new} on resuming; --model.init_from starts a new run from it"
            )
        if in_place and flag in _DECIDE_THE_BEST:
            raise InputError(f"{had}, and its best checkpoint was chosen by that; resume it into another --out")
        yield f"--{flag} changes from {old} to {new}."
