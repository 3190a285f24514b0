"""Recognition and checkpoints through the entry points that users call."""

from argparse import Namespace
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from torch import nn

import pcinterp
from pcinterp.cli import main
from tests.networks import lookalikes as like
from tests.networks import published, searches
from tests.support import SHARED, cloud, coalitions_of_every_size, needs_shared, small_network, summary_of

NETWORKS = {
    "pointnet": lambda: like.with_t_nets(2),
    "random start": lambda: like.hierarchical(searches.farthest_from_random),
    "dgcnn": like.edge_network,
    "pyg pointnet++": like.pyg_pointnet2,
    "pyg dgcnn": like.pyg_dgcnn,
}


def assert_same_game(network, points, route="collapsed"):
    fast, dense = (pcinterp.RegionGame(network, points, 1, 6, fast=fast) for fast in (True, False))
    assert fast.route == route, fast.evaluator.describe_route()
    found, expected = fast(coalitions := coalitions_of_every_size(6)), dense(coalitions)
    assert (found - expected).abs().max() < 5e-3 * expected.std()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_game_finds_the_fast_path(name):
    assert_same_game(like.awake(NETWORKS[name]()), cloud(60))


def test_an_analysis_with_normals_and_a_random_start_gives_the_dense_figures():
    network = like.awake(like.hierarchical(searches.farthest_from_random, channels=6, counts=(8,)))
    points = torch.cat([cloud(40), nn.functional.normalize(cloud(40, 1))], 1)[None]
    settings = {"transforms": ["scale"], "interactions": False, "num_regions": 3}
    fast, dense = (pcinterp.analyze(network, points, [0], fast=fast, **settings).summary() for fast in (True, False))
    assert (fast["route"], dense["route"]) == ("collapsed", "dense")
    assert fast["sensitivity"]["scale"]["mean"] == pytest.approx(dense["sensitivity"]["scale"]["mean"], rel=1e-3)


def test_a_backbone_with_a_replaced_part_gets_its_own_numbers():
    network = small_network("pointnet")
    network.head[1] = nn.Hardtanh(-50, 50)  # it changes nothing here, but might at another pose
    game = pcinterp.RegionGame(network, cloud(), 1)
    assert "a PointNet with 2 T-Nets" in game.evaluator.describe_route()
    network.stem.append(nn.Hardtanh(-50, 50))
    assert_same_game(network, cloud(), "dense")


def test_the_command_on_a_training_scripts_checkpoint(tmp_path):
    weights = like.awake(published.turning_pointnet(6, 1)).state_dict()
    torch.save({"acc": np.float64(0.9), "args": Namespace(), "model_state_dict": weights}, tmp_path / "best.pth")
    np.savetxt(tmp_path / "scan.xyz", torch.cat([cloud(), nn.functional.normalize(cloud(seed=1))], 1))
    arguments = [
        tmp_path / "best.pth",
        tmp_path / "scan.xyz",
        "--out",
        tmp_path / "out",
        "--points",
        64,
        "--regions",
        4,
    ]
    main(["analyze", *map(str, arguments), "--transforms", "scale"])
    assert summary_of(tmp_path / "out")["route"] == "collapsed"


@needs_shared
def test_learning3ds_trained_pointnet(monkeypatch):
    monkeypatch.syspath_prepend(folder := SHARED / "public_models")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    model = resolve_name("learning3d.classifier:Classifier")(resolve_name("learning3d.pointnet:PointNet")(use_bn=True))
    model.eval().load_state_dict(torch.load(folder / "learning3d/best_model.t7", map_location="cpu"))
    data = np.load(SHARED / "data/modelnet40_sample.npz")
    points = torch.from_numpy(data["points"][:4, :1024, :3]).float()
    with torch.no_grad():
        logits = pcinterp.load_network(folder / "learning3d/best_model.t7")(points)
        torch.testing.assert_close(logits, model(points), atol=1e-3, rtol=1e-4)
    assert logits.argmax(1).tolist() == data["labels"][:4].tolist()
    assert_same_game(model, points[0])
