"""One way in: every form of network and data gives the same numbers, and doubtful input does not pass in silence."""

import numpy as np
import pytest
import torch
from lightning_fabric.utilities.distributed import DistributedSamplerWrapper
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    SubsetRandomSampler,
    TensorDataset,
    get_worker_info,
)
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader as GraphLoader
from torch_geometric.nn import global_max_pool

import pcinterp
from tests.support import (
    BRIEF,
    Extent,
    Pooled,
    cloud,
    long_clouds,
    save_checkpoint,
    save_clouds,
    sensitivity_of,
    small_network,
)

CLOUDS, LABELS = torch.stack([cloud(seed=seed) for seed in range(6)]), torch.arange(6) // 2
PAIRS = list(zip(CLOUDS, LABELS, strict=True))
GRAPHS = [Data(pos=points, y=label[None]) for points, label in PAIRS]
NAMED = ["A", "a", "b", "b", "c", "c"]


class Sharded(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(PAIRS[worker.id :: worker.num_workers])


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        (CLOUDS.double().numpy(), LABELS.numpy()),
        (CLOUDS.tolist(), list(LABELS)),
        (list(CLOUDS), NAMED),
        (TensorDataset(CLOUDS, LABELS), None),
        (TensorDataset(CLOUDS), NAMED),
        (PAIRS, None),
        (list(zip(CLOUDS.numpy(), NAMED, strict=True)), None),
        ([{"points": points.T, "label": label} for points, label in PAIRS], None),
        (DataLoader([*PAIRS, (cloud(), torch.tensor(-100))], 4, shuffle=True), None),
        (DataLoader(TensorDataset(CLOUDS, torch.eye(3)[LABELS]), 4), None),
        (DataLoader(Sharded(), 4, num_workers=2), None),
        (GRAPHS, None),
        (Batch.from_data_list(GRAPHS), None),
        (GraphLoader(GRAPHS, 4), None),
        ("clouds.npz", None),
    ],
)
def test_every_form_of_data_gives_the_same_numbers(data, labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint, _ = save_checkpoint("net.ckpt"), save_clouds("clouds.npz")
    expected = sensitivity_of(small_network(), CLOUDS, LABELS)
    assert sensitivity_of(checkpoint, data, labels) == pytest.approx(expected, rel=1e-5)


def test_a_loaded_network_brings_its_classes_and_preprocessing(tmp_path):
    network = pcinterp.load_network(save_checkpoint(tmp_path / "net.ckpt", points=48, up="y"))
    data = save_clouds(tmp_path / "clouds.npz", classes=("c", "b", "a"), points=CLOUDS.numpy() * 100, up="z")
    report = pcinterp.analyze(network, data, transforms="scale", **BRIEF)
    assert report.clouds[0].label == 2 and report.clouds[0].points.shape == (48, 3)
    assert np.linalg.norm(report.clouds[0].points, axis=1).max() == pytest.approx(1)
    assert report.description["data"]["up"] == "y"
    taken = pcinterp.analyze(network, cloud() * 100, "b", transforms="scale", **BRIEF).clouds[0]
    assert taken.label == 1 and np.array_equal(taken.points, cloud() * 100)


def test_files_for_a_network_that_does_not_say_how_to_prepare_them(tmp_path):
    data = save_clouds(tmp_path / "clouds.npz", points=CLOUDS.numpy() * 100)
    with pytest.raises(pcinterp.InputError, match="normalize=True"):
        sensitivity_of(Pooled(), data)
    expected = sensitivity_of(model := Pooled(), save_clouds(tmp_path / "in_the_ball.npz"))
    assert sensitivity_of(model, data, normalize=True) == pytest.approx(expected, rel=1e-4)


def test_a_cloud_with_no_label_is_scored_for_its_prediction_and_is_not_called_correct():
    network = small_network()
    report = pcinterp.analyze(network, cloud(), transforms="rotation", **BRIEF)
    assert report.clouds[0].label == network(cloud()[None]).argmax() and report.summary()["accuracy"] is None


@pytest.mark.parametrize(
    ("classes", "each", "preset", "count"),
    [(2, 30, "quick", 10), (3, 2, "quick", 6), (14, 3, "quick", 14), (50, 2, "quick", 40), (20, 3, "paper", 40)],
)
def test_ten_to_forty_clouds_are_taken(classes, each, preset, count):
    data = [(cloud(8, seed), seed % classes) for seed in range(classes * each)]
    report = pcinterp.analyze(Pooled(classes=classes), data, None, preset, transforms=[], regions=2, interactions=False)
    assert len(report.clouds) == count and len({result.label for result in report.clouds}) == min(classes, count)


def test_a_folder_of_loose_files_is_not_taken_whole(tmp_path):
    for number in range(50):
        np.save(tmp_path / f"{number}.npy", cloud(8, number))
    assert len(pcinterp.analyze(Pooled(), tmp_path, transforms=[], regions=2, interactions=False).clouds) == 10


def test_a_graphs_own_fields_reach_the_model():
    colours, normals = torch.rand(96, 3), torch.nn.functional.normalize(cloud(seed=5), dim=1)
    model = Pooled(9).eval()

    def by_field(graph):
        assert torch.equal(graph.x[:, :3], graph.pos)
        features = torch.cat([graph.pos, graph.normal, graph.x[:, 3:]], 1)
        return model.head(model.norm(global_max_pool(model.layers(features), graph.batch)))

    graph = Data(pos=cloud(), x=torch.cat([cloud(), colours], 1), normal=normals, y=1)
    expected = sensitivity_of(model, torch.cat([cloud(), normals, colours], 1), 1, "rotation")
    assert sensitivity_of(by_field, GraphLoader([graph]), None, "rotation") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("first", [False, True])
def test_more_channels_than_points_are_taken_as_the_model_takes_them(first):
    model, points = Pooled(64).eval(), torch.cat([cloud(48), torch.rand(48, 61)], 1)
    network, item = ((lambda x: model(x.mT)), points.T) if first else (model, points)
    assert sensitivity_of(network, DataLoader([(item, 1)])) == pytest.approx(sensitivity_of(model, points, 1), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({"shuffle": True}, range(6)),
        ({"sampler": SubsetRandomSampler([1, 4, 5])}, [1, 4, 5]),
        ({"batch_sampler": [[5, 4], [1]]}, [1, 4, 5]),
        ({"sampler": DistributedSampler(PAIRS, 2, 1)}, range(6)),
        ({"sampler": DistributedSamplerWrapper(SubsetRandomSampler([1, 4, 5]), 2, 1)}, [1, 4, 5]),
    ],
)
def test_a_loader_gives_the_clouds_that_its_sampler_does_on_any_rank(options, numbers):
    report = pcinterp.analyze(Pooled(), DataLoader(PAIRS, **options), **BRIEF | {"transforms": []})
    assert sorted(own.name for own in report.clouds) == [f"cloud_{number}" for number in numbers]


