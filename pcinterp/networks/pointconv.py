"""PointConv (Wu et al., CVPR 2019)."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import InputError
from pcinterp.networks.fast import FastPath, Packed
from pcinterp.networks.layers import Backbone, Layer, folded, head, sample_centres, stack, take
from pcinterp.networks.sorted_lists import nearest_in_space, sort_neighbours
from pcinterp.ops import Affine, Ops, Rows, backend
from pcinterp.ops.affine import affine
from pcinterp.ops.plain import dense_density
from pcinterp.ops.rows import subsample

WEIGHTINGS = 16


def _relative_sparsity(density: Tensor) -> Tensor:
    """Inverse density over its maximum in each group (..., K), as (..., K, 1)."""
    return (density.amin(-1, keepdim=True) / density)[..., None]


class ConvLevel(nn.Module):
    """Sums each group's features under learnt weightings. With no ``centres``, the cloud is the one group."""

    def __init__(self, inputs: int, widths: Sequence[int], bandwidth: float, centres: int = 0, k: int = 0) -> None:
        super().__init__()
        if len(widths) != 3:
            raise InputError(f"a level has three layers, got the widths {list(widths)}")
        self.bandwidth, self.centres, self.k = bandwidth, centres, k
        self.layers: Any = stack([3 + inputs, *widths])
        self.density_net = stack([1, 16, 8, 1])
        self.weight_net = stack([3, 8, 8, WEIGHTINGS])
        self.output = Layer(WEIGHTINGS * widths[-1], widths[-1])

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        ops = backend(points.device)
        if self.centres:
            rows, picks, centres = sample_centres(points, self.centres)
            members = ops.nearest(rows.points, rows, picks.flatten(), Rows.dense(centres), min(self.k, rows.slots))
            members = members.view(*picks.shape, -1)
        else:
            rows, centres = Rows.dense(points), points.mean(1, keepdim=True)
            members = rows.row_of[:, None]
        if points.requires_grad:
            density = dense_density(points, torch.full_like(points[..., 0], 1 / rows.slots), self.bandwidth).flatten()
        else:
            density = ops.density(rows, self.bandwidth).to(points.dtype)
        x = self.layers[0].grouped(points, features, centres, members)
        mix = self.weight_net(take(points, members) - centres[:, :, None])
        mix = mix * self.density_net(_relative_sparsity(density[members]))
        return centres, self.output((mix.mT @ self.layers[2](self.layers[1](x))).flatten(2))

    def extra_repr(self) -> str:
        return f"bandwidth={self.bandwidth}, centres={self.centres}, k={self.k}"


class PointConv(Backbone):
    def __init__(
        self,
        num_classes: int = 10,
        centres: Sequence[int] = (512, 128),
        neighbours: Sequence[int] = (32, 64),
        bandwidths: Sequence[float] = (0.1, 0.2, 0.4),
        widths: Sequence[Sequence[int]] = ((64, 64, 128), (128, 128, 256), (256, 512, 1024)),
        head_widths: Sequence[int] = (512, 256),
        dropout: float = 0.7,
    ) -> None:
        super().__init__()
        inputs = [0, *(level[-1] for level in widths)]
        settings = zip(inputs[:-1], widths, bandwidths, [*centres, 0], [*neighbours, 0], strict=True)
        self.levels: Any = nn.ModuleList(ConvLevel(*level) for level in settings)
        self.head = head([inputs[-1], *head_widths], num_classes, dropout)

    def forward(self, points: Tensor) -> Tensor:
        features = None
        for level in self.levels:
            points, features = level(points, features)
        assert features is not None
        return self.head(features[:, 0])

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None:
        return _CollapsedPointConv(self, ops, dtype)


def _fold(modules: Iterable[nn.Module], dtype: torch.dtype) -> list[Affine]:
    return [affine(*layer, dtype) for layer in folded(modules)]


def _run(ops: Ops, x: Tensor, layers: Iterable[Affine]) -> Tensor:
    for layer in layers:
        x = ops.linear(x, layer)
    return x


