"""DGCNN (Wang et al., TOG 2019), and GCNN, which keeps the graph of the coordinates in every layer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.networks.fast import FastPath, Packed
from pcinterp.networks.layers import Backbone, Layer, affine, fold, head, pointwise, run, take
from pcinterp.networks.sorted_lists import nearest_in_space, sort_neighbours
from pcinterp.ops import Ops, Rows, backend

_SLOPE = 0.2


def _split(weight: Tensor) -> Tensor:
    """W·[x_j - x_i, x_i] = A·x_j + B·x_i; this is A on top of B."""
    difference, own = weight.chunk(2, 1)
    return torch.cat([difference, own - difference])


class EdgeConv(Layer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(2 * inputs, outputs, _SLOPE)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:  # type: ignore[override]
        if self.norm.training:  # batch statistics are over the edges
            a, b = pointwise(x, _split(self.linear.weight)).chunk(2, -1)
            return self.activate(self.normalise(take(a, neighbours) + b[:, :, None]).max(2).values)
        weight, bias = self.folded()
        a, b = pointwise(x, _split(weight).to(x.dtype)).chunk(2, -1)
        peaks = F.embedding_bag(neighbours.flatten(0, 1), a.flatten(0, 1).contiguous(), mode="max")
        return self.activate(peaks.view(b.shape) + b + bias.to(b.dtype))


class DGCNN(Backbone):
    dynamic = True

    def __init__(
        self,
        num_classes: int = 10,
        k: int = 20,
        widths: Sequence[int] = (64, 64, 128, 256),
        embedding: int = 1024,
        head_widths: Sequence[int] = (512, 256),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.k = k
        self.edges: Any = nn.ModuleList(EdgeConv(*sizes) for sizes in pairwise([3, *widths]))
        self.embed = Layer(sum(widths), embedding, _SLOPE)
        self.head = head([2 * embedding, *head_widths], num_classes, dropout, _SLOPE)
        self.seal()

    def forward(self, points: Tensor) -> Tensor:
        rows, x = Rows.dense(points), points
        outputs: list[Tensor] = []
        for layer in self.edges:
            if self.dynamic or not outputs:
                features = x.detach().float().flatten(0, 1)
                with torch.autocast(x.device.type, enabled=False):
                    neighbours = backend(x.device).nearest(features, rows, rows.index, rows, min(self.k, rows.slots))
            x = layer(x, neighbours.view(*points.shape[:2], -1))
            outputs.append(x)
        x = self.embed(torch.cat(outputs, -1))
        return self.head(torch.cat([x.max(1).values, x.mean(1)], -1))

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None:
        return _CollapsedEdgeConv(self, ops, dtype) if self.intact() else None

    def extra_repr(self) -> str:
        return f"k={self.k}, dynamic={self.dynamic}"


class GCNN(DGCNN):
    dynamic = False


class _CollapsedEdgeConv(FastPath):
    bytes_per_row = 6_000

    def __init__(self, network: DGCNN, ops: Ops, dtype: torch.dtype) -> None:
        self.ops, self.k, self.dynamic, self.dtype = ops, network.k, network.dynamic, dtype
        self.edges = []
        for layer in network.edges:
            weight, bias = layer.folded()
            own = torch.float32 if self.dynamic and layer is not network.edges[-1] else dtype  # searched, so geometry
            self.edges.append((affine(_split(weight), F.pad(bias, (len(bias), 0)), 1.0, own), layer.slope))
        (self.embed,), self.head = fold([network.embed], dtype), fold(network.head, torch.float32)

    def prepare(self, poses: Tensor, regions: Tensor) -> Tensor | None:
        return sort_neighbours(poses)

    def logits(self, prepared: Tensor | None, batch: Packed) -> Tensor:
        ops, rows = self.ops, batch.rows
        x, k = rows.points, min(self.k, rows.slots)
        neighbours = nearest_in_space(ops, prepared, batch, rows.index, rows, k)
        features = x.new_empty(len(x), len(self.embed.weight), dtype=self.dtype)
        outputs = features.split([layer.width // 2 for layer, _ in self.edges], 1)
        for (layer, slope), out in zip(self.edges, outputs, strict=True):
            if self.dynamic and x is not rows.points:
                neighbours = ops.nearest(x, rows, rows.index, rows, k)
            a, b = ops.linear(x, layer).chunk(2, 1)
            x = a.new_empty(a.shape) if self.dynamic and a.dtype != out.dtype else out
            ops.gather_max(a, b, neighbours, slope, x)
            if x is not out:
                out.copy_(x)
        return run(ops, ops.linear_pool(features, self.embed, rows, with_mean=True), self.head)
