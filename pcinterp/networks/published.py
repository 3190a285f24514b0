"""Imports the state dicts of published models onto the backbones.

The names of the layers tell the family, and with it what no weight shows, such as the order of joined channels. Depths,
widths, scales, channels, biases and BatchNorm are all read from the file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any

import torch
from torch import Tensor

from pcinterp.errors import InputError
from pcinterp.networks.pointconv import WEIGHTINGS
from pcinterp.networks.weight_sets import State, prefixes_of

_NO_NORM = {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1 - 1e-5}  # with its epsilon, the identity
# The usual radii and neighbours of the two levels, by their number of scales.
_BALLS = {
    1: (((0.2,), (0.4,)), ((32,), (64,))),
    3: (((0.1, 0.2, 0.4), (0.2, 0.4, 0.8)), ((16, 32, 128), (32, 64, 128))),
}


@dataclass
class Imported:
    """Moves layers from their published names to ours, and keeps track of what is left."""

    left: State
    state: State = field(default_factory=dict)
    sizes: dict[str, Any] = field(default_factory=dict)  # the options that the weights tell
    usual: dict[str, Any] = field(default_factory=dict)  # and the others; None where there is no usual value

    def take(self, name: str) -> Tensor:
        if name not in self.left:
            raise InputError(f"the weights do not fit the architecture ({name} is missing)")
        return self.left.pop(name).float()

    def matrix(self, linear: str) -> Tensor:
        weight = self.take(f"{linear}.weight")
        if weight.dim() < 2 or weight.shape[2:].numel() != 1:
            raise InputError(f"the weights do not fit the architecture ({linear} is not a pointwise layer)")
        return weight.flatten(1)

    def vector(self, name: str, size: int, default: float | None = None) -> Tensor:
        values = torch.full((size,), default) if default is not None and name not in self.left else self.take(name)
        if values.shape != (size,):
            raise InputError(f"the weights do not fit the architecture ({name} does not have {size} entries)")
        return values

    def layer(self, ours: str, linear: str, norm: str, arrange: Callable[[Tensor], Tensor] = Tensor.float) -> int:
        self.state[f"{ours}.linear.weight"] = weight = arrange(self.matrix(linear))
        has_norm = f"{norm}.weight" in self.left or f"{norm}.running_var" in self.left
        for name, neutral in _NO_NORM.items():
            needed = has_norm and name.startswith("running")
            self.state[f"{ours}.norm.{name}"] = self.vector(f"{norm}.{name}", len(weight), None if needed else neutral)
        self.left.pop(f"{norm}.num_batches_tracked", None)
        # A bias in front of BatchNorm only shifts the mean.
        mean = f"{ours}.norm.running_mean"
        self.state[mean] = self.state[mean] - self.vector(f"{linear}.bias", len(weight), 0.0)
        return len(weight)

    def stack(self, ours: str, linear: str, norm: str, start: int = 0, **first: Any) -> list[int]:
        """The layers that are numbered from ``start`` on after the names ``linear`` and ``norm``."""
        numbers = enumerate(self.numbers(linear + "{}.weight", start))
        return [self.layer(f"{ours}.{i}", f"{linear}{n}", f"{norm}{n}", **({} if i else first)) for i, n in numbers]

    def head(self, ours: str, linear: str, norm: str, norms_before: int = 0) -> tuple[list[int], int]:
        """The hidden widths and the outputs. BatchNorms are often numbered on from those of the layers before."""
        *hidden, last = self.numbers(linear + "{}.weight", 1) or [1]
        widths = [self.layer(f"{ours}.{2 * n - 2}", f"{linear}{n}", f"{norm}{norms_before + n}") for n in hidden]
        self.state[f"{ours}.{2 * last - 2}.weight"] = weight = self.matrix(f"{linear}{last}")
        self.state[f"{ours}.{2 * last - 2}.bias"] = self.vector(f"{linear}{last}.bias", len(weight), 0.0)
        return widths, len(weight)

    def classifier(self, linear: str, norms_before: int = 0) -> None:
        self.sizes["head_widths"], self.sizes["num_classes"] = self.head("head", linear, "bn", norms_before)

    def pooling(self, width: int) -> None:
        """A head that takes twice the ``width`` of the last layer takes its maximum and its mean."""
        first = self.state.get("head.0.linear.weight", self.state.get("head.0.weight"))
        self.usual["pooling"] = "both" if first is not None and first.shape[1] == 2 * width else "max"

    def inputs(self, ours: str) -> int:
        return self.state[f"{ours}.linear.weight"].shape[1]

    def numbers(self, pattern: str, start: int) -> list[int]:
        return list(takewhile(lambda i: pattern.format(i) in self.left, count(start)))


def _pointnet(source: Imported) -> None:
    """The layers are under ``feat`` where there may be T-Nets, and then the last one has no activation."""
    trunk = next(trunk for trunk in ("feat.", "feature_model.", "") if f"{trunk}conv1.weight" in source.left)
    t_nets = [(ours, f"feat.{name}.") for ours, name in (("point_net", "stn"), ("feature_net", "fstn"))]
    t_nets = list(takewhile(lambda names: f"{names[1]}conv1.weight" in source.left, t_nets))
    for ours, theirs in t_nets:
        source.sizes["t_net_widths"] = widths = source.stack(f"{ours}.layers", f"{theirs}conv", f"{theirs}bn", 1)
        source.sizes["t_net_head_widths"], _ = source.head(f"{ours}.head", f"{theirs}fc", f"{theirs}bn", len(widths))
    widths = [source.layer("stem.0", f"{trunk}conv1", f"{trunk}bn1")]
    widths += source.stack("layers", f"{trunk}conv", f"{trunk}bn", 2)
    source.classifier("fc" if trunk == "feat." else "linear", 0 if trunk else len(widths))
    source.sizes |= {"widths": widths, "t_nets": len(t_nets), "channels": source.inputs("stem.0")}
    source.usual |= {"activate_last": trunk != "feat.", "slope": 0.0}
    source.pooling(widths[-1])


def _pointnet2(source: Imported) -> None:
    names, widths = (f"sa{level}." for level in count(1)), []
    *levels, last = takewhile(lambda name: any(key.startswith(name) for key in source.left), names)
    for number, theirs in enumerate(levels):
        ours, scales = f"levels.{number}.scales", source.numbers(theirs + "conv_blocks.{}.0.weight", 0)
        several = [  # in this form the position comes after the features
            source.stack(f"{ours}.{i}", f"{theirs}conv_blocks.{i}.", f"{theirs}bn_blocks.{i}.", arrange=_position_first)
            for i in scales
        ]
        widths.append(several or [source.stack(f"{ours}.0", f"{theirs}mlp_convs.", f"{theirs}mlp_bns.")])
    global_widths = source.stack("layers", f"{last}mlp_convs.", f"{last}mlp_bns.")
    if not (global_widths and widths):
        raise InputError(f"the weights do not fit the architecture ({last}mlp_convs or a level before it is missing)")
    source.classifier("fc")
    source.sizes |= {"widths": widths, "global_widths": global_widths, "channels": source.inputs("levels.0.scales.0.0")}
    balls = _BALLS.get(len(widths[0])) if [len(level) for level in widths] == [len(widths[0])] * 2 else None
    radii, neighbours = balls or (None, None)
    centres = (512, 128) if len(widths) == 2 else None
    source.usual |= {"centres": centres, "radii": radii, "neighbours": neighbours, "slope": 0.0}
    source.pooling(global_widths[-1])


def _position_first(weight: Tensor) -> Tensor:
    return weight.roll(3, 1)


def _weightings_slowest(weight: Tensor) -> Tensor:
    return weight.unflatten(1, (-1, WEIGHTINGS)).mT.flatten(1)


def _pointconv(source: Imported) -> None:
    widths = []
    for level in range(3):
        ours, theirs = f"levels.{level}", f"sa{level + 1}"
        widths.append(source.stack(f"{ours}.layers", f"{theirs}.mlp_convs.", f"{theirs}.mlp_bns."))
        for net in ("density", "weight"):
            source.stack(f"{ours}.{net}_net", f"{theirs}.{net}net.mlp_convs.", f"{theirs}.{net}net.mlp_bns.")
        source.layer(f"{ours}.output", f"{theirs}.linear", f"{theirs}.bn_linear", _weightings_slowest)
    source.classifier("fc")
    source.sizes["widths"] = widths
    source.usual |= {"centres": (512, 128), "neighbours": (32, 64), "bandwidths": (0.1, 0.2, 0.4)}


def _edgeconv(source: Imported) -> None:
    *edges, last = numbers = source.numbers("conv{}.0.weight", 1)
    for number in numbers:  # each BatchNorm has two names, of which safetensors keeps only one
        for key in [key for key in source.left if key.startswith(f"conv{number}.1.")]:
            source.left[f"bn{number}.{key.split('.', 2)[2]}"] = source.left.pop(key)
    widths = [source.layer(f"edges.{n - 1}", f"conv{n}.0", f"bn{n}") for n in edges]
    embedding = source.layer("embed", f"conv{last}.0", f"bn{last}")
    source.classifier("linear", last)
    source.sizes |= {"widths": widths, "embedding": embedding, "channels": source.inputs("edges.0") // 2}
    source.usual |= {"k": 20, "slope": 0.2}
    source.pooling(embedding)


_IMPORTERS = {
    "pointnet": _pointnet,
    "pointnet2": _pointnet2,
    "pointconv": _pointconv,
    "dgcnn": _edgeconv,
    "gcnn": _edgeconv,
}
# What each layout has, with the number of axes of each; the first that fits is taken.
_SIGNS: list[tuple[tuple[str, ...], dict[str, int]]] = [
    (("pointnet",), {"feat.conv1": 3, "fc1": 2}),
    (("pointnet",), {"feature_model.conv1": 3, "linear1": 2}),
    (("pointnet",), {"conv1": 3, "linear1": 2}),
    (("pointconv",), {"sa1.weightnet.mlp_convs.0": 4, "fc1": 2}),
    (("pointnet2",), {"sa1.conv_blocks.0.0": 4, "fc1": 2}),
    (("pointnet2",), {"sa1.mlp_convs.0": 4, "fc1": 2}),
    (("dgcnn", "gcnn"), {"conv1.0": 4, "conv2.0": 0, "linear1": 2}),
]


def matching_architectures(state: State, prefix: str = "") -> tuple[str, ...]:
    def has(layer: str, axes: int) -> bool:
        weight = state.get(f"{prefix}{layer}.weight")
        return weight is not None and axes in (0, weight.dim())

    return next((found for found, layers in _SIGNS if all(has(*layer) for layer in layers.items())), ())


def published_prefixes(state: State) -> Iterator[str]:
    """The prefixes under which ``state`` has a layout that we know."""
    prefixes = dict.fromkeys(prefix for name in state for prefix in prefixes_of(name))
    return (prefix for prefix in prefixes if matching_architectures(state, prefix))


def import_state(arch: str, state: State) -> Imported:
    source = Imported(dict(state))
    _IMPORTERS[arch](source)
    # A layer that we do not know would change the numbers; a count of epochs or of averaged models would not.
    if unknown := [
        name for name, value in source.left.items() if "." in name or (torch.is_tensor(value) and value.dim())
    ]:
        raise InputError(f"has {unknown[0]}, which no {arch} of ours has; for your own model, name it with `model`")
    return source