def test_classes_choose_among_a_data_sets_clouds():
    parts = [Data(pos=points, y=torch.zeros(96).long(), category=label[None]) for points, label in PAIRS]
    for choice in ({"classes": ["b", "c"], "class_names": list("abc")}, {"classes": [1, 2]}, {"exclude_classes": 0}):
        report = pcinterp.analyze(Pooled(), parts, **BRIEF | {"transforms": []} | choice)
        assert sorted(own.label for own in report.clouds) == [1, 1, 2, 2]


def test_survey_coordinates_are_not_rounded_in_silence():
    far = cloud().double().numpy() * 3 + [5e5, 4e6, 100]
    with pytest.raises(pcinterp.InputError, match="float32 would lose its shape"):
        sensitivity_of(model := Pooled(), far, 0)
    assert sensitivity_of(model, far, 0, normalize=True) == pytest.approx(sensitivity_of(model, cloud(), 0), rel=1e-4)


@pytest.mark.parametrize("count", [6, 12])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda points, labels: (points + 10, labels), "position or scale"),
        (lambda points, labels: (points * 1000, labels), "position or scale"),
        (lambda points, labels: (points, (labels + 1) % 3), "labels are not in the order"),
        (lambda points, labels: (points[..., [0, 2, 1]], labels), "up axis"),
    ],
)
def test_low_accuracy_has_its_cause_named_and_carried(spoil, cause, count, tmp_path, caplog):
    settings = BRIEF | {"transforms": []}
    assert not pcinterp.analyze(Extent(), *long_clouds(count), **settings).warnings
    pcinterp.analyze(Extent(), *spoil(*long_clouds(count)), **settings).save(tmp_path)
    (warning,) = pcinterp.Report.load(tmp_path).summary()["warnings"]
    assert cause in warning and warning in caplog.text and "--" not in warning


def test_a_scaling_that_only_training_applied_is_found():
    points, labels = long_clouds()
    (warning,) = pcinterp.analyze(lambda x: Extent()(x * 100), points, labels, **BRIEF | {"transforms": []}).warnings
    assert "multiplied by 0.01" in warning


def test_the_route_and_the_time_are_said_before_the_work(caplog):
    for network, route in ((small_network(), "collapsed"), (lambda x: x.sin().amax(1), "dense")):
        caplog.clear()
        assert pcinterp.analyze(network, cloud(), transforms="scale", **BRIEF).summary()["route"] == route
        assert f"by the {route} path" in caplog.text and "That takes about" in caplog.text
