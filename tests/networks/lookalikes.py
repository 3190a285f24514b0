"""Home-made PointNets, PointNet++s and DGCNNs, which share no code and no names with the backbones."""

from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MLP, EdgeConv, PointNetConv, global_max_pool, global_mean_pool

import pcinterp
from tests.networks import searches
from tests.networks.searches import take, take_by_gather

CLASSES = 3


class Last(nn.Module):
    """Runs a channels-first module on channels-last features."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, x):
        return self.module(x.flatten(0, -2)).view(*x.shape[:-1], -1)


def linears(*widths, activation=nn.ReLU, norm_last=False):
    blocks = [[nn.Linear(a, b), Last(nn.BatchNorm1d(b)), activation()] for a, b in pairwise(widths)]
    return nn.Sequential(*(block[i] for block in blocks for i in ((0, 2, 1) if norm_last else (0, 1, 2))))


def convolutions(*widths, dim=1, slope=0.0):
    conv, norm = (nn.Conv1d, nn.BatchNorm1d) if dim == 1 else (nn.Conv2d, nn.BatchNorm2d)
    activation = partial(nn.LeakyReLU, slope, inplace=True) if slope else partial(nn.ReLU, inplace=True)
    return nn.Sequential(
        *(m for a, b in pairwise(widths) for m in (conv(a, b, 1, bias=bool(slope)), norm(b), activation()))
    )


def head(inputs):
    return nn.Sequential(linears(inputs, 16), nn.Dropout(), nn.Linear(16, CLASSES))


class Net(nn.Module):
    """``function(self, points)`` as a module that has the given parts."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def deep_set(pool=lambda x: x.amax(1), pooled=24, before=lambda x: x, channels=3, **style):
    body = linears(channels, 12, 24, **style)
    return Net(lambda m, x: m.head(pool(m.body(before(x)))), body=body, head=head(pooled))


def convolutional(pool, pooled=24):
    return Net(lambda m, x: m.head(pool(m.body(x.mT)).flatten(1)), body=convolutions(3, 8, 8, 8, 24), head=head(pooled))


def with_einsum():
    def forward(m, x):
        x = torch.einsum("bnc,cd->bdn", x, m.first).clamp(min=0)
        x = F.leaky_relu(m.second @ x + m.bias[:, None], 0.1)
        return torch.matmul(x.max(-1).values - x.min(-1).values, m.last).log_softmax(1)

    shapes = {"first": (3, 9), "second": (20, 9), "bias": (20,), "last": (20, CLASSES)}
    return Net(forward, **{name: nn.Parameter(torch.randn(shape) / 2) for name, shape in shapes.items()})


def as_an_image():
    """As in TensorFlow, the first kernel spans the three coordinates."""
    body = nn.Sequential(nn.Conv2d(1, 8, (1, 3)), nn.ReLU(), convolutions(8, 20, dim=2))
    return Net(
        lambda m, x: m.head(F.max_pool2d(m.body(x[:, None]), (x.shape[1], 1)).flatten(1)), body=body, head=head(20)
    )


def residual_with_context():
    def forward(m, x):
        x = m.first(x)
        x = F.relu(x + m.inner(x))
        context = x.max(1, keepdim=True).values.expand_as(x)
        return m.head(m.second(torch.cat([context, x], -1)).sum(1) / 50)

    return Net(forward, first=linears(3, 12), inner=linears(12, 12), second=linears(24, 20), head=head(20))


def t_net(inputs, size):
    def forward(m, x):
        return m.out(m.body(x).amax(2)).view(-1, size, size) + torch.eye(size)

    return Net(forward, body=convolutions(inputs, 8, 20), out=nn.Sequential(linears(20, 8), nn.Linear(8, size * size)))


def with_t_nets(count, channels=3):
    def forward(m, x):
        x = x.mT.clone()
        x[:, :3] = torch.bmm(m.turn(x), x[:, :3].clone())
        x = m.stem(x)
        if count == 2:
            x = torch.einsum("bcn,bcd->bdn", x, m.align(x))
        return F.log_softmax(m.head(m.body(x).max(2, keepdim=True)[0].squeeze(2)), -1), None

    parts = {"turn": t_net(channels, 3), "stem": convolutions(channels, 6), "align": t_net(6, 6)}
    return Net(forward, **parts, body=convolutions(6, 20)[:-1], head=head(20))


def pool_group(x, real, kind):
    """(B, Q, K, C) -> (B, Q, C)."""
    if real is None:
        return {"max": x.amax, "mean": x.mean, "sum": x.sum}[kind](2)
    if kind == "max":
        return x.masked_fill(~real[..., None], -torch.inf).max(2).values
    return (x * real[..., None]).sum(2) / real.sum(2, keepdim=True)


