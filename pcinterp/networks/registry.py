"""The backbones by name, and their options."""

import inspect
from typing import Any

from pcinterp.errors import InputError, blaming, require_choice, require_range, whole_number
from pcinterp.networks.edgeconv import DGCNN, GCNN
from pcinterp.networks.layers import POOLINGS, Backbone
from pcinterp.networks.pointconv import PointConv
from pcinterp.networks.pointnet import PointNet
from pcinterp.networks.pointnet2 import PointNet2

BACKBONES: dict[str, type[Backbone]] = {
    "pointnet": PointNet,
    "pointnet2": PointNet2,
    "pointconv": PointConv,
    "dgcnn": DGCNN,
    "gcnn": GCNN,
}
_RANGES = {"dropout": (0, 1), "slope": (0, 1)}
_COUNTS = {"t_nets": (0, 2), "channels": (3, 4096)}


def resolve_options(arch: str, options: dict[str, Any]) -> dict[str, Any]:
    """Every setting of the backbone ``arch``: its defaults, overridden by ``options``."""
    require_choice("arch", arch, BACKBONES)
    defaults = {name: parameter.default for name, parameter in inspect.signature(BACKBONES[arch]).parameters.items()}
    for name, value in options.items():
        require_choice(f"an option of {arch}", name, defaults)
        _check_option(name, value, defaults[name])
    return defaults | options


def _check_option(name: str, value: Any, default: Any) -> None:
    subject = f"the option {name}"
    if name == "pooling":
        require_choice(subject, value, POOLINGS)
    elif name in _RANGES:
        require_range(subject, value, *_RANGES[name])
    elif name in _COUNTS:
        whole_number(subject, value, *_COUNTS[name])
    elif isinstance(default, bool):
        if not isinstance(value, bool):
            raise InputError(f"{subject} must be true or false, got {value!r}")
    elif not (_positive(value) or (value is None and default is None)):
        raise InputError(f"{subject} must hold positive numbers, got {value!r}")


def _positive(value: Any) -> bool:
    return (
        all(map(_positive, value)) if isinstance(value, list | tuple) else isinstance(value, int | float) and value > 0
    )


def build_backbone(arch: str, **options: Any) -> Backbone:
    resolved = resolve_options(arch, options)
    with blaming(arch, "these options do not fit together"):
        return BACKBONES[arch](**resolved)
