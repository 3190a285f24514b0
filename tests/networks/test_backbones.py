"""The backbones' options, each on the fast path against the forward pass."""

import pytest
import torch
from torch import nn

import pcinterp
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.masking import masked, with_mean
from pcinterp.games.play import Play
from pcinterp.networks import build_backbone
from pcinterp.ops import backend
from tests.networks.lookalikes import awake
from tests.support import SMALL, cloud, coalitions_of_every_size, small_network

ONE_SCALE = {"centres": (20,), "radii": ((0.5,),), "neighbours": ((8,),)}


@torch.no_grad()
def assert_fast_equals_dense(network):
    poses = torch.cat([cloud(60), torch.randn(60, network.channels - 3)], 1)[None]
    regions, coalitions = torch.randperm(60) % 6, coalitions_of_every_size(6)
    scorer = CollapsedScorer(
        network.fast_path(backend(poses.device), torch.float32), poses.device, "numba", torch.float32, None
    )
    expected = network(masked(with_mean(poses), coalitions[:, regions]))
    assert (scorer.logits(Play.every(poses, regions, coalitions)) - expected).abs().max() < 5e-3 * expected.std(0).max()


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        ("pointnet", {"t_nets": 0, "widths": (8, 8, 8, 16, 20), "pooling": "both", "activate_last": True}),
        ("pointnet", {"t_nets": 1, "channels": 6, "pooling": "mean", "slope": 0.1, "head_widths": ()}),
        ("pointnet", {"channels": 4, "t_net_widths": (8, 20), "t_net_head_widths": (8,)}),
        ("pointnet2", ONE_SCALE | {"widths": (((16,),),), "channels": 6}),
        ("pointnet2", ONE_SCALE | {"widths": (((8, 9, 10, 16),),), "slope": 0.2, "pooling": "both"}),
        ("dgcnn", {"channels": 6, "pooling": "max", "slope": 0, "k": 5}),
        ("gcnn", {"channels": 6, "pooling": "mean", "widths": (16,), "k": 5}),
    ],
)
def test_options(arch, options):
    assert_fast_equals_dense(awake(build_backbone(arch, **SMALL[arch] | options)))


@pytest.mark.parametrize("arch", SMALL)
def test_a_head_without_a_bias(arch):
    network = small_network(arch)
    network.head[-1] = nn.Linear(network.head[-1].in_features, 3, bias=False)
    assert_fast_equals_dense(network)


@pytest.mark.parametrize("option", [{"pooling": "sum"}, {"t_nets": 3}, {"slope": -1}, {"activate_last": "no"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(pcinterp.InputError, match=f"the option {next(iter(option))} must"):
        build_backbone("pointnet", **option)
