"""The five backbones as their papers state them: dense, float32, channels-first, nothing folded or shared.

They are the baseline of every speed figure and, being independent of ``pcinterp``, an oracle for its tests.
Their attribute names are those of the released checkpoints.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def gather(x: Tensor, index: Tensor) -> Tensor:
    return x[torch.arange(len(x), device=x.device).view(-1, *[1] * (index.dim() - 1)), index]


def distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.baddbmm(a.square().sum(-1)[..., None] + b.square().sum(-1)[:, None], a, b.mT, alpha=-2)


def farthest(points: Tensor, count: int) -> Tensor:
    picks = torch.zeros(len(points), count, dtype=torch.long, device=points.device)
    gap = torch.full_like(points[..., 0], torch.inf)
    with torch.no_grad():
        for step in range(1, count):
            gap = torch.minimum(gap, (points - gather(points, picks[:, step - 1, None])).square().sum(-1))
            picks[:, step] = gap.argmax(1)
    return gather(points, picks)


def convolutions(widths: list[int]) -> tuple[nn.ModuleList, nn.ModuleList]:
    convs = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(widths))
    return convs, nn.ModuleList(nn.BatchNorm2d(width) for width in widths[1:])


def apply(convs: nn.ModuleList, norms: nn.ModuleList, x: Tensor) -> Tensor:
    for conv, norm in zip(convs, norms, strict=True):
        x = F.relu(norm(conv(x)))
    return x


class Mlp(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.mlp_convs, self.mlp_bns = convolutions(widths)

    def forward(self, x: Tensor) -> Tensor:
        """(B, Q, K, C) -> (B, C', Q, K)."""
        return apply(self.mlp_convs, self.mlp_bns, x.permute(0, 3, 1, 2))


class WithHead(nn.Module):
    def __init__(self, classes: int, dropout: float) -> None:
        super().__init__()
        self.fc1, self.fc2, self.fc3 = nn.Linear(1024, 512), nn.Linear(512, 256), nn.Linear(256, classes)
        self.bn1, self.bn2, self.drop = nn.BatchNorm1d(512), nn.BatchNorm1d(256), nn.Dropout(dropout)

    def head(self, x: Tensor) -> Tensor:
        x = self.drop(F.relu(self.bn1(self.fc1(x))))
        return self.fc3(self.drop(F.relu(self.bn2(self.fc2(x)))))


class Trunk(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (nn.Conv1d(a, b, 1) for a, b in pairwise([inputs, 64, 128, 1024]))
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm1d(width) for width in (64, 128, 1024))


class TNet(Trunk):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.fc1, self.fc2, self.fc3 = nn.Linear(1024, 512), nn.Linear(512, 256), nn.Linear(256, size * size)
        self.bn4, self.bn5 = nn.BatchNorm1d(512), nn.BatchNorm1d(256)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))))
        y = F.relu(self.bn3(self.conv3(y))).max(2).values
        y = self.fc3(F.relu(self.bn5(self.fc2(F.relu(self.bn4(self.fc1(y)))))))
        size = x.shape[1]
        return (y.view(-1, size, size) + torch.eye(size, device=x.device)).mT @ x


class Features(Trunk):
    def __init__(self) -> None:
        super().__init__(3)
        self.stn, self.fstn = TNet(3), TNet(64)

    def forward(self, x: Tensor) -> Tensor:
        x = self.fstn(F.relu(self.bn1(self.conv1(self.stn(x)))))
        return self.bn3(self.conv3(F.relu(self.bn2(self.conv2(x))))).max(2).values


class PointNet(WithHead):
    def __init__(self, classes: int = 10) -> None:
        super().__init__(classes, 0.3)
        self.feat = Features()

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.feat(points.mT))


class Balls(nn.Module):
    def __init__(self, centres: int, inputs: int, scales: list[tuple[float, int, list[int]]]) -> None:
        super().__init__()
        self.centres, self.scales = centres, scales
        convs, norms = zip(*(convolutions([inputs + 3, *widths]) for _, _, widths in scales), strict=True)
        self.conv_blocks, self.bn_blocks = nn.ModuleList(convs), nn.ModuleList(norms)

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        centres, size = farthest(points, self.centres), points.shape[1]
        squared, outputs = distances(centres, points), []
        for (radius, k, _), convs, norms in zip(self.scales, self.conv_blocks, self.bn_blocks, strict=True):
            numbers = torch.where(squared <= radius**2, torch.arange(size, device=points.device), size)
            index = numbers.topk(k, largest=False).values
            index = torch.where(index < size, index, index[..., :1])
            group = torch.cat([gather(features, index), gather(points, index) - centres[:, :, None]], -1)
            outputs.append(apply(convs, norms, group.permute(0, 3, 1, 2)).max(3).values)
        return centres, torch.cat(outputs, 1).mT


