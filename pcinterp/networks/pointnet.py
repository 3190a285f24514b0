"""PointNet (Qi et al., CVPR 2017)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.networks.fast import FastPath, Packed
from pcinterp.networks.layers import Backbone, Layer, fold, head, pooled, run, stack
from pcinterp.ops import Affine, Ops, Rows
from pcinterp.ops.rows import collapse


class TNet(nn.Module):
    """Predicts a (d, d) matrix for each cloud of d-wide features."""

    def __init__(self, size: int, widths: Sequence[int], head_widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = stack([size, *widths])
        self.head = head([widths[-1], *head_widths], size * size)

    def forward(self, x: Tensor) -> Tensor:
        return _matrices(self.head(pooled(self.layers, x)), x.shape[-1])


def _matrices(entries: Tensor, size: int) -> Tensor:
    return entries.view(-1, size, size) + torch.eye(size, device=entries.device, dtype=entries.dtype)


class PointNet(Backbone):
    def __init__(
        self,
        num_classes: int = 10,
        widths: Sequence[int] = (64, 128, 1024),
        head_widths: Sequence[int] = (512, 256),
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        self.point_net = TNet(3, widths, head_widths)
        self.stem = stack([3, widths[0]])
        self.feature_net = TNet(widths[0], widths, head_widths)
        self.layers = stack(widths[:-1]).append(Layer(widths[-2], widths[-1], slope=1.0))
        self.head = head([widths[-1], *head_widths], num_classes, dropout)
        self.seal()

    def forward(self, points: Tensor) -> Tensor:
        return self._logits_and_matrix(points)[0]

    def _logits_and_matrix(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(points @ self.point_net(points))
        matrix = self.feature_net(x)
        return self.head(pooled(self.layers, x @ matrix)), matrix

    def logits_and_penalty(self, points: Tensor) -> tuple[Tensor, Tensor | float]:
        if type(self).forward is not PointNet.forward:
            return super().logits_and_penalty(points)
        logits, matrix = self._logits_and_matrix(points)
        skew = matrix @ matrix.mT - torch.eye(matrix.shape[-1], device=matrix.device)
        return logits, 1e-3 * torch.linalg.matrix_norm(skew).mean()

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None:
        return _CollapsedPointNet(self, ops, dtype) if self.intact() else None


class _CollapsedPointNet(FastPath):
    bytes_per_row = 3_000

    def __init__(self, network: PointNet, ops: Ops, dtype: torch.dtype) -> None:
        self.ops = ops
        # The first T-Net turns the coordinates, so it is geometry; it is cheap, as it runs once a pose.
        self.point_layers = fold(network.point_net.layers, torch.float32)
        self.point_head = fold(network.point_net.head, torch.float32)
        self.stem, self.layers = fold(network.stem, dtype), fold(network.layers, dtype)
        self.feature_layers = fold(network.feature_net.layers, dtype)
        self.feature_head = fold(network.feature_net.head, dtype)
        self.head = fold(network.head, torch.float32)

    def _pool(self, x: Tensor, layers: list[Affine], rows: Rows) -> Tensor:
        return self.ops.linear_pool(run(self.ops, x, layers[:-1]), layers[-1], rows)

    def prepare(self, poses: Tensor, regions: Tensor) -> Tensor:
        """The first T-Net sees each point alone, so its maxima over each region and the absent point serve all."""
        members = F.one_hot(torch.cat([regions, regions.max()[None] + 1])).T.bool().repeat(len(poses), 1)
        dense = poses.repeat_interleave(len(members) // len(poses), 0)
        rows, _ = collapse(members, members.byte().argmax(1), members.sum(1).cpu(), dense)
        return self._pool(rows.points, self.point_layers, rows)

    def logits(self, prepared: Tensor, batch: Packed) -> Tensor:
        ops, rows = self.ops, batch.rows
        used = torch.cat([batch.coalitions, ~batch.coalitions.all(1, keepdim=True)], 1)
        groups = torch.where(used, torch.arange(used.shape[1], device=used.device), used.byte().argmax(1)[:, None])
        peaks = prepared.new_zeros(len(used), prepared.shape[1])
        ops.gather_max(prepared, peaks, (groups + batch.pose[:, None] * used.shape[1]).int(), 1.0, peaks)
        x = run(ops, ops.transform(rows.points, _matrices(run(ops, peaks, self.point_head), 3), rows), self.stem)
        entries = run(ops, self._pool(x, self.feature_layers, rows), self.feature_head)
        x = ops.transform(x, _matrices(entries.float(), x.shape[1]), rows)
        return run(ops, self._pool(x, self.layers, rows), self.head)
