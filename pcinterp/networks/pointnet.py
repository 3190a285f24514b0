"""PointNet (Qi et al., CVPR 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pcinterp.networks.layers import POOLINGS, Backbone, Layer, head, pooled, stack, staged
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import Input, Level, Stage, Transformed


class TNet(nn.Module):
    """Predicts a (size, size) matrix for each cloud."""

    def __init__(self, inputs: int, size: int, widths: Sequence[int], head_widths: Sequence[int], slope: float) -> None:
        super().__init__()
        self.size = size
        self.layers = stack([inputs, *widths], slope)
        self.head = head([widths[-1], *head_widths], size * size, slope=slope)

    def forward(self, x: Tensor) -> Tensor:
        entries = self.head(pooled(self.layers, x))
        return entries.view(-1, self.size, self.size) + torch.eye(self.size, device=x.device, dtype=entries.dtype)

    def stages(self, level: Level, seen: Stage, turned: Stage) -> Stage:
        """``turned`` times the matrix that is predicted from ``seen``."""
        entries = staged(self.head, staged(self.layers, seen, "max"))
        identity = torch.eye(self.size, device=next(self.parameters()).device).flatten()
        return Transformed(level, self.size, turned, folding.rescale(entries, None, identity))


class PointNet(Backbone):
    """Layers on each point alone, one pooling, and a head.

    Args:
        t_nets: 0; 1, which turns the coordinates; or 2, which also turns the first layer's features.
        t_net_widths, t_net_head_widths: by default ``widths`` and ``head_widths``.
        activate_last: whether the layer before the pooling has an activation.
        pooling: ``max``, ``mean`` or ``both``.
        slope: of the leaky ReLUs; 0 is ReLU.

    Example:
        >>> PointNet(num_classes=4, widths=(16, 32), t_nets=0, channels=6).eval()(torch.randn(2, 64, 6)).shape
        torch.Size([2, 4])
    """

    def __init__(
        self,
        num_classes: int = 10,
        widths: Sequence[int] = (64, 128, 1024),
        head_widths: Sequence[int] = (512, 256),
        dropout: float = 0.3,
        channels: int = 3,
        t_nets: int = 2,
        t_net_widths: Sequence[int] | None = None,
        t_net_head_widths: Sequence[int] | None = None,
        activate_last: bool = False,
        pooling: str = "max",
        slope: float = 0.0,
    ) -> None:
        super().__init__()
        self.channels, self.pooling = channels, pooling
        sizes = t_net_widths or widths, head_widths if t_net_head_widths is None else t_net_head_widths, slope
        self.point_net = TNet(channels, 3, *sizes) if t_nets >= 1 else None
        self.stem = stack([channels, widths[0]], slope)
        self.feature_net = TNet(widths[0], widths[0], *sizes) if t_nets == 2 else None
        self.layers = stack(widths[:-1], slope).append(Layer(widths[-2], widths[-1], slope if activate_last else 1.0))
        self.head = head([len(POOLINGS[pooling]) * widths[-1], *head_widths], num_classes, dropout, slope)

    def forward(self, points: Tensor) -> Tensor:
        return self._logits_and_matrix(points)[0]

    def _logits_and_matrix(self, points: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.point_net is not None:
            turned = points[..., :3] @ self.point_net(points)
            points = torch.cat([turned, points[..., 3:]], -1) if self.channels > 3 else turned
        x = self.stem(points)
        matrix = None if self.feature_net is None else self.feature_net(x)
        return self.head(pooled(self.layers, x if matrix is None else x @ matrix, self.pooling)), matrix

    def logits_and_penalty(self, points: Tensor) -> tuple[Tensor, Tensor | float]:
        if type(self).forward is not PointNet.forward:
            return super().logits_and_penalty(points)
        logits, matrix = self._logits_and_matrix(points)
        if matrix is None:
            return logits, 0.0
        skew = matrix @ matrix.mT - torch.eye(matrix.shape[-1], device=matrix.device)
        return logits, 1e-3 * torch.linalg.matrix_norm(skew).mean()

    def stages(self, points: Input) -> Stage:
        x: Stage = points
        if self.point_net is not None:
            turned = self.point_net.stages(points.domain, points, folding.coordinates(points))
            x = folding.join([turned, *folding.other_channels(points)])
        x = staged(self.stem, x)
        if self.feature_net is not None:
            x = self.feature_net.stages(points.domain, x, x)
        return staged(self.head, staged(self.layers, x, self.pooling))

    def extra_repr(self) -> str:
        return f"pooling={self.pooling}"
