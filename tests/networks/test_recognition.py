"""Twins of home-made networks against the networks themselves, each masked cloud alone in its batch."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_lightning import LightningModule
from torch import nn
from torch_geometric.utils import to_dense_batch

import pcinterp
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.play import Play
from pcinterp.networks.recognition import Unrecognised, recognise
from pcinterp.networks.wrapping import Wrapped
from pcinterp.ops import backend
from tests.networks import lookalikes as like
from tests.networks import searches
from tests.networks.lookalikes import Net, awake, convolutional, deep_set, edge_network, hierarchical
from tests.support import cloud, coalitions_of_every_size

SIZE, REGIONS = 60, 6
PLAIN, LEVELS = "a PointNet with no T-Net", "a PointNet++ with 2 levels"


def reseed():
    torch.manual_seed(1)


def points_of(channels=3):
    return torch.cat([cloud(SIZE), F.normalize(torch.randn(SIZE, channels - 3), dim=1)], 1)


def twin_of(network, channels=3):
    network = awake(network if isinstance(network, Wrapped) else pcinterp.wrap(network))
    return network, recognise(network, points_of(channels), reseed)


def scorer_of(path):
    return CollapsedScorer(path, torch.device("cpu"), "numba", torch.float32, None)


@torch.no_grad()
def assert_twin(network, description=None, channels=3, dtype=torch.float32, tolerance=2e-3, twin=None):
    network, twin = (network, twin) if twin else twin_of(network, channels)
    assert description in (None, twin.description)
    points, regions, coalitions = points_of(channels), torch.randperm(SIZE) % REGIONS, coalitions_of_every_size(REGIONS)
    poses, expected = torch.stack([points, 1.4 * points.flip(0) - 0.3]), []
    for pose in poses:
        for present in coalitions[:, regions]:
            reseed()
            expected.append(network(torch.where(present[:, None], pose, pose.mean(0))[None])[0].float())
    scorer = scorer_of(twin.fast_path(backend(points.device), dtype))
    got, expected = scorer.logits(Play.every(poses, regions, coalitions)), torch.stack(expected)
    assert (got - expected).abs().max() < tolerance * expected.std(0).max()


def with_output(finish, output, outputs=like.CLASSES):
    return pcinterp.wrap(nn.Sequential(deep_set(), nn.Linear(like.CLASSES, outputs), finish), output=output)


def guarded(x):
    assert x.isfinite().all() and not x.isnan().any()
    peaks = x.amax(1)
    return peaks.masked_fill(peaks == -torch.inf, 0)


POINTNETS = {
    "guards against NaN": partial(deep_set, guarded),
    "linear": deep_set,
    "mean": partial(deep_set, lambda x: x.mean(1)),
    "max and mean": partial(deep_set, lambda x: torch.cat([x.mean(1), x.max(1).values], 1), 48),
    "norm after relu": partial(deep_set, lambda x: torch.cat([x.amax(1), x.mean(1)], 1), 48, norm_last=True),
    "gelu": partial(deep_set, activation=nn.GELU),
    "stacked poolings": partial(deep_set, lambda x: torch.stack([x.amax(1), x.mean(1)]).mean(0)),
    "padded": partial(deep_set, before=lambda x: F.pad(x[..., :2], (0, 1), value=1.0)),
    "dense batch": partial(deep_set, lambda x: to_dense_batch(x[0], torch.zeros(SIZE).long())[0].amax(1)),
    "prelu by channel": partial(convolutional, nn.Sequential(nn.PReLU(24), nn.AdaptiveMaxPool1d(1))),
    "prelu": partial(deep_set, activation=nn.PReLU),
    "layer norm": partial(deep_set, lambda x: F.layer_norm(x, (24,)).amax(1)),
    "unit feature": partial(deep_set, lambda x: 5 * F.normalize(x.amax(1)).tanh()),
    "centred": partial(deep_set, before=lambda x: x - x.mean(1, keepdim=True)),
    "axes swapped": partial(deep_set, before=lambda x: x[..., [0, 2, 1]] * torch.tensor([1, -1, 2])),
    "ones appended": partial(deep_set, before=lambda x: torch.cat([x[..., :2], torch.ones_like(x[..., :1])], 2)),
    "every other point": partial(deep_set, lambda x: x.mean(1), before=lambda x: x[:, ::2]),
    "max pool": partial(convolutional, nn.MaxPool1d(SIZE)),
    "average pool": partial(convolutional, nn.AvgPool1d(SIZE)),
    "adaptive pool": partial(convolutional, nn.AdaptiveMaxPool1d(1)),
    "einsum": like.with_einsum,
    "image": like.as_an_image,
    "residual": like.residual_with_context,
    "softmax": partial(with_output, nn.Softmax(1), "probabilities"),
    "one sigmoid": partial(with_output, nn.Sigmoid(), "probabilities", 1),
}
HIERARCHIES = {
    "balls": {},
    "random start": {"sample": searches.farthest_from_random},
    "outermost start": {"sample": searches.farthest_from_outermost, "scales": [searches.nearest]},
    "python loop": {"sample": searches.farthest_in_python, "scales": [searches.nearest_by_sorting], "kind": "mean"},
    "no pick twice": {"sample": partial(searches.farthest_in_python, each_once=True), "kind": "mean"},
    "random centres": {"sample": searches.at_random},
    "more centres than points": {"sample": searches.farthest_from_random, "counts": (70, 9)},
    "scales": {"scales": [partial(searches.ball, radius=0.3, k=4), partial(searches.ball, radius=0.8, k=12)]},
    "one layer": {"widths": (16,), "arrange": lambda offsets, features: [features, offsets / 0.45]},
    "two layers": {"widths": (8, 16), "scales": [searches.nearest_in_a_ball], "norm_last": True},
    "four leaky layers": {"widths": (8, 9, 10, 16), "activation": nn.LeakyReLU, "scales": [searches.ball_by_mask]},
    "filled with the centre": {"scales": [searches.ball_filled_with_its_centre]},
    "marked as infinite": {"scales": [searches.nearest_short_of_infinity], "kind": "mean"},
    "masked mean": {"scales": [searches.ball_by_mask], "kind": "mean"},
    "padded sum": {"scales": [searches.nearest_in_a_ball], "kind": "sum"},
    "whole balls": {"scales": [searches.whole_ball], "activation": nn.SiLU},
}
GRAPHS = {
    "difference first": {},
    "own first": {"edge": lambda own, other: [own, other - own], "search": searches.nearest_by_sorting},
    "no difference": {"edge": lambda own, other: [own, other], "search": searches.nearest_others},
    "no centre": {"edge": lambda own, other: [other, 2 * other], "search": searches.nearest_off_the_diagonal},
    "two layers": {"hidden": (12,)},
    "mean": {"pool": lambda x: x.mean(-1)},
}


@pytest.mark.parametrize("name", POINTNETS)
def test_pointnets(name):
    assert_twin(POINTNETS[name](), PLAIN)


@pytest.mark.parametrize("channels", [3, 6])
@pytest.mark.parametrize(("count", "description"), [(1, "a PointNet with 1 T-Net"), (2, "a PointNet with 2 T-Nets")])
def test_t_nets(count, description, channels):
    assert_twin(like.with_t_nets(count, channels), description, channels)


@pytest.mark.parametrize("name", HIERARCHIES)
def test_hierarchies(name):
    assert_twin(hierarchical(**HIERARCHIES[name]), LEVELS)


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name, dynamic):
    assert_twin(edge_network(dynamic=dynamic, **GRAPHS[name]), "a DGCNN" if dynamic else "a GCNN")


def test_a_graph_of_turned_points():
    assert_twin(edge_network(turned=True), "a DGCNN")


@pytest.mark.parametrize("build", [deep_set, hierarchical, edge_network])
def test_normals(build):
    assert_twin(build(channels=6), channels=6)


@pytest.mark.parametrize(
    ("build", "description"),
    [
        (like.pyg_dgcnn, "a DGCNN"),
        (partial(like.pyg_dgcnn, act_first=True, plain_last=False), "a DGCNN"),
        (partial(like.pyg_dgcnn, "mean"), "a DGCNN"),
        (partial(like.pyg_dgcnn, "add"), "a DGCNN"),
        (like.pyg_pointnet2, LEVELS),
        (partial(like.pyg_pointnet2, most=None), LEVELS),
        (partial(like.pyg_pointnet2, most=17, aggr="mean"), LEVELS),
    ],
)
def test_networks_of_pyg_layers(build, description):
    assert_twin(build(), description)


@settings(max_examples=12)
@given(
    st.sampled_from([searches.farthest_from_random, searches.farthest_stacked, searches.at_random]),
    st.lists(st.tuples(st.floats(0.25, 1.2), st.integers(2, 12)), min_size=1, max_size=2),
    st.lists(st.integers(6, 40), min_size=1, max_size=4),
    st.sampled_from(["max", "mean"]),
)
def test_hierarchies_of_any_size(sample, balls, widths, kind):
    torch.manual_seed(0)
    scales = [partial(searches.ball, radius=radius, k=k) for radius, k in balls]
    assert_twin(hierarchical(sample, scales, widths, kind=kind), LEVELS)


@pytest.mark.parametrize("name", ["torch", "triton"])
def test_on_the_other_backends(name, monkeypatch):
    if name == "triton" and torch.cuda.is_available():
        pytest.skip("Triton's interpreter is off where there is a GPU")
    pytest.importorskip(name)
    monkeypatch.setenv("PCINTERP_BACKEND", name)
    assert_twin(POINTNETS["max and mean"](), dtype=torch.float16, tolerance=0.05)
    if name == "torch":  # the interpreter is slow, and the kernels have their own tests
        for build in (like.pyg_pointnet2, partial(like.with_t_nets, 2), partial(edge_network, hidden=(16,))):
            assert_twin(build(), dtype=torch.float16, tolerance=0.05)


class Lit(LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model

    @torch.inference_mode()
    def forward(self, points):
        return {"logits": self.model(points), "size": points.abs().max()}


@pytest.mark.parametrize(
    "shell",
    [
        Lit,
        nn.DataParallel,
        partial(torch.compile, backend="eager"),
        lambda model: torch.jit.trace(model, cloud(SIZE)[None]),
        lambda model: lambda x: model(x).squeeze(),
        lambda model: partial(lambda x, scale: model(x * scale), scale=2),
    ],
)
def test_inside_a_shell(shell):
    assert_twin(shell(awake(like.convolutional(nn.AdaptiveMaxPool1d(1)))), PLAIN)


def test_a_squeeze_that_fails_on_one_cloud():
    model = Net(lambda m, x: m.head(m.body(x).amax(1, True).squeeze()), body=like.linears(3, 8), head=nn.BatchNorm1d(8))
    _, twin = twin_of(model)
    assert_twin(lambda x: model(x.repeat(2, 1, 1))[:1], PLAIN, twin=twin)


def attention(x):
    return ((x @ x.mT).softmax(-1) @ x).amax(1)


def moving_outliers(x):
    x = x.clone()
    x[x.norm(dim=-1) > 5] = 0
    return x


def search_in(change):
    return partial(edge_network, lambda a, b: searches.nearest(change(a), change(b)))


def sampled_by(sample):
    return partial(hierarchical, sample)


def before(change):
    return partial(deep_set, before=change)


REFUSED = [
    (before(lambda x: x.clamp(-5, 5)), "clamps its input"),
    (before(lambda x: F.hardtanh(x, -5, 5)), "clamps its input"),
    (before(lambda x: x.clone().clamp_(max=5)), "clamps its input"),
    (before(lambda x: torch.where(x > 5, 5.0, x)), "as a clamp does"),
    (before(lambda x: torch.minimum(x, torch.tensor(5.0))), "minimum"),
    (before(torch.tanh), "tanh"),
    (before(torch.nan_to_num), "clamps"),
    (before(lambda x: x / x.norm(dim=-1).max()), "normalising"),
    (before(lambda x: x / x.amax()), "no kernel"),
    (before(lambda x: (x * 1e6).long() / 1e6), "outside torch|rounded"),
    (before(lambda x: x / 5 if x.abs().max() > 5 else x), "branches on its data"),
    (before(lambda x: x / 5 if int(x.max()) > 5 else x), "branches on its data"),
    (before(lambda x: x / 5 if (x > 5).sum().item() else x), "by their values"),
    (before(lambda x: x / 5 if len(x[x > 5]) else x), "by their values"),
    (before(lambda x: x[x.norm(dim=-1) < 5][None]), "by their values"),
    (before(moving_outliers), "by their values|masking"),
    (before(lambda x: x[..., x.std(1)[0].argsort(descending=True)]), "picks channels"),
    (before(lambda x: torch.from_numpy(np.clip(x.numpy(), -5, 5))), "outside torch"),
    (before(lambda x: x + 0.01 * torch.randn_like(x)), "place in the list"),
    (before(lambda x: x.half().float()), "float16"),
    (before(lambda x: F.instance_norm(x.mT).mT), "statistics of the points"),
    (partial(deep_set, attention), "attention"),
    (partial(deep_set, lambda x: F.scaled_dot_product_attention(*[x[None]] * 3)[0].amax(1)), "attention"),
    (partial(deep_set, lambda x: x.median(1).values), "median"),
    (partial(deep_set, lambda x: F.avg_pool1d(x.mT, 3, 1).amax(2)), "along the list"),
    (lambda: nn.Sequential(nn.Flatten(), nn.Linear(3 * SIZE, 3)), "pooling its points"),
    (search_in(lambda x: x.clamp(-50, 50)), "clamp in choosing points"),
    (search_in(lambda x: F.normalize(x, dim=-1)), "in choosing points"),
    (partial(edge_network, lambda a, b: searches.nearest(a, b, 12)[..., ::2]), "neither the nearest"),
    (partial(edge_network, lambda a, b: torch.from_numpy(searches.nearest(a, b).numpy())), "outside torch"),
    (sampled_by(lambda x, count: x.norm(dim=-1).topk(count).indices), "farthest-point"),
    (sampled_by(partial(searches.farthest_stacked, start=lambda x: x[..., 2].argmax(1))), "by their values"),
    (lambda: Net(lambda m, x: m.net(x[x.norm(dim=-1) < 5][None]), net=edge_network()), "neither the nearest"),
    (
        lambda: Net(lambda m, x: m.net(x[:, x[0, :, 0].argsort()]), net=hierarchical()),
        "farthest-point|choosing|neither",
    ),
]


@pytest.mark.parametrize(("build", "reason"), REFUSED)
def test_what_no_stage_models_is_refused_even_if_it_leaves_this_cloud_alone(build, reason):
    with pytest.raises(Unrecognised, match=reason):
        twin_of(build())


def test_a_cloud_in_farthest_point_order_does_not_pass_a_slice_off_as_sampling():
    network = awake(pcinterp.wrap(hierarchical(lambda x, count: torch.arange(count)[None])))
    points = cloud(SIZE)[searches.farthest_stacked(cloud(SIZE)[None], SIZE)[0]]
    path = recognise(network, points, reseed).fast_path(backend(points.device), torch.float32)
    logits = scorer_of(path).logits(Play.whole(points.flip(0)[None]))
    torch.testing.assert_close(logits, network(points.flip(0)[None]), atol=1e-4, rtol=1e-4)


def test_a_twin_keeps_its_own_weights_and_refuses_other_clouds():
    network, twin = twin_of(deep_set())
    expected = network(cloud(SIZE)[None])
    for parameter in network.parameters():
        parameter.data.zero_()
    scorer = scorer_of(twin.fast_path(backend(twin.device), torch.float32))
    torch.testing.assert_close(scorer.logits(Play.whole(cloud(SIZE)[None])), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(pcinterp.InputError, match="60 points, got 50"):
        scorer.logits(Play.whole(cloud(50)[None]))
    with pytest.raises(pcinterp.InputError, match="3 channels a point, got 6"):
        scorer.logits(Play.whole(points_of(6)[None]))


def test_a_pointnet_without_t_nets_packs_no_rows(monkeypatch):
    monkeypatch.setattr("pcinterp.networks.fast.collapse", pytest.fail)
    assert_twin(POINTNETS["max and mean"]())
