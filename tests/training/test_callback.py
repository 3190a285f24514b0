import random
import sys

import fsspec
import lightning.pytorch
import lightning.pytorch.cli
import numpy as np
import pytest
import pytorch_lightning
import pytorch_lightning.cli
import torch
import torch.nn.functional as F
from pytorch_lightning import strategies
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader as GraphLoader

import pcinterp
from tests.support import Extent, Pooled, assert_same, long_clouds, summary_of
from tests.training.helpers import (
    KEY,
    SAMPLES,
    SETTINGS,
    Rows,
    SampleData,
    fit,
    make_callback,
    make_module,
    make_trainer,
    score_of,
)

PACKAGES = [pytorch_lightning, lightning.pytorch]


class Jittered(list):
    def __getitem__(self, index):
        points, label = super().__getitem__(index)
        return points + 0.01 * (torch.randn(40, 3) + np.random.rand() + random.random()), label


class Lazy(Pooled):
    def __init__(self):
        super().__init__()
        self.head = nn.LazyLinear(3)


def validate(root, module, loader, **options):
    trainer = make_trainer(root, [callback := make_callback(**options)])
    return trainer.validate(module, loader, verbose=False)[0][KEY], callback.report


def said(caplog):
    return [record.getMessage() for record in caplog.records if record.name.startswith("pcinterp")]


@pytest.mark.parametrize(
    ("package", "model", "options"),
    [
        (pytorch_lightning, Pooled, {"precision": "bf16-mixed"}),
        (lightning.pytorch, Pooled, {"check_val_every_n_epoch": 2, "num_sanity_val_steps": 0}),
        (pytorch_lightning, Lazy, {"num_sanity_val_steps": 0}),
    ],
)
def test_training_is_bit_identical_with_and_without_it(tmp_path, package, model, options):
    callback, states = make_callback(settings=SETTINGS | {"fast": True}), []
    for callbacks in ([], [callback]):
        trainer = make_trainer(tmp_path, callbacks, package, max_epochs=3, **options)
        states.append(fit(trainer, make_module(package, model), Jittered(SAMPLES)).state_dict())
    assert all(map(torch.equal, states[0].values(), states[1].values()))
    assert [result.label for result in callback.report.clouds] == [0, 1] and trainer.callback_metrics[KEY] > 0


