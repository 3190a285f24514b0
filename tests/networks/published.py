"""Small networks with the layer names of published models, and other depths and widths than theirs."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from tests.networks import searches
from tests.networks.lookalikes import Net


def numbered(name, kind, widths, start=1):
    return {f"{name}{number}": kind(*sizes) for number, sizes in enumerate(pairwise(widths), start)}


def norms(widths, start=1):
    return {f"bn{number}": nn.BatchNorm1d(width) for number, width in enumerate(widths, start)}


def pointwise(inputs, outputs):
    return nn.Conv1d(inputs, outputs, 1)


def run(module, name, x, norms_before=0, last=F.relu, numbers=None):
    """The layers ``name``1, ``name``2 and so on, each with its BatchNorm if it has one."""
    numbers = numbers or [number for number in range(1, 9) if hasattr(module, f"{name}{number}")]
    for number in numbers:
        x = getattr(module, f"bn{norms_before + number}", nn.Identity())(getattr(module, f"{name}{number}")(x))
        x = (last if number == numbers[-1] else F.relu)(x)
    return x


def classify(module, name, x, norms_before=0):
    return run(module, name, x, norms_before, last=lambda x: x)


def flat_pointnet():
    parts = numbered("conv", lambda a, b: nn.Conv1d(a, b, 1, bias=False), [3, 8, 8, 8, 20]) | norms([8, 8, 8, 20, 12])
    parts |= {"linear1": nn.Linear(20, 12, bias=False), "linear2": nn.Linear(12, 5, bias=False)}
    return Net(lambda m, x: classify(m, "linear", run(m, "conv", x.mT).amax(2), 4), **parts)


def nested_pointnet(batch_norm):
    trunk = Net(None, **numbered("conv", pointwise, [3, 8, 8, 20]), **norms([8, 8, 20] * batch_norm))
    head = numbered("linear", nn.Linear, [20, 12, 10, 5]) | norms([12, 10])
    return Net(
        lambda m, x: classify(m, "linear", run(m.feature_model, "conv", x.mT).amax(2)), feature_model=trunk, **head
    )


def turning_pointnet(channels, t_nets):
    def t_net(inputs, size):
        def forward(m, x):
            return classify(m, "fc", run(m, "conv", x).amax(2), 2).view(-1, size, size) + torch.eye(size)

        layers = numbered("conv", pointwise, [inputs, 7, 16]) | numbered("fc", nn.Linear, [16, 9, size * size])
        return Net(forward, **layers, **norms([7, 16, 9]))

    def forward(m, x):
        x = torch.cat([x[..., :3] @ m.feat.stn(x.mT), x[..., 3:]], 2).mT
        x = run(m.feat, "conv", x, numbers=[1])
        x = m.feat.fstn(x).mT @ x if t_nets == 2 else x
        return classify(m, "fc", run(m.feat, "conv", x, last=lambda x: x, numbers=[2, 3]).amax(2))

    turns = {"stn": t_net(channels, 3)} | ({"fstn": t_net(8, 8)} if t_nets == 2 else {})
    feat = Net(None, **turns, **numbered("conv", pointwise, [channels, 8, 12, 20]), **norms([8, 12, 20]))
    return Net(forward, feat=feat, **numbered("fc", nn.Linear, [20, 12, 5]), **norms([12]))


BALLS = {"centres": [20, 6], "radii": [[0.4], [0.7]], "neighbours": [[6], [8]]}


def single_scale(channels):
    def level(*widths):
        def forward(m, x):
            for conv, norm in zip(m.mlp_convs, m.mlp_bns, strict=True):
                x = F.relu(norm(conv(x)))
            return x.amax(3).mT

        convs = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(widths))
        return Net(forward, mlp_convs=convs, mlp_bns=nn.ModuleList(map(nn.BatchNorm2d, widths[1:])))

    def forward(m, x):
        for layers, count, (radius,), (k,) in zip((m.sa1, m.sa2), *BALLS.values(), strict=True):
            centres = searches.take(x[..., :3], searches.farthest_stacked(x[..., :3], count))
            group = searches.take(x, searches.ball(centres, x[..., :3], radius, k))
            group[..., :3] -= centres[:, :, None]
            x = torch.cat([centres, layers(group.permute(0, 3, 1, 2))], 2)
        return classify(m, "fc", m.sa3(x.mT[:, :, None])[:, 0])

    levels = {"sa1": level(channels, 8, 12), "sa2": level(15, 8, 8, 8, 16), "sa3": level(19, 24)}
    return Net(forward, **levels, **numbered("fc", nn.Linear, [24, 12, 5]), **norms([12]))