class _FoldedGroup:
    """A group's three layers, with the first split into a term of the neighbour and a term of the centre."""

    def __init__(self, layers: nn.Sequential, dtype: torch.dtype) -> None:
        first = _fold(layers, torch.float32)[0]
        self.position = Affine(first.weight[:3], torch.zeros_like(first.bias))
        self.features = Affine(first.weight[3:].to(dtype), first.bias)
        self.rest = _fold(layers, dtype)[1:]

    def terms(self, ops: Ops, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each point's term as a neighbour and as a centre."""
        position = ops.linear(points, self.position)
        return position + (self.features.bias if features is None else ops.linear(features, self.features)), position


class _FoldedLevel:
    def __init__(self, level: ConvLevel, ops: Ops, dtype: torch.dtype) -> None:
        self.ops, self.bandwidth, self.centres, self.k = ops, level.bandwidth, level.centres, level.k
        self.group, self.output = _FoldedGroup(level.layers, dtype), _fold([level.output], dtype)
        self.density_net, self.weight_net = (
            _fold(level.density_net, torch.float32),
            _fold(level.weight_net, torch.float32),
        )

    def mix(self, rows: Rows, centres: Tensor, members: Tensor) -> Tensor:
        """(Q, K, weightings) for the groups ``members`` (Q, K)."""
        flat = members.flatten()
        sparsity = _relative_sparsity(self.ops.density(rows, self.bandwidth).index_select(0, flat).view(members.shape))
        offsets = rows.points.index_select(0, flat).view(*members.shape, 3).sub_(centres[:, None])
        mix = _run(self.ops, offsets.flatten(0, 1), self.weight_net)
        return mix.mul_(_run(self.ops, sparsity.flatten(0, 1), self.density_net)).view(*members.shape, -1)

    def local(self, rows: Rows, features: Tensor | None, picked: Tensor, members: Tensor) -> Tensor:
        source, centre = self.group.terms(self.ops, rows.points, features)
        mix = self.mix(rows, rows.points[picked], members)
        sums = self.ops.group_mix(source, centre.index_select(0, picked), members, mix, *self.group.rest)
        return _run(self.ops, sums, self.output)

    def whole(self, rows: Rows, features: Tensor | None) -> Tensor:
        """With one centre a cloud, pairs are rows, so the layers need no grouping."""
        centres = rows.points[rows.row_of].mean(1)
        source, _ = self.group.terms(self.ops, rows.points - centres[rows.owner], features)
        x = _run(self.ops, source.relu_(), self.group.rest)
        x = x.index_select(0, rows.row_of.flatten()).view(*rows.row_of.shape, -1)
        return _run(self.ops, (self.mix(rows, centres, rows.row_of).mT.to(x.dtype) @ x).flatten(1), self.output)


class _CollapsedPointConv(FastPath):
    bytes_per_row = 30_000

    def __init__(self, network: PointConv, ops: Ops, dtype: torch.dtype) -> None:
        self.ops = ops
        *self.levels, self.last = (_FoldedLevel(level, ops, dtype) for level in network.levels)
        self.head = _fold(network.head, torch.float32)

    def prepare(self, poses: Tensor, regions: Tensor) -> Tensor | None:
        if poses.shape[2] != 3:
            raise InputError(f"this network takes 3 channels a point, got {poses.shape[2]}")
        return sort_neighbours(poses)

    def logits(self, prepared: Tensor | None, batch: Packed) -> Tensor:
        ops, rows, features = self.ops, batch.rows, None
        for level in self.levels:
            centres, picked = subsample(rows, ops.farthest(rows, level.centres))
            k = min(level.k, rows.slots)
            if rows is batch.rows:
                members = nearest_in_space(ops, prepared, batch, picked, centres, k)
            else:
                members = ops.nearest(rows.points, rows, picked, centres, k)
            rows, features = centres, level.local(rows, features, picked, members)
        return _run(ops, self.last.whole(rows, features), self.head)
