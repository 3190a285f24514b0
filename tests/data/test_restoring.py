import sys

import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning import LightningModule, Trainer

from datamodules import CloudData, ModelNet, ScanObjectNN, ShapeNetPart
from pcinterp import InputError
from pcinterp.data.catalogue import MODELNET10
from tests.data.test_benchmarks import scans
from tests.data.test_layouts import listed, off_archive, shapenet
from tests.support import ROOT

RELEASED = ROOT / "tests/formats/1/network.ckpt"


class Mine(CloudData):
    def __init__(self, weights=np.ones(3)):  # noqa: B008
        super().__init__(num_points=40)


def checkpoint_of(data, path):
    trainer = Trainer(accelerator="cpu", logger=False)
    trainer.strategy.connect(LightningModule())
    trainer.datamodule = data
    trainer.save_checkpoint(path)
    return path


@pytest.mark.parametrize(
    ("kind", "write", "variant"),
    [(CloudData, scans, "PB_T25"), (ScanObjectNN, scans, "OBJ_BG"), (ShapeNetPart, shapenet, 16), (ModelNet, None, 10)],
)
def test_a_checkpoint_gives_back_the_run_s_data(tmp_path, monkeypatch, kind, write, variant):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "copy") if write else off_archive(tmp_path / "copy/ModelNet10")
    data = kind("copy", variant=variant, num_points=np.int64(24), batch_size=3, split_seed=5, up="x")
    path, names = checkpoint_of(data, tmp_path / "a.ckpt"), data.splits["val"].names
    assert torch.load(path, weights_only=True)["datamodule_hyper_parameters"]["num_points"] == 24
    assert kind.load_from_checkpoint(path).hparams == data.hparams
    monkeypatch.chdir(tmp_path / "copy")
    again = CloudData.load_from_checkpoint(path, batch_size=7)
    assert type(again) is kind and again.batch_size == 7 and again.provenance == data.provenance
    assert again.splits["val"].names == names


def test_a_subclass_comes_back(tmp_path):
    assert type(CloudData.load_from_checkpoint(checkpoint_of(Mine(), tmp_path / "a.ckpt"))) is Mine


def released(folder, classes, up="z"):
    content = torch.load(RELEASED, weights_only=True)
    content["pcinterp"] |= {"classes": list(classes), "validation": {"val_fraction": 0.5, "split_seed": 3}}
    content["pcinterp"]["preprocessing"]["up"] = up
    (folder / "checkpoints").mkdir()
    torch.save(content, folder / "checkpoints/last.ckpt")
    return folder / "checkpoints/last.ckpt"


def test_a_released_checkpoint_of_a_known_data_set(tmp_path):
    stored = torch.load(RELEASED, weights_only=True)["pcinterp"]
    data = CloudData.load_from_checkpoint(RELEASED)
    assert data.root == "shapes" and data.provenance == {key: stored[key] for key in ("preprocessing", "validation")}
    path = released(tmp_path, MODELNET10)
    data = CloudData.load_from_checkpoint(path)
    assert (type(data), data.root, data.variant, data.requested.num_points) == (ModelNet, "data", 10, 24)
    listed(tmp_path / "copy", np.save)  # which has y up
    data = ModelNet.load_from_checkpoint(path, root=tmp_path / "copy")
    assert (data.splits["val"].up, data.provenance["preprocessing"]["up"]) == ("y", "z")


def test_a_released_checkpoint_takes_its_root_from_the_run_s_config(tmp_path, logged):
    path = released(tmp_path, ["x", "y"])
    with pytest.raises(InputError, match="give `root`"):
        CloudData.load_from_checkpoint(path)
    assert CloudData.load_from_checkpoint(path, root="shapes").classes and "not those" in logged()[0]
    config = {"data": {"class_path": "this.Data", "init_args": {"root": "mine", "batch_size": 5, "split_seed": 1}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    data = CloudData.load_from_checkpoint(path)
    assert (data.root, data.batch_size, data.validation) == ("mine", 5, {"val_fraction": 0.5, "split_seed": 3})
    assert "this" not in sys.modules


def test_a_checkpoint_with_code_in_it_is_refused(tmp_path):
    torch.save({"datamodule_hyper_parameters": {"root": tmp_path}}, tmp_path / "a.ckpt")
    with pytest.raises(InputError, match="more than weights"):
        CloudData.load_from_checkpoint(tmp_path / "a.ckpt", weights_only=False)
