"""PointNet++ with multi-scale grouping (Qi et al., NeurIPS 2017)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.networks.fast import FastPath, Packed
from pcinterp.networks.layers import Backbone, FoldedGroup, fold, group_layers, head, pooled, run, sample_centres, stack
from pcinterp.ops import Ops, Rows, backend
from pcinterp.ops.rows import subsample


class BallLevel(nn.Module):
    """Samples centres, and gives each the maximum of a small network over balls of several radii."""

    def __init__(
        self,
        inputs: int,
        centres: int,
        radii: Sequence[float],
        neighbours: Sequence[int],
        widths: Sequence[Sequence[int]],
    ) -> None:
        super().__init__()
        self.centres = centres
        self.balls = list(zip(radii, neighbours, strict=True))
        self.scales: Any = nn.ModuleList(group_layers(inputs, scale) for scale in widths)

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        rows, picks, centres = sample_centres(points, self.centres)
        outputs = []
        for (radius, k), layers in zip(self.balls, self.scales, strict=True):
            members, _ = backend(points.device).ball(rows, Rows.dense(centres), radius, min(k, rows.slots))
            x = layers[0].grouped(points, features, centres, members.view(*picks.shape, -1))
            outputs.append(pooled(layers, x, skip=1))
        return centres, torch.cat(outputs, -1)

    def extra_repr(self) -> str:
        return f"centres={self.centres}, balls={self.balls}"


class PointNet2(Backbone):
    def __init__(
        self,
        num_classes: int = 10,
        centres: Sequence[int] = (512, 128),
        radii: Sequence[Sequence[float]] = ((0.1, 0.2, 0.4), (0.2, 0.4, 0.8)),
        neighbours: Sequence[Sequence[int]] = ((16, 32, 128), (32, 64, 128)),
        widths: Sequence[Sequence[Sequence[int]]] = (
            ((32, 32, 64), (64, 64, 128), (64, 96, 128)),
            ((64, 64, 128), (128, 128, 256), (128, 128, 256)),
        ),
        global_widths: Sequence[int] = (256, 512, 1024),
        head_widths: Sequence[int] = (512, 256),
        dropout: float = 0.4,
    ) -> None:
        super().__init__()
        inputs = [0, *(sum(scale[-1] for scale in level) for level in widths)]
        settings = zip(inputs[:-1], centres, radii, neighbours, widths, strict=True)
        self.levels: Any = nn.ModuleList(BallLevel(*level) for level in settings)
        self.layers = stack([3 + inputs[-1], *global_widths])
        self.head = head([global_widths[-1], *head_widths], num_classes, dropout)
        self.seal()

    def forward(self, points: Tensor) -> Tensor:
        features = None
        for level in self.levels:
            points, features = level(points, features)
        assert features is not None
        return self.head(pooled(self.layers, torch.cat([points, features], -1)))

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None:
        return _CollapsedPointNet2(self, ops, dtype) if self.intact() else None


class _CollapsedPointNet2(FastPath):
    bytes_per_row = 8_000

    def __init__(self, network: PointNet2, ops: Ops, dtype: torch.dtype) -> None:
        self.ops = ops
        self.levels = [
            (level.centres, list(level.balls), [FoldedGroup(layers, dtype) for layers in level.scales])
            for level in network.levels
        ]
        self.layers, self.head = fold(network.layers, dtype), fold(network.head, torch.float32)

    def logits(self, prepared: None, batch: Packed) -> Tensor:
        ops, rows, features = self.ops, batch.rows, None
        for count, balls, groups in self.levels:
            centres, picked = subsample(rows, ops.farthest(rows, count))
            outputs = []
            for (radius, k), group in zip(balls, groups, strict=True):
                source, centre = group.terms(ops, rows.points, features)
                members = ops.ball(rows, centres, radius, min(k, rows.slots))
                outputs.append(ops.group_max(source, centre.index_select(0, picked), *members, *group.rest))
            rows, features = centres, torch.cat(outputs, 1)
        assert features is not None
        x = run(ops, torch.cat([rows.points.to(features.dtype), features], 1), self.layers[:-1])
        return run(ops, ops.linear_pool(x, self.layers[-1], rows), self.head)
