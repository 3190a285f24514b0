"""Building blocks of the backbones. Features are channels-last throughout."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.networks.fast import FastPath
from pcinterp.networks.staged import StagedPath, folding
from pcinterp.networks.staged.stages import Input, Level, Pooling, Stage
from pcinterp.ops import Ops, Rows, searching

POOLINGS: dict[str, tuple[Pooling, ...]] = {"max": ("max",), "mean": ("mean",), "both": ("max", "mean")}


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
    picks = searching.farthest(rows, count)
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


def pooled(layers: Iterable[nn.Module], x: Tensor, pooling: str = "max") -> Tensor:
    """The layers on ``x``, pooled over the last axis but one: ``max``, ``mean``, or ``both``."""
    *hidden, last = list(layers) or [nn.Identity()]
    for layer in hidden:
        x = layer(x)
    if pooling == "max" and isinstance(last, Layer):
        return last.pooled(x)
    x = last(x)
    return torch.cat([x.max(-2).values if kind == "max" else x.mean(-2) for kind in POOLINGS[pooling]], -1)


def head(widths: Sequence[int], outputs: int, dropout: float = 0.0, slope: float = 0.0) -> nn.Sequential:
    hidden = [module for layer in stack(widths, slope) for module in (layer, nn.Dropout(dropout))]
    return nn.Sequential(*hidden, nn.Linear(widths[-1], outputs))


def folded(modules: Iterable[nn.Module]) -> Iterator[tuple[Tensor, Tensor, float]]:
    """Weight (inputs, outputs), bias and slope of each layer in eval mode; dropout falls away."""
    for module in modules:
        if isinstance(module, Layer):
            weight, bias = module.folded()
            yield weight.T, bias, module.slope
        elif isinstance(module, nn.Linear):
            weight = module.weight.float()
            yield weight.T, weight.new_zeros(len(weight)) if module.bias is None else module.bias.float(), 1.0
        elif not isinstance(module, nn.Dropout | nn.Identity):
            raise NotImplementedError(f"it has no kernel for {type(module).__name__}")


def staged(modules: Iterable[nn.Module], x: Stage, pooling: str | None = None) -> Stage:
    """The layers on ``x`` as a stage, and pooled as by :func:`pooled` if ``pooling`` is given."""
    for layer in folded(modules):
        x = folding.project(x, *layer)
    return x if pooling is None else folding.join([folding.pool(x, kind) for kind in POOLINGS[pooling]])


class Backbone(nn.Module):
    """A classifier from (B, N, channels) to logits, which has a collapsed evaluation."""

    channels = 3

    def logits_and_penalty(self, points: Tensor) -> tuple[Tensor, Tensor | float]:
        """The logits, and the architecture's own term of the training loss."""
        return self(points), 0.0

    def stages(self, points: Input) -> Stage:
        """The logits in eval mode."""
        raise NotImplementedError

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None:
        with torch.no_grad():
            return StagedPath(self.stages(Input(Level(), self.channels)), ops, dtype, next(self.parameters()).device)
