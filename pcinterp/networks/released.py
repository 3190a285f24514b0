"""Imports state dicts in the layout of the models released with Shen et al. (2021)."""

from collections.abc import Callable, Iterator
from itertools import count, takewhile
from typing import Any

from torch import Tensor

from pcinterp.networks.pointconv import WEIGHTINGS

State = dict[str, Tensor]


class _Importer:
    """Moves layers from their released names to ours, and keeps track of what is left."""

    def __init__(self, state: State) -> None:
        self.left, self.state = dict(state), State()

    def layer(self, ours: str, linear: str, norm: str, arrange: Callable[[Tensor], Tensor] = Tensor.float) -> int:
        weight = arrange(self.left.pop(f"{linear}.weight").flatten(1))
        self.state[f"{ours}.linear.weight"] = weight
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.state[f"{ours}.norm.{name}"] = self.left.pop(f"{norm}.{name}").float()
        self.left.pop(f"{norm}.num_batches_tracked", None)
        # A bias in front of BatchNorm only shifts the mean.
        self.state[f"{ours}.norm.running_mean"] = self.state[f"{ours}.norm.running_mean"] - self.left.pop(
            f"{linear}.bias", 0
        )
        return len(weight)

    def stack(self, ours: str, linear: str, norm: str, **first: Any) -> list[int]:
        numbers = self.numbers(linear + ".{}.weight", 0)
        return [self.layer(f"{ours}.{i}", f"{linear}.{i}", f"{norm}.{i}", **({} if i else first)) for i in numbers]

    def head(self, ours: str, linear: str, norms: list[str]) -> dict[str, Any]:
        widths = [self.layer(f"{ours}.{2 * i}", f"{linear}{i + 1}", norm) for i, norm in enumerate(norms)]
        for name in ("weight", "bias"):
            self.state[f"{ours}.4.{name}"] = self.left.pop(f"{linear}3.{name}")
        return {"head_widths": widths, "num_classes": len(self.state[f"{ours}.4.bias"])}

    def numbers(self, pattern: str, start: int) -> Iterator[int]:
        return takewhile(lambda i: pattern.format(i) in self.left, count(start))


def _pointnet(source: _Importer) -> dict[str, Any]:
    for ours, theirs in (("point_net", "feat.stn"), ("feature_net", "feat.fstn")):
        for i in range(3):
            source.layer(f"{ours}.layers.{i}", f"{theirs}.conv{i + 1}", f"{theirs}.bn{i + 1}")
        source.head(f"{ours}.head", f"{theirs}.fc", [f"{theirs}.bn4", f"{theirs}.bn5"])
    names = enumerate(("stem.0", "layers.0", "layers.1"), 1)
    widths = [source.layer(ours, f"feat.conv{i}", f"feat.bn{i}") for i, ours in names]
    return {"widths": widths, **source.head("head", "fc", ["bn1", "bn2"])}


def _pointnet2(source: _Importer) -> dict[str, Any]:
    widths = [
        [
            source.stack(
                f"levels.{level - 1}.scales.{scale}",
                f"sa{level}.conv_blocks.{scale}",
                f"sa{level}.bn_blocks.{scale}",
                arrange=lambda weight: weight.roll(3, 1),  # their inputs have the position last
            )
            for scale in source.numbers(f"sa{level}.conv_blocks.{{}}.0.weight", 0)
        ]
        for level in (1, 2)
    ]
    global_widths = source.stack("layers", "sa3.mlp_convs", "sa3.mlp_bns")
    return {"widths": widths, "global_widths": global_widths, **source.head("head", "fc", ["bn1", "bn2"])}


def _pointconv(source: _Importer) -> dict[str, Any]:
    widths = []
    for level in range(3):
        ours, theirs = f"levels.{level}", f"sa{level + 1}"
        widths.append(source.stack(f"{ours}.layers", f"{theirs}.mlp_convs", f"{theirs}.mlp_bns"))
        for net in ("density", "weight"):
            source.stack(f"{ours}.{net}_net", f"{theirs}.{net}net.mlp_convs", f"{theirs}.{net}net.mlp_bns")
        source.layer(
            f"{ours}.output",
            f"{theirs}.linear",
            f"{theirs}.bn_linear",
            lambda weight: weight.unflatten(1, (-1, WEIGHTINGS)).mT.flatten(1),  # their weightings vary fastest
        )
    return {"widths": widths, **source.head("head", "fc", ["bn1", "bn2"])}


def _edgeconv(source: _Importer) -> dict[str, Any]:
    repeats = tuple(f"conv{i}.1." for i in range(1, 6))
    source.left = {key: value for key, value in source.left.items() if not key.startswith(repeats)}
    widths = [source.layer(f"edges.{i - 1}", f"conv{i}.0", f"bn{i}") for i in range(1, 5)]
    embedding = source.layer("embed", "conv5.0", "bn5")
    return {"widths": widths, "embedding": embedding, **source.head("head", "linear", ["bn6", "bn7"])}


# For each architecture, a key that only its layout has, and its importer.
_LAYOUTS = {
    "pointnet": ("feat.stn.conv1.weight", _pointnet),
    "pointnet2": ("sa1.conv_blocks.0.0.weight", _pointnet2),
    "pointconv": ("sa1.weightnet.mlp_convs.0.weight", _pointconv),
    "dgcnn": ("conv5.0.weight", _edgeconv),
    "gcnn": ("conv5.0.weight", _edgeconv),
}


def matching_architectures(state: State) -> list[str]:
    return [arch for arch, (key, _) in _LAYOUTS.items() if key in state]


def import_state(arch: str, state: State) -> tuple[State, dict[str, Any]]:
    """The state dict under our names, and the sizes that its shapes give. Unknown keys are kept, to fail loading."""
    source = _Importer(state)
    sizes = _LAYOUTS[arch][1](source)
    return source.state | source.left, sizes
