"""PointNet++ with single- or multi-scale grouping (Qi et al., NeurIPS 2017)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.networks.layers import POOLINGS, Backbone, head, pooled, sample_centres, stack, staged
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import FarthestSample, Groups, Input, Level, Stage
from pcinterp.ops import Rows, searching


class BallLevel(nn.Module):
    """Samples centres, and gives each the maximum of a small network over balls of several radii."""

    def __init__(
        self,
        inputs: int,
        centres: int,
        radii: Sequence[float],
        neighbours: Sequence[int],
        widths: Sequence[Sequence[int]],
        slope: float,
    ) -> None:
        super().__init__()
        self.centres = centres
        self.balls = list(zip(radii, neighbours, strict=True))
        self.scales: Any = nn.ModuleList(stack([3 + inputs, *scale], slope) for scale in widths)

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        rows, picks, centres = sample_centres(points, self.centres)
        outputs = []
        for (radius, k), layers in zip(self.balls, self.scales, strict=True):
            members = searching.ball(rows, Rows.dense(centres), radius, min(k, rows.slots))
            x = layers[0].grouped(points, features, centres, members.view(*picks.shape, -1))
            outputs.append(pooled(layers[1:], x))
        return centres, torch.cat(outputs, -1)

    def stages(self, members: Level, positions: Stage, features: list[Stage]) -> tuple[Level, list[Stage]]:
        centres, outputs = FarthestSample(parent=members, space=positions, count=self.centres), []
        for (radius, k), layers in zip(self.balls, self.scales, strict=True):
            groups = Groups(centres, members, positions, k, radius, by_distance=False)
            offsets = folding.add(folding.carry(positions, groups), folding.carry(positions, groups, True), -1)
            pairs = folding.join([offsets, *(folding.carry(part, groups) for part in features)])
            outputs.append(staged(layers, pairs, "max"))
        return centres, outputs

    def extra_repr(self) -> str:
        return f"centres={self.centres}, balls={self.balls}"


class PointNet2(Backbone):
    """Levels of balls around sampled centres, then layers on the last centres, one pooling, and a head.

    Args:
        radii, neighbours, widths: for each level, an entry for each of its scales.
        pooling: ``max``, ``mean`` or ``both``, over the last centres. Balls are always pooled by their maximum.
        slope: of the leaky ReLUs; 0 is ReLU.

    Example:
        >>> single_scale = PointNet2(4, centres=[16], radii=[[0.4]], neighbours=[[8]], widths=[[[16, 32]]])
        >>> single_scale.eval()(torch.randn(2, 64, 3)).shape
        torch.Size([2, 4])
    """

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
        channels: int = 3,
        pooling: str = "max",
        slope: float = 0.0,
    ) -> None:
        super().__init__()
        self.channels, self.pooling = channels, pooling
        inputs = [channels - 3, *(sum(scale[-1] for scale in level) for level in widths)]
        settings = zip(inputs[:-1], centres, radii, neighbours, widths, strict=True)
        self.levels: Any = nn.ModuleList(BallLevel(*level, slope) for level in settings)
        self.layers = stack([3 + inputs[-1], *global_widths], slope)
        self.head = head([len(POOLINGS[pooling]) * global_widths[-1], *head_widths], num_classes, dropout, slope)

    def forward(self, points: Tensor) -> Tensor:
        points, features = points[..., :3], points[..., 3:] if self.channels > 3 else None
        for level in self.levels:
            points, features = level(points, features)
        assert features is not None
        return self.head(pooled(self.layers, torch.cat([points, features], -1), self.pooling))

    def stages(self, points: Input) -> Stage:
        sample, positions, features = points.domain, folding.coordinates(points), folding.other_channels(points)
        for level in self.levels:
            sample, features = level.stages(sample, positions, features)
        x = folding.join([folding.carry(positions, sample), *features])
        return staged(self.head, staged(self.layers, x, self.pooling))

    def extra_repr(self) -> str:
        return f"pooling={self.pooling}"
