"""A classifier built from PyTorch Geometric layers, trained briefly and then analysed."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import MLP, PointNetConv, global_max_pool

import pcinterp
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing


class GraphNet(nn.Module):
    def __init__(self, num_classes: int = 6, k: int = 6) -> None:
        super().__init__()
        self.k = k
        self.conv = PointNetConv(MLP([6, 16, 32], norm=None), add_self_loops=False)
        self.head = MLP([32, 32, num_classes])

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        clouds = pos.view(int(batch[-1]) + 1, -1, 3)  # PyG's own kNN needs pyg-lib; these clouds are of one size
        nearest = torch.cdist(clouds, clouds).topk(self.k, largest=False).indices
        sources = (nearest + clouds.shape[1] * torch.arange(len(clouds), device=pos.device)[:, None, None]).flatten()
        edges = torch.stack([sources, torch.arange(len(pos), device=pos.device).repeat_interleave(self.k)])
        return self.head(global_max_pool(self.conv(pos, pos, edges), batch))


def load(split: str) -> tuple[Tensor, Tensor]:
    clouds = open_clouds("shapes", split)
    return torch.stack([torch.from_numpy(cloud) for cloud in clouds.load(Preprocessing(64))]), torch.tensor(
        clouds.labels
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    network = pcinterp.wrap(GraphNet(), input="pyg")
    optimizer, (points, labels) = torch.optim.Adam(network.parameters(), 1e-2), load("train")
    for batch in torch.randint(len(points), (100, 32)):
        optimizer.zero_grad()
        F.cross_entropy(network(points[batch]), labels[batch]).backward()
        optimizer.step()

    points, labels = load("test")
    report = pcinterp.analyze(network, points[::90], labels[::90], num_regions=8)
    for transform, entry in report.summary()["sensitivity"].items():
        print(f"{transform:12} {entry['mean']:.3f}")
