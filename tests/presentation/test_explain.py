import logging

import numpy as np
import pytest
import torch
import trimesh
from torch_geometric.data import Data

import pcinterp
from tests.support import cloud, save_checkpoint, save_clouds, small_network


def by_mean_height(clouds):
    height = clouds[..., 2].mean(1)
    return torch.stack([height, torch.zeros_like(height)], 1)


@pytest.mark.parametrize("regions", [5, 32, torch.arange(96) % 3])
def test_the_values_of_an_additive_network(regions):
    """An absent point moves to the mean, so each point adds its height above the mean, over their number."""
    points = cloud() + 1
    found = pcinterp.explain(by_mean_height, points, 0, regions=regions)
    expected = np.bincount(found.regions, points[:, 2] - 1) / 96
    assert found.values == pytest.approx(expected, abs=1e-5) and found.stderr.max() < 1e-5
    assert pcinterp.explain(by_mean_height, points, 1, regions=regions).values == pytest.approx(-expected, abs=1e-5)


def test_every_way_to_give_the_network_and_the_cloud(tmp_path, caplog):
    checkpoint, data = save_checkpoint(tmp_path / "net.ckpt"), save_clouds(tmp_path / "data.npz")
    np.savetxt(tmp_path / "scan.xyz", cloud(seed=2) * 1000 + 7)
    with caplog.at_level(logging.INFO, "pcinterp"):
        found = pcinterp.explain(small_network(), cloud(seed=2), 1, regions=6)
    assert "by the collapsed path" in caplog.text and found.route == "collapsed"
    for source, more in (
        (cloud(seed=2).numpy(), {"label": "b", "fast": False}),
        (Data(pos=cloud(seed=2), y=torch.tensor([1])), {}),
        (tmp_path / "scan.xyz", {"label": "b"}),
        (data, {"name": "n2"}),
    ):
        assert pcinterp.explain(checkpoint, source, regions=6, **more).values == pytest.approx(found.values, abs=1e-3)
    for several in (data, torch.stack([cloud(), cloud(seed=1)])):
        with pytest.raises(pcinterp.InputError, match="takes one cloud"):
            pcinterp.explain(checkpoint, several)


def test_it_shows_and_saves_itself(tmp_path):
    found = pcinterp.explain(by_mean_height, cloud() + 1, regions=4, class_names=["$\\tall$", "flat"])
    assert repr(found).startswith("Explanation(4 regions, for class $\\tall$, predicted $\\tall$")
    assert found._repr_png_()[0][1:4] == b"PNG" and found.to_frame().shapley.tolist() == found.values.tolist()
    found.to_ply(tmp_path / "new/cloud.ply")
    red, _, blue, _ = trimesh.load(tmp_path / "new/cloud.ply").colors.T.astype(int)
    assert np.array_equal(red > blue, found.values[found.regions] > 0)
