"""Someone's own network in full batches and in half precision, where those change nothing."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pcinterp
from pcinterp.games import evaluator
from tests.support import BRIEF, Pooled, cloud, coalitions_of_every_size

COALITIONS = torch.cat([torch.rand(20, 8, generator=torch.Generator().manual_seed(0)) < 0.5, torch.ones(1, 8).bool()])

DRAWING = {
    "a start for each cloud": lambda x: x - x[torch.arange(len(x)), torch.randint(x.shape[1], (len(x),))][:, None],
    "noise": lambda x: x + 0.1 * torch.randn_like(x),
    "noise on flat rows": lambda x: x + torch.empty(x.numel() // 3, 3).uniform_(0, 0.2).view(x.shape),
    "clouds on the second axis": lambda x: x * torch.rand(3, len(x)).T[:, None],
    "dropout": lambda x: F.dropout(x, 0.3, training=True),
    "a loop over the clouds": lambda x: torch.stack([own[torch.randperm(len(own))[:20]] for own in x]),
    "shared and own": lambda x: x[:, torch.randperm(x.shape[1])[:30]] * torch.rand(len(x), 1, 1) * np.random.rand(),
}


def game_of(network, **options):
    return pcinterp.RegionGame(network, cloud(), 1, 8, fast=False, **options)


@pytest.mark.parametrize("least", [1, 2])
@pytest.mark.parametrize("name", DRAWING)
def test_every_cloud_of_a_full_batch_meets_the_draws_that_it_meets_alone(name, least):
    model, sizes = Pooled().eval(), []

    def network(points):
        assert len(points) >= least
        sizes.append(len(points))
        return model(DRAWING[name](points))

    game = game_of(network)
    alone = torch.cat([game(one) for one in COALITIONS.split(1)])
    torch.testing.assert_close(game(COALITIONS), alone)
    assert sizes[-1] == len(COALITIONS) or (least, name) == (2, "a loop over the clouds")
    torch.testing.assert_close(game(COALITIONS[:2]), alone[:2])


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x * torch.from_numpy(np.random.rand(len(x), 1, 1)).float(),
        lambda x: x - x[torch.arange(len(x)), torch.multinomial(x.norm(dim=2) + 0.1, 1)[:, 0]][:, None],
    ],
    ids=["in NumPy", "from the data"],
)
def test_draws_that_cannot_be_replayed_leave_each_cloud_alone(draw):
    model = Pooled().eval()
    assert "one cloud at a time" in game_of(lambda points: model(draw(points))).evaluator.describe_route()


@pytest.fixture
def as_on_cuda(monkeypatch):
    monkeypatch.setattr(evaluator, "_HALF_DEVICES", ("cpu",))


def sensitivity(network, **options):
    report = pcinterp.analyze(network, cloud(), 1, transforms="translation", fast=False, **BRIEF | options)
    return report.summary()["sensitivity"]["translation"]["mean"], report.description["network"]["arithmetic"]


def test_half_precision_is_taken_where_it_changes_nothing(as_on_cuda):
    model, seen = Pooled().eval(), {}
    for layer in (model.layers[0], model.layers[2], model.head):
        layer.register_forward_hook(lambda module, _, y: seen.update({module: y.dtype}))
    full, arithmetic = sensitivity(model, precision="float32")
    assert arithmetic == "cpu dense"
    assert sensitivity(model) == (pytest.approx(full, rel=5e-3), "cpu dense torch.float16")
    assert list(seen.values()) == [torch.float32, torch.float16, torch.float32]


class Differencing(Pooled):
    """Invariant to translation, by a difference of large features that float16 would blur."""

    def __init__(self):
        super().__init__()
        self.lift = nn.Sequential(nn.Linear(3, 16), nn.Linear(16, 3))

    def forward(self, points):
        features = self.lift(points)
        return super().forward(features - features.mean(1, keepdim=True))


@pytest.mark.parametrize("random", [False, True])
def test_an_invariant_network_keeps_about_zero_sensitivity(random, as_on_cuda):
    model = Differencing().eval()
    found, arithmetic = sensitivity(lambda x: model(x + 0.05 * torch.randn_like(x) if random else x))
    assert found < 1e-4 and arithmetic == "cpu dense"


def test_an_overflow_that_a_relu_hides_is_rerun_in_float32(as_on_cuda, caplog):
    model = Pooled().eval()
    model.layers.append(nn.ReLU())
    model.layers[0].weight.data *= 10  # so that it responds enough for half precision to be taken
    model.layers[2].weight.data[0], model.layers[2].bias.data[0] = -100, 0  # a feature that is never active
    game, coalitions = game_of(model), coalitions_of_every_size(8)
    assert "float16" in game.evaluator.describe_route()
    game.points = cloud() * 100
    expected = pcinterp.RegionGame(model, game.points, 1, game.regions, fast=False, precision="float32")(coalitions)
    torch.testing.assert_close(game(coalitions), expected)
    assert caplog.text.count("overflowed") == 1 and "float16" not in game.evaluator.describe_route()
