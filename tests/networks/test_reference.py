"""The shared checkpoints against answers computed elsewhere, in float64."""

import csv

import numpy as np
import pytest
import torch

import pcinterp
from pcinterp.networks import BACKBONES
from tests.support import SHARED, needs_shared, reference_cloud

pytestmark = needs_shared


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("fast", [True, False], ids=["collapsed", "dense"])
@pytest.mark.parametrize("arch", BACKBONES)
def test_values(arch, fast, device):
    reference = np.load(SHARED / "reference/values.npz")
    network, errors = pcinterp.load_network(SHARED / f"checkpoints/{arch}.t7", arch).to(device), []
    some = slice(None, None, 1 if fast or device == "cuda" else 5)  # the dense path is slow on a CPU
    for i, name in enumerate(reference["names"]):
        points, label = reference_cloud(name)
        game = pcinterp.RegionGame(network, points, label, fast=fast, precision="float32")
        assert game.evaluator.route == ("collapsed" if fast else "dense")
        assert np.array_equal(game.regions, reference["regions"][i])
        with torch.no_grad():
            np.testing.assert_allclose(
                network(points[None].to(device))[0].cpu(), reference[f"{arch}_logits"][i], atol=1e-3
            )
        errors.append(np.abs(game(reference["coalitions"][some]).numpy() - reference[f"{arch}_values"][i, some]))
    if arch == "dgcnn":  # rounding can flip a near-tied neighbour
        assert np.quantile(errors, 0.95) < 1e-3 and np.max(errors) < 0.05
    else:
        assert np.max(errors) < 1e-3


@pytest.mark.cuda
@pytest.mark.parametrize("arch", BACKBONES)
def test_default_precision_moves_attributions_little(arch):
    network = pcinterp.load_network(SHARED / f"checkpoints/{arch}.t7", arch).cuda()
    games = (pcinterp.RegionGame(network, *reference_cloud("chair_0890"), precision=p) for p in ("auto", "float32"))
    default, full = (pcinterp.shapley(game).values for game in games)
    assert (default - full).norm() < 0.005 * full.norm()


def test_attributions_and_their_error_bars_on_a_trained_network():
    reference = np.load(SHARED / "reference/games.npz")
    network = pcinterp.load_network(SHARED / "checkpoints/pointnet.t7")
    for i in np.flatnonzero(reference["networks"] == "pointnet")[:2]:
        estimate = pcinterp.shapley(pcinterp.RegionGame(network, *reference_cloud(reference["names"][i])), 3100)
        error = estimate.values.numpy() - reference["shapley"][i]
        assert (error**2).sum() < reference["permutation_squared_error"][i] / 16
        assert 0.5 < np.linalg.norm(error) / estimate.stderr.norm() < 2


def test_final_sensitivities_are_those_of_the_reference():
    name, checkpoint = "chair_0890", SHARED / "checkpoints/gcnn.t7"
    settings = {"arch": "gcnn", "names": [name], "transforms": ["scale", "scattering"], "interactions": False}
    summary = pcinterp.analyze(checkpoint, SHARED / "data/modelnet10", **settings).summary()
    with (SHARED / "reference/metrics.csv").open() as file:
        rows = {
            row["transform"]: row for row in csv.DictReader(file) if (row["network"], row["name"]) == ("gcnn", name)
        }
    assert summary["route"] == "collapsed"
    for transform in settings["transforms"]:
        for measure in ("sensitivity", "non_smoothness"):
            assert summary[measure][transform]["mean"] == pytest.approx(float(rows[transform][measure]), rel=0.12)
