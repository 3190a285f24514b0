import pytest
import torch

import pcinterp
from tests.support import FEW_POSES, cloud, small_network

NAMES = ["</script><script>window.ran=1</script>", "=1+1", "../x", "a_b&c $\\x$"]
CLOUDS = torch.stack([cloud(seed=seed) for seed in range(4)]) * 3 + torch.tensor([5.0, 0, -2])


@pytest.fixture(scope="session")
def reports():
    """Two networks on clouds that are y up, off centre, and awkwardly named."""
    settings = {"names": NAMES, "classes": NAMES[:3], "regions": 7, "poses": FEW_POSES, "up": "y"}
    settings["transforms"] = ["rotation", "scale", "linearity"]
    return [pcinterp.analyze(small_network(seed=seed), CLOUDS, [0, 1, 2, 0], **settings) for seed in range(2)]


@pytest.fixture(scope="session")
def saved(reports, tmp_path_factory):
    root = tmp_path_factory.mktemp("results")
    folders = [root / "=first", root / "a_b&c $\\x$ <i>"]
    for report, folder in zip(reports, folders, strict=True):
        report.save(folder)
    pcinterp.compare(folders).save(root / "comparison")
    return root


@pytest.fixture
def without_images(monkeypatch):
    """PNG and PDF files are half the time of saving a comparison."""
    monkeypatch.setattr("pcinterp.presentation.comparison_page._write_images", lambda images, folder: None)