@pytest.mark.parametrize("package", PACKAGES)
def test_it_is_a_callback_to_the_command_line_of_either_package(package, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["mine"])
    arguments = ["--trainer.callbacks+=pcinterp.AnalysisCallback", "--trainer.callbacks.settings={regions: 8}"]
    arguments += ["--trainer.callbacks.transforms=[scale, pcinterp.transforms.spin:Spin]", "--trainer.logger=false"]
    settings = (
        package.cli.LightningCLI(package.LightningModule, run=False, args=arguments).trainer.callbacks[0].settings
    )
    assert settings.num_regions == 8 and [transform.name for transform in settings.transforms] == ["scale", "spin"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"region": 8}}, "'region'"),
        ({"settings": {"regions": [0, 1]}}, "must be a number"),
        ({"up": "w"}, "`up`"),
        ({"every_n_epochs": 1.5}, "whole number"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.AnalysisCallback(**options)


# What is analysed


class Sharded(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(SAMPLES[worker.id :: worker.num_workers])


def test_every_form_of_batch_gives_the_same_numbers(tmp_path):
    module = make_module()
    expected, as_graphs = score_of(module), {"network": lambda m: lambda batch: m(batch.pos.view(-1, 40, 3))}
    cases = [
        (DataLoader([(SAMPLES[1][0], -100), *SAMPLES], 5), {}),
        (DataLoader(Sharded(), 5, num_workers=1), {}),
        (DataLoader([{"points": points, "label": label} for points, label in SAMPLES], 5), {"network": "model"}),
        (GraphLoader([Data(pos=points, y=label) for points, label in SAMPLES], 5), as_graphs),
        (DataLoader([(points.T, label) for points, label in SAMPLES], 5), {"network": lambda m: lambda x: m(x.mT)}),
        (DataLoader([sample[::-1] for sample in SAMPLES], 5), {"unpack": lambda batch: batch[::-1]}),
    ]
    for loader, options in cases:
        assert_same(validate(tmp_path, module, loader, **options)[0], expected)
    tested = make_trainer(tmp_path, [make_callback(**options, save=True)]).test(module, loader, verbose=False)
    assert_same(
        [tested[0][f"test_{KEY}"], summary_of(tmp_path / "analysis/test")["sensitivity"]["rotation"]["mean"]],
        [expected] * 2,
    )


def test_a_graph_keeps_its_own_fields(tmp_path):
    def forward(self, batch):
        seen.append((batch.x, batch.normal))
        return self.model(torch.cat([batch.pos, batch.x, batch.normal], 1).view(-1, 40, 9))

    seen, red = [], torch.tensor([5.0, 0, 0]).expand(40, 3)
    graphs = [Data(pos=points, x=red, normal=F.normalize(points), y=label) for points, label in SAMPLES]
    validate(tmp_path, make_module(model=lambda: Pooled(9), forward=forward), GraphLoader(graphs, 4))
    assert all(not x[:, 1:].any() and normal.norm(dim=1).max() < 1.01 for x, normal in seen) and len(seen) > 5


def test_clouds_with_more_channels_than_points_are_not_transposed(tmp_path):
    samples = [(torch.randn(48, 64), label) for label in (0, 1)]
    _, report = validate(tmp_path, make_module(model=lambda: Pooled(64)), DataLoader(samples))
    np.testing.assert_array_equal(report.clouds[0].points, samples[0][0])


def test_batches_are_taken_as_validation_gets_them(tmp_path):
    def on_after_batch_transfer(self, batch, index):
        return batch[0] * (3 if self.trainer.training else 2), batch[1]

    trainer = make_trainer(tmp_path, [callback := make_callback()], max_epochs=1)
    fit(trainer, make_module(on_after_batch_transfer=on_after_batch_transfer))
    np.testing.assert_array_equal(callback.report.clouds[0].points, 2 * SAMPLES[0][0])


@pytest.mark.parametrize(
    ("factor", "shift", "turn", "cause"), [(1000, 0, 0, "scale"), (1, 10, 0, "position"), (1, 0, 1, "renumbered")]
)
def test_low_accuracy_is_named_and_carried(tmp_path, caplog, factor, shift, turn, cause):
    """As where ``training_step`` prepares the input, and ``forward`` does not."""

    def training_step(self, batch, index):
        return F.cross_entropy(self((batch[0] - shift) / factor), batch[1]) + 0 * self.model.head.bias.sum()

    module = make_module(forward=lambda self, points: Extent()(points), training_step=training_step)
    clouds, labels = long_clouds()
    samples = list(zip(clouds * factor + shift, (labels + turn) % 3, strict=True))
    fit(make_trainer(tmp_path, [callback := make_callback(5)], max_epochs=1), module, samples)
    (warning,) = callback.report.summary()["warnings"]
    assert cause in warning and [line.split()[0] for line in said(caplog)] == ["Every", "Accuracy"]


def test_a_network_that_divides_by_its_radius_is_analysed(tmp_path):
    def forward(self, points):
        points = points - points.mean(1, keepdim=True)
        return self.model(points / points.norm(dim=2).amax(1)[:, None, None])

    trainer = make_trainer(tmp_path, [callback := make_callback(transforms=["rotation", "scale"])], max_epochs=1)
    fit(trainer, make_module(forward=forward))
    assert trainer.callback_metrics["sensitivity/scale"] < 1e-4 < trainer.callback_metrics[KEY]
    assert "empty cloud" in callback.report.warnings[-1]
    assert callback.report.clouds[0].original.empty == pytest.approx(-np.log(2))


# When it runs


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_epochs": 5}, [(1, 5), (3, 11), (4, 14)]),
        ({"max_epochs": 4, "val_check_interval": 1}, [(1, 5), (3, 11)]),
        ({"max_epochs": 2, "val_check_interval": 2}, [(1, 4), (1, 5)]),
        ({"max_epochs": 4, "check_val_every_n_epoch": 3, "num_sanity_val_steps": 0}, [(2, 8), (3, 11)]),
        ({"max_steps": 11, "val_check_interval": 7, "check_val_every_n_epoch": None}, [(2, 6), (3, 10)]),
        ({"max_epochs": 3, "val_check_interval": {"microseconds": 1}}, [(1, 5), (2, 8)]),
        ({"max_epochs": 9, "max_time": {"microseconds": 1}}, [(0, 0)]),
        ({"max_epochs": 2, "accumulate_grad_batches": 2}, [(1, 3)]),
    ],
    ids=str,
)
def test_it_runs_under_any_schedule_and_ends_with_the_final_weights(tmp_path, caplog, options, expected):
    trainer = make_trainer(tmp_path, [callback := make_callback(2)], logger=Rows(), log_every_n_steps=1, **options)
    module = fit(trainer, make_module())
    assert trainer.logger.when() == expected and set(expected[:-1]) <= set(trainer.logger.when("val/seen"))
    assert sum("passes" in line for line in said(caplog)) == 1
    final = [callback.report.summary()["sensitivity"]["rotation"]["mean"], float(trainer.callback_metrics[KEY])]
    assert_same(final, [score_of(module)] * 2)


def test_it_resumes_with_the_run(tmp_path):
    fit(trainer := make_trainer(tmp_path, [make_callback(2)], max_epochs=3), make_module())
    trainer.save_checkpoint(path := tmp_path / "third.ckpt")
    for epochs, expected in ((6, [3, 5]), (3, [2])):  # the second was killed in its final analysis
        trainer = make_trainer(tmp_path, [make_callback(2)], max_epochs=epochs, logger=Rows(), log_every_n_steps=1)
        fit(trainer, make_module(), ckpt_path=path)
        assert [epoch for epoch, _ in trainer.logger.when()] == expected