class PointNet2(WithHead):
    def __init__(self, classes: int = 10) -> None:
        super().__init__(classes, 0.4)
        self.sa1 = Balls(512, 0, [(0.1, 16, [32, 32, 64]), (0.2, 32, [64, 64, 128]), (0.4, 128, [64, 96, 128])])
        self.sa2 = Balls(128, 320, [(0.2, 32, [64, 64, 128]), (0.4, 64, [128, 128, 256]), (0.8, 128, [128, 128, 256])])
        self.sa3 = Mlp([643, 256, 512, 1024])

    def forward(self, points: Tensor) -> Tensor:
        x = torch.cat(self.sa2(*self.sa1(points, points[..., :0])), -1)
        return self.head(self.sa3(x[:, None]).max(3).values[..., 0])


class DensityConv(Mlp):
    def __init__(self, centres: int, k: int, bandwidth: float, widths: list[int]) -> None:
        super().__init__(widths)
        self.centres, self.k, self.bandwidth = centres, k, bandwidth
        self.densitynet, self.weightnet = Mlp([1, 16, 8, 1]), Mlp([3, 8, 8, 16])
        self.linear, self.bn_linear = nn.Linear(16 * widths[-1], widths[-1]), nn.BatchNorm1d(widths[-1])

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        inverse = 1 / torch.exp(-distances(points, points) / (2 * self.bandwidth**2)).mean(-1, keepdim=True)
        centres = farthest(points, self.centres) if self.centres > 1 else points.mean(1, keepdim=True)
        index = distances(centres, points).topk(self.k, largest=False, sorted=False).indices
        offsets, inverse = gather(points, index) - centres[:, :, None], gather(inverse, index)
        x = super().forward(torch.cat([offsets, gather(features, index)], -1))
        x = x * self.densitynet(inverse / inverse.max(2, keepdim=True).values)
        x = (x.permute(0, 2, 1, 3) @ self.weightnet(offsets).permute(0, 2, 3, 1)).flatten(2)
        return centres, F.relu(self.bn_linear(self.linear(x).mT)).mT


class PointConv(WithHead):
    def __init__(self, classes: int = 10) -> None:
        super().__init__(classes, 0.7)
        self.sa1 = DensityConv(512, 32, 0.1, [3, 64, 64, 128])
        self.sa2 = DensityConv(128, 64, 0.2, [131, 128, 128, 256])
        self.sa3 = DensityConv(1, 128, 0.4, [259, 256, 512, 1024])

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.sa3(*self.sa2(*self.sa1(points, points[..., :0])))[1][:, 0])


class DGCNN(nn.Module):
    dynamic = True

    def __init__(self, classes: int = 10) -> None:
        super().__init__()
        for number, (inputs, outputs) in enumerate([(6, 64), (128, 64), (128, 128), (256, 256), (512, 1024)], 1):
            conv, norm = (nn.Conv2d, nn.BatchNorm2d) if number < 5 else (nn.Conv1d, nn.BatchNorm1d)
            block = nn.Sequential(conv(inputs, outputs, 1, bias=False), norm(outputs), nn.LeakyReLU(0.2))
            self.add_module(f"bn{number}", block[1])
            self.add_module(f"conv{number}", block)
        self.linear1, self.linear2 = nn.Linear(2048, 512, bias=False), nn.Linear(512, 256)
        self.linear3, self.drop = nn.Linear(256, classes), nn.Dropout(0.5)
        self.bn6, self.bn7 = nn.BatchNorm1d(512), nn.BatchNorm1d(256)

    def forward(self, points: Tensor) -> Tensor:
        x, outputs = points, []
        for block in (self.conv1, self.conv2, self.conv3, self.conv4):
            if self.dynamic or not outputs:
                index = distances(x, x).topk(20, largest=False, sorted=False).indices
            own = x[:, :, None].expand(-1, -1, 20, -1)
            x = block(torch.cat([gather(x, index) - own, own], -1).permute(0, 3, 1, 2)).max(3).values.mT
            outputs.append(x)
        x = self.conv5(torch.cat(outputs, -1).mT)
        x = self.drop(F.leaky_relu(self.bn6(self.linear1(torch.cat([x.max(2).values, x.mean(2)], 1))), 0.2))
        return self.linear3(self.drop(F.leaky_relu(self.bn7(self.linear2(x)), 0.2)))


class GCNN(DGCNN):
    dynamic = False


TEXTBOOK = {"pointnet": PointNet, "pointnet2": PointNet2, "pointconv": PointConv, "dgcnn": DGCNN, "gcnn": GCNN}
