import random

import lightning.pytorch
import numpy as np
import pytest
import pytorch_lightning
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader as GraphLoader

import pcinterp
from tests.support import FEW_POSES, Pooled, assert_same, cloud

KEY = "sensitivity/rotation"
SAMPLES = [(cloud(40, seed), seed // 4) for seed in range(12)]


class Jittered(list):
    def __getitem__(self, index):
        points, label = super().__getitem__(index)
        return points + 0.01 * (torch.randn(40, 3) + np.random.rand() + random.random()), label


def make_module(package=pytorch_lightning):
    class Module(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Pooled()

        def forward(self, points):
            return self.model(points.pos.view(-1, 40, 3) if isinstance(points, Data) else points)

        def training_step(self, batch, index):
            return F.cross_entropy(self(batch[0]), batch[1])

        def validation_step(self, batch, index):
            pass

        test_step = validation_step

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    pytorch_lightning.seed_everything(0, verbose=False)
    return Module()


def make_callback(every_n_epochs=1, **options):
    small = {
        "clouds": 3,
        "transforms": ["rotation"],
        "interactions": False,
        "settings": {"num_regions": 5, "poses": FEW_POSES},
        "save": False,
    }
    return pcinterp.AnalysisCallback(every_n_epochs, **small | options)


def make_trainer(root, callbacks, package=pytorch_lightning, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    checkpoints = any(hasattr(callback, "save_top_k") for callback in callbacks)
    return package.Trainer(
        default_root_dir=root, callbacks=callbacks, enable_checkpointing=checkpoints, **quiet | options
    )


def fit(trainer, module, samples=SAMPLES, **options):
    trainer.fit(module, DataLoader(samples, 4, shuffle=True), DataLoader(samples, 4), **options)
    return module


class History(pytorch_lightning.Callback):
    def __init__(self):
        self.scores = []

    def on_validation_end(self, trainer, module):
        if KEY in trainer.callback_metrics:
            self.scores.append((trainer.current_epoch, float(trainer.callback_metrics[KEY])))


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("package", [pytorch_lightning, lightning.pytorch])
def test_training_is_bit_identical_with_and_without_it(tmp_path, package, precision, caplog):
    callback, states = make_callback(), []
    for callbacks in ([], [callback]):
        trainer = make_trainer(tmp_path, callbacks, package, max_epochs=2, precision=precision)
        states.append(fit(trainer, make_module(package), Jittered(SAMPLES)).state_dict())
    assert all(map(torch.equal, states[0].values(), states[1].values()))
    assert [result.label for result in callback.report.clouds] == [0, 1, 2] and trainer.callback_metrics[KEY] > 0


def test_every_form_of_batch_gives_the_same_numbers(tmp_path):
    module = make_module()
    expected = pcinterp.analyze(
        module, [SAMPLES[i][0] for i in (0, 4, 8)], [0, 1, 2], "monitor", num_regions=5, poses=FEW_POSES
    ).summary()
    cases = [
        (DataLoader(SAMPLES, 5, shuffle=True), {}),
        (DataLoader([{"points": points, "label": label} for points, label in SAMPLES], 5), {"network": "model"}),
        (GraphLoader([Data(pos=points, y=label) for points, label in SAMPLES], 5), {}),
        (DataLoader([(points.T, label) for points, label in SAMPLES], 5), {"network": lambda m: lambda x: m(x.mT)}),
        (DataLoader([sample[::-1] for sample in SAMPLES], 5), {"unpack": lambda batch: batch[::-1]}),
    ]
    for loader, options in cases:
        trainer = make_trainer(tmp_path, [make_callback(**options)])
        assert_same(
            trainer.validate(module, loader, verbose=False)[0][KEY], expected["sensitivity"]["rotation"]["mean"]
        )
    assert f"test_{KEY}" in trainer.test(module, loader, verbose=False)[0]


def test_monitors_see_only_fresh_scores(tmp_path):
    callbacks = pytorch_lightning.callbacks
    checkpoint, history = callbacks.ModelCheckpoint(tmp_path, monitor=KEY, save_top_k=2), History()
    stopping = callbacks.EarlyStopping(KEY, patience=2, min_delta=10)
    trainer = make_trainer(tmp_path, [make_callback(3), history, checkpoint, stopping], max_epochs=20)
    module = fit(trainer, make_module())
    assert [epoch for epoch, _ in history.scores] == [2, 5, 8] and (checkpoint.save_top_k, stopping.strict) == (2, True)
    assert len(checkpoint.best_k_models) == 2
    for path, score in checkpoint.best_k_models.items():
        assert_same(
            make_trainer(tmp_path, [make_callback()]).validate(module, DataLoader(SAMPLES), path, False)[0][KEY],
            float(score),
        )


def test_it_resumes_with_the_run(tmp_path):
    histories = History(), History()
    fit(make_trainer(tmp_path, [make_callback(2), histories[0]], max_epochs=6, val_check_interval=1), make_module())
    fit(trainer := make_trainer(tmp_path, [make_callback(2)], max_epochs=3), make_module())
    trainer.save_checkpoint(tmp_path / "third.ckpt")
    fit(
        make_trainer(tmp_path, [make_callback(2), histories[1]], max_epochs=6),
        make_module(),
        ckpt_path=tmp_path / "third.ckpt",
    )
    assert [[epoch for epoch, _ in history.scores] for history in histories] == [[1, 3, 5], [3, 5]]


def test_everything_is_restored_after_an_exception(tmp_path):
    module, callback, seen = make_module(), make_callback(), {}

    def failing(points):
        module.model.norm.running_mean += torch.rand(16)
        module.model.drop.train()
        raise RuntimeError("broken")

    class Before(pytorch_lightning.Callback):
        def on_validation_epoch_end(self, trainer, module):
            seen["state"] = torch.get_rng_state()

    callback.network = lambda module: failing
    with pytest.raises(pcinterp.InputError, match="broken"):
        make_trainer(tmp_path, [Before(), callback]).validate(module, DataLoader(SAMPLES))
    assert torch.equal(seen["state"], torch.get_rng_state())
    assert not module.model.norm.running_mean.any() and not module.model.drop.training


def test_a_misspelt_monitor_is_refused(tmp_path):
    stopping = pytorch_lightning.callbacks.EarlyStopping("sensitivity/rotations")
    with pytest.raises(pcinterp.InputError, match="rotations"):
        fit(make_trainer(tmp_path, [make_callback(), stopping], max_epochs=1), make_module())