def test_without_a_validation_loop(tmp_path, caplog):
    make_trainer(tmp_path, [callback := make_callback()], max_epochs=1).fit(make_module(), DataLoader(SAMPLES, 4))
    assert callback.report is None and said(caplog) == ["There is no validation data, so there will be no analysis."]
    data = SampleData()
    trainer = make_trainer(tmp_path, [callback], max_epochs=2, limit_val_batches=0, logger=Rows(), log_every_n_steps=1)
    trainer.fit(make_module(), data)
    assert trainer.logger.when() == [(0, 2), (1, 5)]


@pytest.mark.parametrize("order", [1, -1])
def test_it_scores_averaged_weights_in_any_order(tmp_path, order):
    callbacks = pytorch_lightning.callbacks
    best = callbacks.ModelCheckpoint(tmp_path, monitor=KEY, save_top_k=-1)
    pair = [callbacks.WeightAveraging(), callback := make_callback()][::order]
    module = fit(
        trainer := make_trainer(tmp_path, [*pair, best], max_epochs=2, logger=Rows(), log_every_n_steps=1),
        make_module(),
    )
    assert_same([float(score) for score in best.best_k_models.values()], list(map(score_of, best.best_k_models)))
    assert len(trainer.logger.when()) == len(best.best_k_models) == 2

    def without_batch_norm():  # so that the average is only put in place once training has ended
        (model := Pooled()).norm = nn.Identity()
        return model

    for model in (Pooled, without_batch_norm):
        pair = [callbacks.StochasticWeightAveraging(0.05, 1), callback][::order]
        module = fit(trainer := make_trainer(tmp_path, pair, max_epochs=2), make_module(model=model))
        assert_same(float(trainer.callback_metrics[KEY]), score_of(module))


# Failures


@pytest.mark.parametrize(
    ("options", "samples", "message"),
    [
        ({"network": "modle"}, SAMPLES, "no 'modle'; its parts are model"),
        ({"settings": {}}, [(points[:24], label) for points, label in SAMPLES], "24 distinct points"),
        ({}, [(points, -100) for points, _ in SAMPLES], "label of 0 or more"),
        ({"network": lambda module: lambda points: module(points) / 0}, SAMPLES, "NaN or infinity"),
        ({"save": True}, SAMPLES, "analysis cannot be written"),
    ],
)
def test_a_wrong_set_up_is_refused_before_the_first_step(tmp_path, options, samples, message):
    (tmp_path / "analysis").touch()
    trainer = make_trainer(tmp_path, [make_callback(20, **options)], max_epochs=30, check_val_every_n_epoch=10)
    with pytest.raises(pcinterp.InputError, match=message):
        fit(trainer, make_module(), samples)
    assert trainer.global_step == 0


@pytest.mark.parametrize(
    "kind", [strategies.FSDPStrategy, strategies.ModelParallelStrategy, strategies.DeepSpeedStrategy]
)
def test_a_sharded_strategy_is_refused(kind):
    """They need GPUs to be built, so only the classes are real."""
    trainer = type("Trainer", (), {"strategy": object.__new__(kind)})
    vars(trainer.strategy)["config"] = {"zero_optimization": {"stage": 3}}
    with pytest.raises(pcinterp.InputError, match=kind.__name__):
        make_callback().setup(trainer, None, "fit")
    make_callback(0).setup(trainer, None, "fit")


def test_a_later_failure_costs_nothing(tmp_path, caplog):
    def network(module):
        def failing(points):
            module.model.norm.running_mean += torch.rand(16)
            module.model.drop.eval()
            raise RuntimeError("broken")

        return failing if module.global_step == 3 else module

    class Spoiler(pytorch_lightning.Callback):
        def on_train_epoch_end(self, trainer, module):
            if trainer.current_epoch == 0:
                (tmp_path / "analysis").rmdir()
                (tmp_path / "analysis").touch()

    trainer = make_trainer(tmp_path, [make_callback(network=network, save=True), Spoiler()], max_epochs=2)
    states = [fit(own, make_module()).state_dict() for own in (trainer, make_trainer(tmp_path, [], max_epochs=2))]
    assert all(map(torch.equal, states[0].values(), states[1].values())) and trainer.callback_metrics[KEY] > 0
    first, second = (line for line in said(caplog) if "the run goes on" in line)
    assert "epoch 0" in first and "broken" in first and second.startswith("Saving")


def test_results_follow_the_root_to_other_file_systems_and_replace_none():
    for _ in range(2):
        validate("memory://run", make_module(), DataLoader(SAMPLES), save=True)
    files = fsspec.filesystem("memory")
    assert all(files.size(f"run/analysis/{name}/summary.json") for name in ("validate", "validate-v1"))
    files.rm("run", recursive=True)