def hierarchical(
    sample=searches.farthest_stacked,
    scales=(searches.ball,),
    widths=(8, 12, 16),
    arrange=lambda offsets, features: [offsets, features],
    kind="max",
    channels=3,
    counts=(20, 6),
    **style,
):
    def forward(m, x):
        xyz, features = x[..., :3], x[..., 3:]
        for count, level in zip(counts, m.levels, strict=True):
            centres, outputs = take(xyz, sample(xyz, count)), []
            for search, layers in zip(scales, level, strict=True):
                members, real = found if isinstance(found := search(centres, xyz), tuple) else (found, None)
                offsets = take(xyz, members)
                offsets -= centres[:, :, None]
                outputs.append(pool_group(layers(torch.cat(arrange(offsets, take(features, members)), -1)), real, kind))
            xyz, features = centres, torch.cat(outputs, -1)
        return m.head(m.top(torch.cat([xyz, features], -1)).max(1)[0])

    inputs = [channels, *[3 + len(scales) * widths[-1]] * len(counts)]
    levels = nn.ModuleList(nn.ModuleList(linears(size, *widths, **style) for _ in scales) for size in inputs[:-1])
    return Net(forward, levels=levels, top=linears(inputs[-1], 24), head=head(24))


def edge_network(
    search=searches.nearest,
    edge=lambda own, other: [other - own, own],
    dynamic=True,
    hidden=(),
    pool=lambda x: x.max(-1).values,
    channels=3,
    turned=False,
):
    def forward(m, x):
        outputs, x = [], x @ m.turn(x.mT) if turned else x
        members = search(x[..., :3], x[..., :3])
        for block in m.blocks:
            members = search(x, x) if dynamic and outputs else members
            other = take_by_gather(x, members)
            x = pool(block(torch.cat(edge(x[:, :, None].expand_as(other), other), -1).permute(0, 3, 1, 2))).mT
            outputs.append(x)
        x = m.embed(torch.cat(outputs, -1).mT)
        return m.head(torch.cat([F.adaptive_max_pool1d(x, 1), F.adaptive_avg_pool1d(x, 1)], 1).squeeze(2))

    blocks = nn.ModuleList(convolutions(2 * a, *hidden, b, dim=2, slope=0.2) for a, b in pairwise([channels, 8, 20]))
    return Net(forward, turn=t_net(3, 3), blocks=blocks, embed=convolutions(28, 24, slope=0.2), head=head(48))


def per_cloud(function, batch, *tensors):
    """Call ``function`` on each cloud of a PyG batch, with the cloud's first row."""
    for cloud in range(int(batch.max()) + 1):
        rows = (batch == cloud).nonzero()[:, 0]
        yield function(int(rows[0]), *(tensor[rows] for tensor in tensors))


def pyg_dgcnn(aggr="max", **style):
    def edges(first, x):
        members = searches.nearest(x[None], x[None])[0] + first
        return torch.stack([members.flatten(), torch.arange(len(x)).repeat_interleave(members.shape[1]) + first])

    def forward(m, pos, batch):
        x1 = m.conv1(pos, torch.cat(list(per_cloud(edges, batch, pos)), 1))
        x2 = m.conv2(x1, torch.cat(list(per_cloud(edges, batch, x1)), 1))
        x = m.lin(torch.cat([x1, x2], 1))
        return m.head(torch.cat([global_max_pool(x, batch), global_mean_pool(x, batch)], 1)).log_softmax(1)

    convs = {"conv1": EdgeConv(MLP([6, 8, 8, 12], **style), aggr), "conv2": EdgeConv(MLP([24, 20], **style), aggr)}
    return pcinterp.wrap(Net(forward, **convs, lin=nn.Linear(32, 24), head=MLP([48, 16, CLASSES], norm=None)), "pyg")


def pyg_pointnet2(most=8, aggr="max"):
    def fps(first, pos):
        picks, gap = torch.zeros(len(pos) // 3, dtype=torch.long), torch.full((len(pos),), torch.inf)
        for step in range(1, len(picks)):
            gap = torch.minimum(gap, (pos - pos[picks[step - 1]]).square().sum(1))
            picks[step] = gap.argmax()
        return picks + first

    def radius(pos, centres, size, batch, centre_batch):
        inside = (searches.exact_cdist(centres, pos) <= size) & (centre_batch[:, None] == batch)
        return (inside & (inside.cumsum(1) <= most) if most else inside).nonzero().T.flip(0)

    def forward(m, pos, batch):
        x = None
        for conv, size in zip(m.convs, (0.4, 0.6), strict=True):
            picks = torch.cat(list(per_cloud(fps, batch, pos)))
            edges = radius(pos, pos[picks], size, batch, batch[picks])
            x = conv((x, None if x is None else x[picks]), (pos, pos[picks]), edges)
            pos, batch = pos[picks], batch[picks]
        return m.head(global_max_pool(m.top(torch.cat([x, pos], 1)), batch)).log_softmax(-1)

    convs = [PointNetConv(MLP(widths), add_self_loops=False, aggr=aggr) for widths in ([3, 8, 8, 12], [15, 16, 20])]
    parts = {"convs": nn.ModuleList(convs), "top": MLP([23, 16, 24]), "head": MLP([24, 16, CLASSES], norm=None)}
    return pcinterp.wrap(Net(forward, **parts), "pyg")


def awake(network):
    """In eval mode, with BatchNorm statistics and scales of both signs, and weights that make the logits vary."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.weight.data.uniform_(0.7, 1.5).mul_(torch.randn_like(module.weight).add(1).sign())
            module.bias.data.uniform_(0, 0.3)
            module.running_mean.uniform_(-0.2, 0.2)
            module.running_var.uniform_(0.3, 0.8)
    return network.eval()
