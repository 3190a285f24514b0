"""``load_from_checkpoint``, and the module under a Trainer of one's own."""

import io
import sys

import numpy as np
import pytest
import pytorch_lightning
import torch
import yaml

import pcinterp
from datamodules import CloudData
from lightning_modules import AdversarialClassifier, Classifier
from tests.support import ROOT, SMALL, Pooled, cloud
from tests.training.helpers import SampleData, make_trainer

RELEASED = ROOT / "tests/formats/1/network.ckpt"
CLOUDS = torch.stack([cloud(32, seed) for seed in range(3)])


def trained(module, path, callbacks=(), data=None, epochs=1, **options):
    trainer = make_trainer(path.parent, list(callbacks), max_epochs=epochs, limit_train_batches=2, limit_val_batches=0)
    trainer.fit(module, data or CloudData(num_points=32, batch_size=4), **options)
    trainer.save_checkpoint(path)
    return module.eval()


def test_a_module_comes_back_with_its_arguments(tmp_path):
    arguments = {"options": SMALL["pointnet"], "lr": np.float32(0.25), "optimizer": "sgd", "rotation_attack": (1, 1, 1)}
    trained(Classifier(options=SMALL["pointnet"]), start := tmp_path / "start.ckpt")
    module = trained(AdversarialClassifier(**arguments, init_from=start), path := tmp_path / "a.ckpt")
    start.unlink()
    again = AdversarialClassifier.load_from_checkpoint(path, max_angle=0.5).eval()
    assert again.hparams == module.hparams | {"init_from": None, "max_angle": 0.5} and again.lr == 0.25
    assert torch.equal(again(CLOUDS), module(CLOUDS)) and again.origin.classes == CloudData().classes
    assert torch.equal(
        Classifier.load_from_checkpoint(io.BytesIO(path.read_bytes()), "cpu").eval()(CLOUDS), module(CLOUDS)
    )
    with pytest.raises(pcinterp.InputError, match="holds a pointnet network, not gcnn"):
        Classifier.load_from_checkpoint(path, arch="gcnn", options={})


def test_a_released_checkpoint(tmp_path):
    module = Classifier.load_from_checkpoint(RELEASED).eval()
    assert torch.equal(module(CLOUDS), pcinterp.load_network(RELEASED)(CLOUDS)) and module.num_classes == 6
    report = pcinterp.analyze(module, "shapes", regions=3, clouds=1, transforms=["scale"], allow_low_accuracy=True)
    assert report.description["network"]["arch"] == "gcnn" and len(report.clouds[0].points) == 24

    content = torch.load(RELEASED, weights_only=True)
    optimizer = torch.optim.AdamW(module.parameters(), 0.3, weight_decay=0.2)
    (tmp_path / "checkpoints").mkdir()
    torch.save(content | {"optimizer_states": [optimizer.state_dict()]}, path := tmp_path / "checkpoints/last.ckpt")
    config = {
        "model": {"class_path": "this.Model", "init_args": {"max_shift": 0.7, "arch": "this:s", "init_from": "x"}}
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    module = Classifier.load_from_checkpoint(path)
    assert (module.optimizer_name, module.lr, module.weight_decay, module.max_shift) == ("adamw", 0.3, 0.2, 0.7)
    assert module.init_from is None and "this" not in sys.modules


def test_nothing_that_a_file_names_is_imported(tmp_path):
    module = trained(Classifier("tests.support:Pooled", {"classes": 6}), path := tmp_path / "a.ckpt")
    content = torch.load(path, weights_only=True)
    content["pcinterp"]["arch"] = content["hyper_parameters"]["arch"] = "this:s"
    content["hyper_parameters"]["_instantiator"] = "this.s"
    torch.save(content, path)
    with pytest.raises(pcinterp.InputError, match="name it with `arch`"):
        Classifier.load_from_checkpoint(path)
    again = Classifier.load_from_checkpoint(path, arch="tests.support:Pooled").eval()
    assert torch.equal(again(CLOUDS), module(CLOUDS)) and "this" not in sys.modules

    torch.save(content | {"extra": tmp_path}, path)
    with pytest.raises(pcinterp.InputError, match="more than weights"):
        Classifier.load_from_checkpoint(path, weights_only=False)
    torch.save(Pooled().state_dict(), path)
    with pytest.raises(pcinterp.InputError, match="not written by"):
        Classifier.load_from_checkpoint(path)


@pytest.mark.parametrize("kind", ["WeightAveraging", "StochasticWeightAveraging"])
def test_callbacks_meet_a_whole_network(tmp_path, kind):
    averaging = getattr(pytorch_lightning.callbacks, kind)(*[0.01, 1] * kind.startswith("Stochastic"))
    module = trained(Classifier(options=SMALL["pointnet"]), path := tmp_path / "a.ckpt", [averaging])
    assert torch.equal(pcinterp.load_network(path)(CLOUDS), module(CLOUDS)) and module.trainer.callbacks == [averaging]


def test_a_data_module_may_have_arguments_of_the_same_names(tmp_path):
    data = SampleData()
    data.save_hyperparameters({"max_shift": 9})
    logger = pytorch_lightning.loggers.CSVLogger(tmp_path)
    trainer = make_trainer(tmp_path, [], max_steps=1, logger=logger, log_every_n_steps=1)
    trainer.fit(Classifier(options=SMALL["pointnet"], num_classes=3, lr=0.5), data)
    assert logger.experiment.hparams["lr"] == 0.5


def test_resuming_applies_a_setting_or_refuses_it(tmp_path):
    def resumed(data=None, **arguments):
        module = Classifier(options=SMALL["pointnet"], **{"decay_epochs": 1} | arguments)
        return trained(module, tmp_path / "b.ckpt", data=data, epochs=2, ckpt_path=path).trainer.optimizers[0]

    trained(Classifier(options=SMALL["pointnet"], decay_epochs=1), path := tmp_path / "a.ckpt")
    (group,) = resumed(lr=0.5, weight_decay=0.25).param_groups
    assert (group["lr"], group["weight_decay"]) == pytest.approx((0.5 * 0.7**2, 0.25))
    with pytest.raises(pcinterp.InputError, match="adam, which cannot become adamw"):
        resumed(optimizer="adamw")
    with pytest.raises(pcinterp.InputError, match="split_seed=0, which cannot become 1"):
        resumed(CloudData(num_points=32, split_seed=1))
