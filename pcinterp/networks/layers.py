"""Building blocks of the backbones. Features are channels-last throughout."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.errors import InputError
from pcinterp.networks.fast import FastPath
from pcinterp.ops import Affine, Ops, Rows, backend


def pointwise(x: Tensor, weight: Tensor) -> Tensor:
    """``x @ weight.T``. Over points it runs as a 1×1 convolution, whose kernels are up to twice as fast."""
    if x.shape[-1] == 3:  # differences of these products stand for differences of coordinates, so they keep every bit
        with torch.autocast(x.device.type, enabled=False):
            return F.linear(x.to(weight.dtype), weight)
    if x.dim() == 2 or not (x.is_cpu or torch.is_grad_enabled()):  # cuDNN's default TF32 is for training only
        return F.linear(x, weight)
    image = x.reshape(len(x), -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    return F.conv2d(image, weight[..., None, None]).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def take(x: Tensor, rows: Tensor) -> Tensor:
    """The entries of a batch (B, N, C) at ``rows``, which number its points from 0 to B·N - 1."""
    return x.flatten(0, 1).index_select(0, rows.flatten().long()).view(*rows.shape, -1)


def sample_centres(points: Tensor, count: int) -> tuple[Rows, Tensor, Tensor]:
    """The batch as rows, its (B, count) farthest-point picks among them, and the picked points."""
    rows = Rows.dense(points)
    picks = backend(points.device).farthest(rows, count)
    return rows, picks, take(points, picks)


class Layer(nn.Module):
    """A pointwise linear map, BatchNorm and a leaky ReLU of the given slope (1 is no activation)."""

    def __init__(self, inputs: int, outputs: int, slope: float = 0.0) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(self.normalise(pointwise(x, self.linear.weight)))

    def pooled(self, x: Tensor) -> Tensor:
        """The maximum of the layer over the last axis but one."""
        return self.activate(self.normalise(pointwise(x, self.linear.weight)).max(-2).values)

    def grouped(self, points: Tensor, features: Tensor | None, centres: Tensor, neighbours: Tensor) -> Tensor:
        """The layer on [position - centre, features] of each neighbour, with one product a point, not a pair."""
        weight = self.linear.weight
        source = pointwise(points, weight[:, :3])
        if features is not None:
            source = source + pointwise(features, weight[:, 3:])
        return self.activate(self.normalise(take(source, neighbours) - pointwise(centres, weight[:, :3])[:, :, None]))

    def normalise(self, y: Tensor) -> Tensor:
        return self.norm(y.flatten(0, -2)).view(y.shape)

    def activate(self, y: Tensor) -> Tensor:
        return y if self.slope == 1 else F.leaky_relu(y, self.slope)

    def folded(self) -> tuple[Tensor, Tensor]:
        """Weight (outputs, inputs) and bias of the linear map and eval-mode BatchNorm together."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight.float() * torch.rsqrt(norm.running_var.float() + norm.eps)
        return self.linear.weight.float() * scale[:, None], norm.bias.float() - norm.running_mean.float() * scale

    def extra_repr(self) -> str:
        return f"slope={self.slope}"


def stack(widths: Sequence[int], slope: float = 0.0) -> nn.Sequential:
    return nn.Sequential(*(Layer(inputs, outputs, slope) for inputs, outputs in pairwise(widths)))


def pooled(layers: nn.Sequential, x: Tensor, skip: int = 0) -> Tensor:
    """The maximum, over the last axis but one, of the layers from number ``skip`` on."""
    *hidden, last = list(layers)[skip:]
    for layer in hidden:
        x = layer(x)
    assert isinstance(last, Layer)
    return last.pooled(x)


def head(widths: Sequence[int], outputs: int, dropout: float = 0.0, slope: float = 0.0) -> nn.Sequential:
    hidden = [module for layer in stack(widths, slope) for module in (layer, nn.Dropout(dropout))]
    return nn.Sequential(*hidden, nn.Linear(widths[-1], outputs))


def group_layers(inputs: int, widths: Sequence[int]) -> nn.Sequential:
    if len(widths) != 3:
        raise InputError(f"a group has three layers, got the widths {list(widths)}")
    return stack([3 + inputs, *widths])


def affine(weight: Tensor, bias: Tensor, slope: float, dtype: torch.dtype) -> Affine:
    """Products with coordinates, and other narrow ones, stay in float32."""
    dtype = dtype if weight.shape[1] >= 16 else torch.float32
    return Affine(weight.T.to(dtype, copy=True, memory_format=torch.contiguous_format), bias.float().clone(), slope)


def fold(modules: Iterable[nn.Module], dtype: torch.dtype) -> list[Affine]:
    """The eval-mode form of a sequence of layers; dropout falls away."""
    layers = []
    for module in modules:
        if isinstance(module, Layer):
            layers.append(affine(*module.folded(), module.slope, dtype))
        elif isinstance(module, nn.Linear):
            layers.append(affine(module.weight, module.bias, 1.0, dtype))
    return layers


def run(ops: Ops, x: Tensor, layers: Iterable[Affine]) -> Tensor:
    for layer in layers:
        x = ops.linear(x, layer)
    return x


class FoldedGroup:
    """A group's three layers, with the first split into a term of the neighbour and a term of the centre."""

    def __init__(self, layers: nn.Sequential, dtype: torch.dtype) -> None:
        first = fold(layers, torch.float32)[0]
        self.position = Affine(first.weight[:3], torch.zeros_like(first.bias))
        self.features = Affine(first.weight[3:].to(dtype), first.bias)
        self.rest = fold(layers, dtype)[1:]

    def terms(self, ops: Ops, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each point's term as a neighbour and as a centre."""
        position = ops.linear(points, self.position)
        return position + (self.features.bias if features is None else ops.linear(features, self.features)), position


class Backbone(nn.Module):
    """A classifier from (B, N, 3) to logits, which has a collapsed evaluation."""

    def seal(self) -> None:
        """Record what the network is made of; a fast path stands for these parts only."""
        self._parts = self._part_types()

    def _part_types(self) -> list[tuple[str, type]]:
        parts = [(name, type(module)) for name, module in self.named_modules() if name]
        return [(name, nn.BatchNorm1d if kind is nn.SyncBatchNorm else kind) for name, kind in parts]

    def intact(self) -> bool:
        now = dict(self._part_types())
        tops = {name.partition(".")[0] for name, _ in self._parts}  # a subclass may add parts beside them
        return self._parts == [(name, kind) for name, kind in now.items() if name.partition(".")[0] in tops]

    def logits_and_penalty(self, points: Tensor) -> tuple[Tensor, Tensor | float]:
        """The logits, and the architecture's own term of the training loss."""
        return self(points), 0.0

    @abstractmethod
    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None: ...
