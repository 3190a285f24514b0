import random

import numpy as np
import pytest
import torch
from torch import nn

import pcinterp
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.play import Play
from pcinterp.games.preflight import clouds_of
from pcinterp.networks import BACKBONES, GCNN, sorted_lists
from pcinterp.ops import backend as backend_for
from tests.support import SMALL, Pooled, cloud, coalitions_of_every_size, enliven, small_network


def by_definition(network, points, regions, coalitions, label=1):
    with torch.no_grad():
        logits = network(torch.where(coalitions[:, regions, None], points, points.mean(0)))
    probability = logits.double().softmax(1)[:, label]
    return (probability / (1 - probability)).log().float()


def assert_follows_definition(game, network, coalitions):
    expected = by_definition(network, game.points, game.regions, coalitions)
    assert expected.std() > 1e-3
    torch.testing.assert_close(game(coalitions), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("backend", ["numba", "torch", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("arch", BACKBONES)
def test_collapsed_equals_dense(arch, backend, repeated, monkeypatch):
    """Regions hold three points each, so this covers none, under 20 present, and under 20 absent."""
    network, points = small_network(arch), cloud() + 0.1
    if repeated:
        points[48:] = points[torch.randint(48, (48,))]
    coalitions, regions = coalitions_of_every_size(32), torch.randperm(96) % 32
    expected = by_definition(network, points, regions, coalitions)
    if backend != "cuda":
        monkeypatch.setenv("PCINTERP_BACKEND", backend)
    game = pcinterp.RegionGame(
        network.to("cuda" if backend == "cuda" else "cpu"), points, 1, regions, precision="float32"
    )
    assert game.evaluator.route == "collapsed"
    torch.testing.assert_close(game(coalitions), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("arch", BACKBONES)
def test_collapsed_on_triton_kernels_in_the_interpreter(arch, dtype, interpreter):
    if torch.cuda.is_available():
        pytest.skip("the kernels run on the GPU instead")
    network, regions, coalitions = small_network(arch), torch.arange(24) % 8, coalitions_of_every_size(8)[[0, 3, 7]]
    play, device = Play.every(cloud(24)[None], regions, coalitions), torch.device("cpu")
    with torch.no_grad():
        expected = network(clouds_of(play))
        scorer = CollapsedScorer(network.fast_path(backend_for(device, "triton"), dtype), device, "triton", dtype, None)
        tolerance = 1e-4 if dtype == torch.float32 else 2e-2
        found = scorer.logits(play, brief=3 * (dtype == torch.float16))
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def test_only_poses_with_many_coalitions_have_their_neighbours_sorted(monkeypatch):
    network, sort, sorted_for = small_network("gcnn"), sorted_lists.sort_neighbours, []
    game, poses = pcinterp.RegionGame(network, cloud(), 1), torch.stack([cloud() + shift for shift in range(4)])
    monkeypatch.setattr(sorted_lists, "sort_neighbours", lambda own: sorted_for.extend(own[:, :-1]) or sort(own))
    play = Play.every(poses, game.regions, coalitions_of_every_size(32, 2))
    play = play.only((play.pose_of == 2) | (play.coalition_of % 30 == 9))
    with torch.no_grad():
        torch.testing.assert_close(game.evaluator.logits([play])[0], network(clouds_of(play)), atol=1e-3, rtol=1e-3)
    assert torch.equal(torch.stack(sorted_for), poses[2:3])


@pytest.mark.parametrize("size", [12, 96])
@pytest.mark.parametrize("arch", ["gcnn", "pointconv", "pointnet2"])
def test_without_sorted_lists_and_with_fewer_points_than_neighbours(arch, size, monkeypatch):
    monkeypatch.setattr(sorted_lists, "_MOST_POINTS", 0)
    network = small_network(arch)
    game = pcinterp.RegionGame(network, cloud(size), 1, torch.arange(size) % 6)
    assert_follows_definition(game, network, coalitions_of_every_size(6))


@pytest.mark.parametrize("network", [*map(small_network, BACKBONES), Pooled()], ids=[*BACKBONES, "dense"])
def test_chunk_size_and_threads_change_nothing(network):
    coalitions, threads = coalitions_of_every_size(32, 2), torch.get_num_threads()
    whole = pcinterp.RegionGame(network, cloud(), 0)(coalitions)
    try:
        torch.set_num_threads(2)
        for chunk_size in (1, 7):
            torch.testing.assert_close(
                pcinterp.RegionGame(network, cloud(), 0, chunk_size=chunk_size)(coalitions), whole
            )
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.embed.linear.weight.data.mul_(2),
        lambda network: network.embed.norm.running_mean.add_(1),
        lambda network: setattr(network, "k", 3),
        lambda network: network.head.__setitem__(1, nn.Tanh()),
        lambda network: network.embed.register_forward_hook(lambda module, inputs, output: -output),
    ],
)
def test_a_changed_network_is_never_served_from_a_stale_fold(change):
    network, coalitions = small_network("gcnn"), coalitions_of_every_size(32)
    game = pcinterp.RegionGame(network, cloud(), 1)
    before = game(coalitions)
    change(network)
    assert not torch.allclose(game(coalitions), before)
    assert_follows_definition(game, network, coalitions)


def test_only_a_subclass_that_leaves_the_forward_pass_alone_inherits_the_fast_path():
    class Negated(GCNN):
        def forward(self, points):
            return -super().forward(points)

    class Extended(GCNN):
        def describe(self):
            return "mine"

    class Helped(BACKBONES["pointnet"]):
        def _logits_and_matrix(self, points):
            return super()._logits_and_matrix(2 * points)

    for kind, arch, inherits in ((Negated, "gcnn", False), (Extended, "gcnn", True), (Helped, "pointnet", False)):
        game = pcinterp.RegionGame(network := enliven(kind(**SMALL[arch])), cloud(), 1)
        assert (f"(its {kind.__name__}," in game.evaluator.describe_route()) == inherits
        assert_follows_definition(game, network, coalitions_of_every_size(32))


def test_a_module_in_training_mode_is_handed_back_as_it_was():
    network, coalitions = Pooled().train(), coalitions_of_every_size(32)
    network.layers.eval()
    state = torch.get_rng_state()
    values = pcinterp.RegionGame(network, cloud(), 1)(coalitions)
    assert (network.training, network.norm.training, network.layers.training) == (True, True, False)
    assert network.norm.num_batches_tracked == 0 and torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(values, by_definition(network.eval(), cloud(), pcinterp.partition(cloud()), coalitions))


@pytest.mark.parametrize("draw", [lambda: torch.rand(()), np.random.rand, random.random])
def test_a_random_network_is_not_mistaken_for_a_sensitive_one(draw):
    model = Pooled().eval()

    def noisy(points):
        return model(points - points.mean(1, keepdim=True)) * (1 + draw())

    report = pcinterp.analyze(noisy, cloud()[None], [0], transforms=["translation"], interactions=False, num_regions=5)
    assert report.summary()["sensitivity"]["translation"]["mean"] < 1e-4


def test_chunks_halve_when_memory_runs_out():
    model, sizes = Pooled().eval(), []

    def limited(points):
        sizes.append(len(points))
        if len(points) > 5:
            raise torch.OutOfMemoryError
        return model(points)

    assert_follows_definition(pcinterp.RegionGame(limited, cloud(), 1, fast=False), model, coalitions_of_every_size(32))
    assert max(sizes) == 33 and 2 < sizes[-2] <= 5


def test_bad_arguments_are_named():
    game = pcinterp.RegionGame(Pooled(), cloud(), 3)
    assert game(torch.zeros(0, 32, dtype=torch.bool)).shape == (0,)
    with pytest.raises(pcinterp.InputError, match="label must be between 0 and 2"):
        game(coalitions_of_every_size(32))
    with pytest.raises(pcinterp.InputError, match=r"shape \(B, 32\)"):
        game(coalitions_of_every_size(5))
