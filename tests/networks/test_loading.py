import os

import pytest
import torch

import pcinterp
from benchmarks.textbook import TEXTBOOK
from pcinterp.networks import BACKBONES, build_backbone
from tests.support import cloud, enliven, save_checkpoint, small_network


@pytest.fixture(scope="module")
def gcnn_file(tmp_path_factory):
    torch.save(TEXTBOOK["gcnn"](4).state_dict(), path := tmp_path_factory.mktemp("weights") / "gcnn.t7")
    return path


@pytest.mark.parametrize("arch", BACKBONES)
def test_released_layout_gives_the_textbook_logits(arch, tmp_path):
    textbook = TEXTBOOK[arch](7).eval()
    for name, tensor in textbook.state_dict().items():
        if "bn" in name and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if name.endswith(("var", "weight")) else tensor.uniform_(-0.1, 0.1)
    torch.save({f"module.{key}": value for key, value in textbook.state_dict().items()}, tmp_path / "net.t7")
    network, points = pcinterp.load_network(tmp_path / "net.t7", arch), cloud(600)[None]
    assert not network.training
    with torch.no_grad():
        torch.testing.assert_close(network(points), textbook(points), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("arch", BACKBONES)
def test_a_cloud_scores_the_same_alone_and_in_a_batch(arch):
    network, clouds = small_network(arch), torch.stack([cloud(seed=seed) for seed in range(3)])
    with torch.no_grad():
        assert torch.equal(network(clouds), network(clouds))
        torch.testing.assert_close(network(clouds)[1:2], network(clouds[1:2]), atol=1e-4, rtol=1e-4)


def test_pointconv_is_invariant_to_translation():
    network = small_network("pointconv")
    torch.testing.assert_close(network(cloud()[None]), network(cloud()[None] + 0.5), atol=1e-3, rtol=1e-3)


def test_edge_convolution_agrees_between_its_training_and_eval_forms():
    layer, x, neighbours = enliven(build_backbone("gcnn")).edges[0], cloud(400)[None], torch.randint(400, (1, 400, 20))
    trained = layer.train()(x, neighbours)  # with momentum 1, this batch's statistics become the running ones
    torch.testing.assert_close(layer.eval()(x, neighbours), trained, atol=1e-3, rtol=1e-3)


def test_dgcnn_or_gcnn_is_not_guessed(gcnn_file):
    with pytest.raises(pcinterp.InputError, match="could be dgcnn or gcnn"):
        pcinterp.load_network(gcnn_file)
    with pytest.raises(pcinterp.InputError, match="not pointnet"):
        pcinterp.load_network(gcnn_file, "pointnet")


def test_assumed_settings_are_printed_and_can_be_given(gcnn_file, caplog):
    assert pcinterp.load_network(gcnn_file, "gcnn").k == 20
    assert "k=20" in caplog.text
    assert pcinterp.load_network(gcnn_file, "gcnn", k=7).k == 7
    with pytest.raises(pcinterp.InputError, match="radii"):
        pcinterp.load_network(gcnn_file, "gcnn", radii=[1])


def test_opening_a_file_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weights": Payload()}, tmp_path / "net.t7")
    with pytest.raises(pcinterp.InputError, match="holds no weights"):
        pcinterp.load_network(tmp_path / "net.t7")
    torch.save(
        {"state_dict": {}, "pcinterp": {"format": 1, "arch": "os:mkdir", "options": {"path": str(tmp_path / "ran")}}},
        tmp_path / "net.ckpt",
    )
    with pytest.raises(pcinterp.InputError, match="only imported if you name it"):
        pcinterp.load_network(tmp_path / "net.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("keep", [0, 0.001, 0.5])
def test_a_damaged_file_is_named(tmp_path, keep):
    path = save_checkpoint(tmp_path / "net.ckpt")
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(pcinterp.InputError, match=r"net\.ckpt: damaged"):
        pcinterp.load_network(path)
