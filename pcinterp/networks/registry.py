"""The backbones by name, and their options."""

import inspect
from typing import Any

from pcinterp.errors import InputError, blaming, require_choice
from pcinterp.networks.edgeconv import DGCNN, GCNN
from pcinterp.networks.layers import Backbone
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


def resolve_options(arch: str, options: dict[str, Any]) -> dict[str, Any]:
    """Every setting of the backbone ``arch``: its defaults, overridden by ``options``."""
    require_choice("arch", arch, BACKBONES)
    defaults = {name: parameter.default for name, parameter in inspect.signature(BACKBONES[arch]).parameters.items()}
    for name, value in options.items():
        require_choice(f"an option of {arch}", name, defaults)
        if name != "dropout" and not _positive(value):
            raise InputError(f"the option {name} must hold positive numbers, got {value!r}")
    return defaults | options


def _positive(value: Any) -> bool:
    return (
        all(map(_positive, value)) if isinstance(value, list | tuple) else isinstance(value, int | float) and value > 0
    )


def build_backbone(arch: str, **options: Any) -> Backbone:
    resolved = resolve_options(arch, options)
    with blaming(arch, "these options do not fit together"):
        return BACKBONES[arch](**resolved)
