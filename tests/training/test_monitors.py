"""Checkpoints, early stops and schedulers that monitor one of the analysis' keys."""

import math
from datetime import timedelta

import lightning.pytorch
import pytest
import pytorch_lightning
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, WeightAveraging

import pcinterp
from pcinterp.presentation.logged import figures, scalars
from tests.support import assert_same
from tests.training.helpers import KEY, Rows, fit, make_callback, make_module, make_trainer, score_of


@pytest.mark.parametrize(
    ("saving", "training", "steps"),
    [
        ({}, {"max_epochs": 2}, [3, 6]),
        ({}, {"max_steps": 4}, [3, 4]),
        ({"every_n_epochs": 2}, {"max_epochs": 3}, [6]),
        ({"every_n_train_steps": 2}, {"max_epochs": 2}, [2, 4, 6]),
        ({"every_n_train_steps": 1}, {"max_epochs": 1, "accumulate_grad_batches": 2}, [1, 2]),
        ({"every_n_train_steps": 3}, {"max_epochs": 2, "val_check_interval": 0.4}, [3, 6]),
        ({}, {"max_epochs": 1, "val_check_interval": 2}, [2]),
        ({}, {"max_epochs": 4, "check_val_every_n_epoch": 2}, [6, 12]),
    ],
    ids=str,
)
def test_a_checkpoint_gets_the_score_of_its_own_weights(tmp_path, saving, training, steps):
    best = ModelCheckpoint(tmp_path, monitor=KEY, save_top_k=-1, **saving)
    trainer = make_trainer(tmp_path, [make_callback(20), best], logger=Rows(), log_every_n_steps=1, **training)
    fit(trainer, make_module())
    assert [torch.load(path, weights_only=True)["global_step"] for path in best.best_k_models] == steps
    assert_same([float(score) for score in best.best_k_models.values()], list(map(score_of, best.best_k_models)))
    assert [step + 1 for _, step in trainer.logger.when()][:-1] == steps  # and then the final analysis


@pytest.mark.parametrize("package", [pytorch_lightning, lightning.pytorch])
def test_last_is_the_last_and_an_early_stop_counts_validations(tmp_path, package):
    def training_step(self, batch, index):  # the score never improves
        return 0 * self.model.head.bias.sum()

    stopping = package.callbacks.EarlyStopping(KEY, patience=2)
    best = package.callbacks.ModelCheckpoint(tmp_path, "best", monitor=KEY, save_last=True)
    trainer = make_trainer(tmp_path, [stopping, best, callback := make_callback(5)], package, max_epochs=9)
    given = list(trainer.callbacks)
    fit(trainer, make_module(package, training_step=training_step))
    first, last = (torch.load(tmp_path / f"{name}.ckpt", weights_only=True) for name in ("best", "last"))
    assert (first["epoch"], last["epoch"], last["callbacks"][stopping.state_key]["wait_count"]) == (0, 2, 2)
    assert trainer.callbacks == given and callback.report and len(list(tmp_path.glob("*.ckpt"))) == 2


def test_a_scheduler_gets_a_fresh_score_whenever_it_steps(tmp_path):
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), 0.05)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": KEY}}

    def lr_scheduler_step(self, scheduler, metric):
        seen.append([float(metric), score_of(self)])

    seen, module = [], make_module(configure_optimizers=configure_optimizers, lr_scheduler_step=lr_scheduler_step)
    fit(make_trainer(tmp_path, [make_callback(5)], max_epochs=3, check_val_every_n_epoch=2), module)
    assert len(seen) == 3
    assert_same(*map(list, zip(*seen, strict=True)))


def test_a_figure_by_itself_is_that_of_the_whole_analysis(tmp_path):
    keys = ["interaction/original_lowest_order", "non_smoothness/scale"]
    for key in keys:
        best = ModelCheckpoint(tmp_path, monitor=key)
        callback = make_callback(5, transforms=["rotation", "scale"], interactions=True)
        trainer = make_trainer(tmp_path, [callback, best], max_epochs=1, logger=Rows(), log_every_n_steps=1)
        fit(trainer, make_module())
        assert_same(float(best.best_model_score), scalars(callback.report)[key])
        assert len(trainer.logger.when(key)) == 2 and len(trainer.logger.when(KEY)) == 1
    assert scalars(callback.report).keys() == figures(["rotation", "scale"], True).keys()


@pytest.mark.parametrize("mode", ["min", "max"])
def test_a_failed_score_neither_wins_nor_stops_the_run(tmp_path, mode):
    callback = make_callback(5, network=lambda module: None if module.global_step in (3, 9) else module)
    best = ModelCheckpoint(tmp_path, "best", monitor=KEY, mode=mode)
    stopping = [EarlyStopping(KEY, mode=mode)] * (mode == "max")
    fit(trainer := make_trainer(tmp_path, [callback, best, *stopping], max_epochs=3), make_module())
    assert trainer.global_step == 9 and torch.load(best.best_model_path, weights_only=True)["epoch"] == 1
    assert math.isfinite(best.best_model_score) and KEY not in trainer.callback_metrics


@pytest.mark.parametrize(
    ("others", "message"),
    [
        (lambda: [EarlyStopping("sensitivity/rotations")], "nearest is 'sensitivity/rotation'"),
        (lambda: [ModelCheckpoint(monitor="interaction/original_lowest_order")], "does not give"),
        (lambda: [ModelCheckpoint(monitor=KEY, train_time_interval=timedelta(hours=1))], "no set step"),
        (lambda: [ModelCheckpoint(monitor=KEY, every_n_train_steps=2), WeightAveraging()], "averaged weights"),
    ],
)
def test_a_monitor_that_cannot_be_served_is_refused_at_once(tmp_path, others, message):
    trainer = make_trainer(tmp_path, [make_callback(), *others()], max_epochs=1)
    with pytest.raises(pcinterp.InputError, match=message):
        fit(trainer, make_module())
    assert trainer.global_step == 0
