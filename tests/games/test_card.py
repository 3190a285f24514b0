"""The CUDA routes on a stand-in for a card, which refuses to mix the host and the device, and notes every wait."""

import logging

import numpy as np
import pytest
import torch

import pcinterp
from benchmarks import traffic
from benchmarks.card import CARD, pretend_card
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.evaluator import Evaluator
from pcinterp.games.play import Play
from pcinterp.networks import BACKBONES
from pcinterp.networks.recognition import recognise
from pcinterp.networks.staged import StagedPath
from pcinterp.ops import backend
from pcinterp.pipeline import workers
from tests.networks import lookalikes as like
from tests.networks import searches
from tests.support import FEW_POSES, Pooled, cloud, coalitions_of_every_size, small_network

TWINS = {
    "pointnet": lambda: like.with_t_nets(2),
    "random start": lambda: like.hierarchical(searches.farthest_from_random),
    "dgcnn": like.edge_network,
    "pyg pointnet++": like.pyg_pointnet2,
}


class OnItsDevice(torch.nn.Module):
    """Our look-alikes make their constants on the default device."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, points):
        with points.device:
            return self.network(points)


def some_play(size=60):
    """One pose that is worth sorting for, and one that is not."""
    poses, coalitions = torch.stack([cloud(size), 2 * cloud(size)]), coalitions_of_every_size(6, 6)
    return Play.every(poses, torch.arange(size) % 6, coalitions).only(slice(0, 45))


def test_the_card_refuses_a_mix_and_notes_a_wait():
    with pretend_card() as card:
        x = torch.arange(3.0).to(CARD, non_blocking=True) * 2
        assert not card.waits
        with pytest.raises(RuntimeError, match="mixes the host and the device"):
            x + torch.ones(3)
        for waiting in (x.cpu, x.nonzero, x.sum().item, lambda: x[[0, 1]], lambda: x[x > 0], lambda: x.new_tensor([1])):
            card.waits.clear()
            waiting()
            assert card.waits
        assert x.tolist() == [0, 2, 4]


@pytest.mark.parametrize("arch", BACKBONES)
def test_a_backbones_triton_route_never_waits_and_moves_little_memory(arch):
    pytest.importorskip("triton")
    card = traffic.counted(arch, coalitions := 1024)
    assert not card.waits
    assert card.traffic.total() / coalitions / 2**20 < 1.03 * traffic.TARGETS.get(arch, 8.3)  # the chunks are not full


@pytest.mark.parametrize("name", TWINS)
def test_a_twins_triton_route_never_waits(name):
    pytest.importorskip("triton")
    twin = recognise(pcinterp.wrap(like.awake(TWINS[name]())), cloud(60), lambda: torch.manual_seed(0))
    path = StagedPath(twin.logits, backend(CARD, "triton"), torch.float16, CARD)
    with pretend_card(with_values=False) as card:
        assert len(CollapsedScorer(path, CARD, "triton", torch.float16, None).logits(some_play())) == 45
    assert not card.waits


@pytest.mark.parametrize("name", [*BACKBONES, *(f"twin: {name}" for name in TWINS), "dense"])
def test_a_network_on_the_card_gets_its_route_and_its_numbers_without_waiting(name, caplog):
    twin = TWINS.get(name.removeprefix("twin: ")) if ":" in name else None
    network = OnItsDevice(like.awake(twin())) if twin else Pooled().eval() if name == "dense" else small_network(name)
    play, fast = some_play(), name != "dense"
    expected = Evaluator(network, cloud(60), fast)
    expected.check([play.only(slice(3, 5))])
    (expected,) = expected.logits([play])
    with pretend_card() as card:
        evaluator = Evaluator(network.to(CARD), cloud(60), fast)
        evaluator.check([play.only(slice(3, 5))])
        assert evaluator.route == ("collapsed" if fast else "dense"), evaluator.describe_route()
        card.waits.clear()
        logits = evaluator.scorer.logits(play)
        assert not card.waits
        torch.testing.assert_close(logits.cpu(), expected, atol=1e-3, rtol=1e-3)
    assert not [record for record in caplog.records if record.levelno > logging.INFO]


def analysed(network):
    clouds, poses = [cloud(40, seed) for seed in range(3)], FEW_POSES | {"scale_steps": 90}
    settings = {"regions": 8, "budget": 100, "preset": "monitor", "transforms": ["scale", "rotation"], "poses": poses}
    return pcinterp.analyze(network, clouds, [0, 1, 2], interactions=False, **settings)


def assert_same_attributions(found, expected):
    for ours, theirs in zip(found.clouds, expected.clouds, strict=True):
        for name, own in ours.transforms.items():
            for field in ("shapley", "stderr", "draws"):
                np.testing.assert_allclose(getattr(own, field), getattr(theirs.transforms[name], field), atol=2e-5)


def test_an_analysis_fills_in_its_tables_together_and_waits_only_for_results(monkeypatch, caplog):
    network, batches, vmap = Pooled().eval(), [], torch.vmap
    expected = analysed(network)
    monkeypatch.setattr(torch, "vmap", lambda one: lambda *tables: batches.append(len(tables[0])) or vmap(one)(*tables))
    with pretend_card() as card:
        assert_same_attributions(analysed(network.to(CARD)), expected)
    assert batches == [3] and "failed" not in caplog.text
    assert not [wait for wait in card.waits if wait.endswith(("_filled", "fitted", "estimate", "errors", "logits"))]


def test_the_next_call_is_queued_before_the_last_is_waited_for(monkeypatch):
    events, queue = [], workers.queue

    def noting(evaluator, pieces):
        events.append("queued")
        wait = queue(evaluator, pieces)
        return lambda: events.append("waited") or wait()

    monkeypatch.setattr(workers, "queue", noting)
    with pretend_card():
        analysed(Pooled().eval().to(CARD))
    assert events[:3] == ["queued", "queued", "waited"]


def test_the_host_fills_in_where_the_card_cannot(monkeypatch, caplog):
    network = Pooled().eval()
    expected = analysed(network)
    monkeypatch.setattr(torch, "vmap", lambda one: torch.ones(2) @ torch.ones(3))
    with pretend_card():
        assert_same_attributions(analysed(network.to(CARD)), expected)
    assert caplog.text.count("so the CPU does it") == 1
