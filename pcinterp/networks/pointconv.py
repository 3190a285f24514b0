"""PointConv (Wu et al., CVPR 2019)."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.errors import InputError
from pcinterp.networks.fast import FastPath, Outlook, Packed
from pcinterp.networks.layers import Backbone, Layer, folded, head, sample_centres, stack, take
from pcinterp.networks.sorted_lists import nearest_in_space, sort_if_worthwhile
from pcinterp.ops import Affine, Ops, Rows, searching
from pcinterp.ops.affine import NARROW, affine
from pcinterp.ops.plain import dense_density, relative_sparsity
from pcinterp.ops.rows import subsample

WEIGHTINGS = 16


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
        if self.centres:
            rows, picks, centres = sample_centres(points, self.centres)
            members = searching.nearest(
                rows.points, rows, picks.flatten(), Rows.dense(centres), min(self.k, rows.slots)
            )
            members = members.view(*picks.shape, -1)
        else:
            rows, centres = Rows.dense(points), points.mean(1, keepdim=True)
            members = rows.row_of[:, None]
        if points.requires_grad:
            density = dense_density(points, torch.full_like(points[..., 0], 1 / rows.slots), self.bandwidth).flatten()
        else:
            density = searching.density(rows, self.bandwidth).to(points.dtype)
        x = self.layers[0].grouped(points, features, centres, members)
        mix = self.weight_net(take(points, members) - centres[:, :, None])
        mix = mix * self.density_net(relative_sparsity(density[members]))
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


class _FoldedLevel:
    def __init__(self, level: ConvLevel, ops: Ops, dtype: torch.dtype) -> None:
        self.ops, self.dtype = ops, dtype
        self.bandwidth, self.centres, self.k = level.bandwidth, level.centres, level.k
        self.rest, self.output = _fold(level.layers[1:], dtype), _fold([level.output], dtype)
        self.density_net, self.weight_net = (_fold(net, torch.float32) for net in (level.density_net, level.weight_net))
        ((weight, bias, slope),) = folded(level.layers[:1])
        if self.centres:  # the first layer's part for the features is the same in every group
            self.first = affine(weight[:3], bias, slope, torch.float32)
            self.of_features = affine(weight[3:], torch.zeros_like(bias), 1.0, dtype)
        else:  # rows of whole vectors are read faster
            self.first = affine(F.pad(weight, (0, 0, 0, -len(weight) % NARROW * (len(weight) > 3))), bias, slope, dtype)

    def mix(self, rows: Rows, centres: Tensor, members: Tensor) -> Tensor:
        """(Q, K, weightings) for the groups ``members`` (Q, K)."""
        density = self.ops.density(rows, self.bandwidth)
        return self.ops.pair_weights(
            rows.points, density, centres, members, self.weight_net, self.density_net, self.dtype
        )

    def local(self, rows: Rows, features: Tensor | None, centres: Tensor, members: Tensor) -> Tensor:
        terms = None if features is None else self.ops.linear(features, self.of_features)
        mix = self.mix(rows, centres, members)
        sums = self.ops.group_mix(rows.points, centres, terms, members, mix, self.first, *self.rest)
        return _run(self.ops, sums, self.output)

    def whole(self, rows: Rows, features: Tensor | None) -> Tensor:
        """With one centre a cloud, pairs are rows, so the layers need no grouping."""
        centres = rows.points[rows.row_of].mean(1)
        x = rows.points - centres[rows.owner]
        if features is not None:
            padding = features.new_zeros(len(x), len(self.first.weight) - 3 - features.shape[1])
            x = torch.cat([x.to(features.dtype), features, padding], 1)
        x = _run(self.ops, x, [self.first, *self.rest])
        if len(x) < rows.row_of.numel():
            x = x.index_select(0, rows.row_of.flatten())
        sums = self.mix(rows, centres, rows.row_of).mT.to(x.dtype) @ x.unflatten(0, rows.row_of.shape)
        return _run(self.ops, sums.flatten(1), self.output)


class _CollapsedPointConv(FastPath):
    bytes_per_row = 16_000
    minds_brevity = True

    def __init__(self, network: PointConv, ops: Ops, dtype: torch.dtype) -> None:
        self.ops = ops
        *self.levels, self.last = (_FoldedLevel(level, ops, dtype) for level in network.levels)
        self.head = _fold(network.head, torch.float32)

    def prepare_for(self, poses: Tensor, regions: Tensor, outlook: Outlook) -> Tensor | None:
        if poses.shape[2] != 3:
            raise InputError(f"this network takes 3 channels a point, got {poses.shape[2]}")
        return sort_if_worthwhile(poses, regions, outlook)

    def logits(self, prepared: Tensor | None, batch: Packed) -> Tensor:
        ops, rows, features = self.ops, batch.rows, None
        for level in self.levels:
            centres, picked = subsample(rows, ops.farthest(rows, level.centres))
            k = min(level.k, rows.slots)
            if rows is batch.rows:
                members = nearest_in_space(ops, prepared, batch, picked, centres, k)
            else:
                members = ops.nearest(rows.points, rows, picked, centres, k)
            rows, features = centres, level.local(rows, features, centres.points, members)
        return _run(ops, self.last.whole(rows, features), self.head)
