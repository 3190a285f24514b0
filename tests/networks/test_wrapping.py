import pytest
import torch
from torch import nn
from torch_geometric.nn import global_max_pool

import pcinterp
from tests.support import Pooled, cloud, coalitions_of_every_size, small_network


def values(network, label=1, points=None):
    torch.manual_seed(0)
    return pcinterp.RegionGame(network, cloud() if points is None else points, label)(coalitions_of_every_size(32))


@pytest.fixture
def model():
    return Pooled().eval()


def pooled_by_graph(model, features, batch):
    return model.head(model.norm(global_max_pool(model.layers(features), batch)))


def test_every_form_gives_the_same_values(model):
    forms = [
        pcinterp.wrap(lambda x: model(x.mT), input="bcn"),
        pcinterp.wrap(lambda pos, batch: pooled_by_graph(model, pos, batch), input="pyg"),
        pcinterp.wrap(lambda data: pooled_by_graph(model, data.pos, data.batch), input="pyg_batch"),
        lambda x: (model(x), "extra"),
        pcinterp.wrap(lambda x: (None, model(x)), select=1),
        lambda x: {"logits": model(x), "features": x},
        pcinterp.wrap(lambda x: {"a": x, "b": model(x)}, select="b"),
        lambda x: model(x).squeeze(),
        pcinterp.wrap(lambda x: model(x).log_softmax(1), output="log_probabilities"),
        pcinterp.wrap(lambda x: model(x).softmax(1), output="probabilities"),
    ]
    for form in forms:
        torch.testing.assert_close(values(form), values(model))


def test_a_method_is_run_with_its_module_in_eval_mode(model):
    expected = values(model)
    torch.testing.assert_close(values(model.train().forward), expected)
    assert model.training


@pytest.mark.parametrize("network", [Pooled(), small_network("gcnn")], ids=["dense", "collapsed"])
def test_inference_mode_and_autocast_around_the_call_change_nothing(network):
    expected = values(network)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert torch.equal(values(network), expected)


def test_extra_channels_reach_pyg_models():
    model, points = Pooled(5).eval(), torch.cat([cloud(), torch.rand(96, 2)], 1)
    by_arguments = pcinterp.wrap(
        lambda x, pos, batch: pooled_by_graph(model, torch.cat([pos, x], 1), batch), input="pyg"
    )
    by_batch = pcinterp.wrap(lambda data: by_arguments.model(data.x, data.pos, data.batch), input="pyg_batch")
    for form in (by_arguments, by_batch):
        torch.testing.assert_close(values(form, points=points), values(model, points=points))


def test_one_score_is_the_log_odds_of_class_one():
    model = Pooled(classes=1).eval()
    expected = values(model)
    assert expected[-1] == pytest.approx(model(cloud()[None]).item(), abs=1e-6)
    torch.testing.assert_close(values(model, label=0), -expected)
    torch.testing.assert_close(
        values(pcinterp.wrap(lambda x: model(x)[:, 0].sigmoid(), output="probabilities")), expected
    )
    torch.testing.assert_close(
        values(pcinterp.wrap(nn.Sequential(model, nn.LogSigmoid()), output="log_probabilities")), expected
    )


def test_confident_probabilities_keep_their_precision(model):
    confident = pcinterp.wrap(lambda x: (model(x) + torch.tensor([0, 40.0, 0])).softmax(1), output="probabilities")
    torch.testing.assert_close(values(confident), values(model) + 40)


@pytest.mark.parametrize(
    "network", [nn.Sequential(Pooled(), nn.Softmax(1)), nn.Sequential(Pooled(classes=1), nn.Sigmoid())]
)
def test_undeclared_probabilities_are_refused(network):
    with pytest.raises(pcinterp.InputError, match='output="probabilities"'):
        values(network)
    assert values(pcinterp.wrap(network, output="logits")).isfinite().all()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda x: x, "must give .clouds, classes."),
        (lambda x: {"a": x, "b": x}, "select"),
        (lambda x: x.sum(1) * torch.nan, "NaN"),
        (nn.Conv1d(5, 3, 1), "failed on clouds of the shape"),
    ],
)
def test_unusable_networks_are_explained(network, message):
    with pytest.raises(pcinterp.InputError, match=message):
        values(network)
