"""DGCNN (Wang et al., TOG 2019), and GCNN, which keeps the graph of the coordinates in every layer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.networks.layers import POOLINGS, Backbone, Layer, head, pointwise, pooled, staged, take
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import Groups, Input, Stage
from pcinterp.ops import Rows, searching

_BAG_MAXIMUM = 2  # torch's number for the mode "max"


def _split(weight: Tensor) -> Tensor:
    """W·[x_j - x_i, x_i] = A·x_j + B·x_i; this is A on top of B."""
    difference, own = weight.chunk(2, 1)
    return torch.cat([difference, own - difference])


def _largest(x: Tensor, neighbours: Tensor) -> Tensor:
    """(R, C) each channel's maximum over the rows ``neighbours`` (R, k) of ``x``, with no tensor of edges."""
    if not x.requires_grad:
        return F.embedding_bag(neighbours, x, mode="max")
    # On CUDA, the gradient of that exists neither in bfloat16 nor in deterministic mode. That of gather does.
    starts = torch.arange(0, neighbours.numel(), neighbours.shape[1], dtype=neighbours.dtype, device=x.device)
    *_, winners = torch.embedding_bag(x.detach(), neighbours.flatten(), starts, mode=_BAG_MAXIMUM)
    return x.gather(0, winners.long())


class EdgeConv(Layer):
    def __init__(self, inputs: int, outputs: int, slope: float) -> None:
        super().__init__(2 * inputs, outputs, slope)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:  # type: ignore[override]
        if self.norm.training:  # batch statistics are over the edges
            a, b = pointwise(x, _split(self.linear.weight)).chunk(2, -1)
            return self.activate(self.normalise(take(a, neighbours) + b[:, :, None]).max(2).values)
        weight, bias = self.folded()
        a, b = pointwise(x, _split(weight).to(x.dtype)).chunk(2, -1)
        peaks = _largest(a.flatten(0, 1).contiguous(), neighbours.flatten(0, 1))
        return self.activate(peaks.view(b.shape) + b + bias.to(b.dtype))


class DGCNN(Backbone):
    """Edge convolutions over the k nearest neighbours, which are found afresh from each layer's input.

    Args:
        pooling: ``max``, ``mean`` or ``both``, over the points.
        slope: of the leaky ReLUs.

    Example:
        >>> DGCNN(num_classes=4, widths=(16, 32), channels=6).eval()(torch.randn(2, 64, 6)).shape
        torch.Size([2, 4])
    """

    dynamic = True

    def __init__(
        self,
        num_classes: int = 10,
        k: int = 20,
        widths: Sequence[int] = (64, 64, 128, 256),
        embedding: int = 1024,
        head_widths: Sequence[int] = (512, 256),
        dropout: float = 0.5,
        channels: int = 3,
        pooling: str = "both",
        slope: float = 0.2,
    ) -> None:
        super().__init__()
        self.k, self.channels, self.pooling = k, channels, pooling
        self.edges: Any = nn.ModuleList(EdgeConv(*sizes, slope) for sizes in pairwise([channels, *widths]))
        self.embed = Layer(sum(widths), embedding, slope)
        self.head = head([len(POOLINGS[pooling]) * embedding, *head_widths], num_classes, dropout, slope)

    def forward(self, points: Tensor) -> Tensor:
        rows, x = Rows.dense(points[..., :3]), points
        outputs: list[Tensor] = []
        for layer in self.edges:
            if self.dynamic or not outputs:
                space = x.detach().float().flatten(0, 1) if self.dynamic else rows.points
                with torch.autocast(x.device.type, enabled=False):
                    neighbours = searching.nearest(space, rows, rows.index, rows, min(self.k, rows.slots))
            x = layer(x, neighbours.view(*points.shape[:2], -1))
            outputs.append(x)
        return self.head(pooled([self.embed], torch.cat(outputs, -1), self.pooling))

    def stages(self, points: Input) -> Stage:
        x: Stage = points
        level, positions, outputs = points.domain, folding.coordinates(points), []
        for layer in self.edges:
            groups = Groups(level, level, x if self.dynamic else positions, self.k)
            neighbour, centre = folding.carry(x, groups), folding.carry(x, groups, from_centre=True)
            weight, bias = layer.folded()
            both_ends = _split(weight).T.chunk(2, 1)
            edges = folding.project(folding.join([neighbour, centre]), torch.cat(both_ends), bias, layer.slope)
            outputs.append(x := folding.pool(edges, "max"))
        return staged(self.head, staged([self.embed], folding.join(outputs), self.pooling))

    def extra_repr(self) -> str:
        return f"k={self.k}, dynamic={self.dynamic}, pooling={self.pooling}"


class GCNN(DGCNN):
    """A :class:`DGCNN` that keeps the graph of the coordinates in every layer."""

    dynamic = False
