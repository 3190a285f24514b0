"""Networks that would give plausible but wrong numbers if they were taken on trust."""

import logging
import warnings
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

import pcinterp
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.networks import GCNN
from tests.support import BRIEF, SMALL, Pooled, cloud, coalitions_of_every_size, enliven, sensitivity_of, small_network

CLOUDS, LABELS = torch.stack([cloud(seed=seed) for seed in range(2)]), [0, 1]


def values(network, **options):
    torch.manual_seed(0)
    return pcinterp.RegionGame(network, cloud(), 1, 8, **options)(coalitions_of_every_size(8, 2))


def each_alone(network, copies=1):
    return values(lambda points: torch.cat([network(one.repeat(copies, 1, 1))[:1] for one in points.split(1)]))


class ChannelsFirst(Pooled):
    def forward(self, points):
        return F.dropout(super().forward(points.mT), 0.5, self.training)


def transposed(model, points):
    return model(points.mT)


@pytest.mark.parametrize(
    "hide",
    [
        lambda model: lambda x: model(x.mT),
        lambda model: partial(transposed, model),
        lambda model: lambda x: model.forward(x.mT),
        lambda model: partial(model.forward),
    ],
)
@pytest.mark.parametrize("fast", [True, False])
def test_a_module_behind_a_function_runs_in_eval_mode_and_is_left_untouched(hide, fast):
    model = enliven_pooled(ChannelsFirst())
    expected, before = values(pcinterp.wrap(model, input="bcn")), model.norm.running_mean.clone()
    torch.testing.assert_close(values(hide(model.train()), fast=fast), expected)
    assert model.training and model.norm.training and torch.equal(model.norm.running_mean, before)


class Functional(nn.Module):
    """It calls no other module, so no hook sees it."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, 3))

    def forward(self, points):
        return F.dropout(points.amax(1) @ self.weight, 0.5, self.training)


@pytest.mark.parametrize("scripted", [False, True])
def test_a_module_that_is_only_reached_through_a_method_runs_in_eval_mode(scripted):
    model = Functional().eval()
    expected = values(model)
    model = (quietly(lambda: torch.jit.script(model)) if scripted else model).train()
    for network in (model.forward, lambda points: model.forward(points)):
        torch.testing.assert_close(values(network), expected)
    assert model.training


def enliven_pooled(model):
    model.norm.running_mean.uniform_(-1, 1)
    return model.eval()


class OwnStatistics(Pooled):
    def __init__(self):
        super().__init__()
        self.batch_norm = nn.BatchNorm1d(3, track_running_stats=False)

    def forward(self, points):
        return super().forward(self.batch_norm(points.mT).mT)


class BatchWideRange(Pooled):
    def forward(self, points):
        return super().forward((points - points.min()) / (points.max() - points.min() + 0.1))


@pytest.mark.parametrize("kind", [OwnStatistics, BatchWideRange])
def test_each_cloud_is_scored_as_if_alone(kind):
    model = kind().eval()
    torch.testing.assert_close(values(model), each_alone(model), atol=1e-5, rtol=1e-4)
    assert sensitivity_of(model, CLOUDS, LABELS, "scale") == sensitivity_of(
        model, CLOUDS, LABELS, "scale", chunk_size=1
    )


def test_a_global_hook_gets_the_dense_figure(caplog):
    network = small_network("gcnn")
    plain = sensitivity_of(network, CLOUDS, LABELS)
    with register_module_forward_hook(lambda module, _, y: y.clamp(max=0.3) if module is network.embed else None):
        hooked, dense = (sensitivity_of(network, CLOUDS, LABELS, fast=fast) for fast in (True, False))
    assert hooked == pytest.approx(dense) and hooked != pytest.approx(plain, rel=0.01)
    (line,) = [record.message for record in caplog.records if "fast path" in record.message and record.levelno > 20]
    assert "is off by" in line and "dense path" in line


def test_a_hook_that_only_watches_keeps_the_fast_path():
    network = small_network("gcnn")
    network.embed.register_forward_hook(lambda *arguments: None)
    assert pcinterp.RegionGame(network, cloud(), 0).route == "collapsed"


@pytest.mark.parametrize("bounds", [(-1.2, 1.2), (-1.1, None), (None, 1.1)])
def test_a_network_that_differs_only_at_some_poses_does_not_get_its_look_alikes_numbers(bounds):
    network = small_network("gcnn")
    network.register_forward_pre_hook(lambda module, inputs: inputs[0].clamp(*bounds))
    routes = [
        pcinterp.analyze(network, CLOUDS, transforms=name, **BRIEF).summary()["route"] for name in ("rotation", "scale")
    ]
    assert routes == ["collapsed", "dense"]


def doubled_if_rare(points, logits):
    distinct = (points != points.mean(1, keepdim=True)).any(2).sum(1, keepdim=True)
    return logits * (1 + (distinct == 77))


class Rare(GCNN):
    def forward(self, points):
        return doubled_if_rare(points, super().forward(points))


def test_code_around_a_backbone_keeps_its_fast_path_only_if_it_has_no_cases():
    plain, subclass = small_network("gcnn"), enliven(Rare(3, **SMALL["gcnn"]))
    for network in (subclass, lambda points: doubled_if_rare(points, plain(points))):
        assert "dense path (no fast path fits: it runs ne beside" in route_of(network)
    assert "its GCNN" in route_of(lambda points: plain(points.mT.mT.float()).log_softmax(1))


def route_of(network):
    return pcinterp.RegionGame(network, cloud(), 0).evaluator.describe_route()


def test_a_masked_class_does_not_hide_what_the_others_do():
    model = BatchWideRange(classes=4).eval()

    def masking(points):
        return model(points).masked_fill(torch.arange(4) == 3, -1e9)

    torch.testing.assert_close(values(masking), each_alone(masking), atol=1e-5, rtol=1e-4)


def test_a_game_follows_a_constant_that_a_recognised_network_reads():
    model, settings, everyone = Pooled(classes=2).eval(), {"temperature": 1.0}, torch.ones(1, 32, dtype=torch.bool)
    game = pcinterp.RegionGame(lambda points: model(points) / settings["temperature"], cloud(), 0)
    before, settings["temperature"] = game(everyone), 2.0
    torch.testing.assert_close(game(everyone), before / 2)
    assert game.route == "collapsed"


@pytest.mark.parametrize("after", [0, 2], ids=["in the preflight", "in the middle of the run"])
@pytest.mark.parametrize("fault", ["throws", "overflows"])
def test_a_kernel_that_goes_wrong_gives_way_to_the_next_route(fault, after, monkeypatch, caplog):
    network, calls, logits = small_network("gcnn"), [], CollapsedScorer.logits
    expected = sensitivity_of(network, CLOUDS, LABELS, fast=False)

    def faulty(scorer, play, **options):
        calls.append(scorer.kernels)
        if scorer.kernels == "numba" and (len(play) > 100 or not after):
            return torch.full((len(play), 3), torch.nan) if fault == "overflows" else 1 / 0
        return logits(scorer, play, **options)

    monkeypatch.setattr(CollapsedScorer, "logits", faulty)
    caplog.clear()
    assert sensitivity_of(network, CLOUDS, LABELS) == pytest.approx(expected, rel=1e-3) and calls[-1] == "torch"
    assert sum(record.levelno == logging.WARNING and "fast path" in record.message for record in caplog.records) == 1


def test_an_overflow_in_float16_is_rerun_in_float32(monkeypatch, caplog):
    monkeypatch.setenv("PCINTERP_BACKEND", "torch")
    network, coalitions = small_network("pointnet"), coalitions_of_every_size(8)
    game = pcinterp.RegionGame(network, cloud(), 1, 8)
    game.evaluator.half = True  # as on CUDA
    game.evaluator.check(game.evaluator._preflight.probes)
    assert game.evaluator.collapsed.dtype == torch.float16
    game.points = cloud() * 1e4
    expected = pcinterp.RegionGame(network, game.points, 1, game.regions, fast=False)(coalitions)
    torch.testing.assert_close(game(coalitions), expected, rtol=1e-3, atol=1e-3 * float(expected.abs().max()))
    assert game.evaluator.collapsed.dtype == torch.float32 and "overflowed" in caplog.text


@pytest.mark.parametrize("width", [4, 1])
def test_a_segmentation_network_is_refused_even_if_it_draws_random_numbers(width):
    layer = nn.Linear(3, width)
    network = pcinterp.wrap(lambda pos, batch: layer(pos + 0.01 * torch.rand(1)).squeeze(1), input="pyg")
    with pytest.raises(pcinterp.InputError, match="no classifier"):
        values(network)


class Squeezing(Pooled):
    def forward(self, points):
        return self.head(self.norm(self.layers(points).amax(1, keepdim=True).squeeze()))


def quietly(make):
    with warnings.catch_warnings(action="ignore"):
        return make()


@pytest.mark.parametrize(
    "pack",
    [
        lambda model: torch.compile(model, backend="eager"),
        lambda model: torch.jit.freeze(torch.jit.script(model)),
        lambda model: torch.jit.trace(model, CLOUDS),
        lambda model: torch.export.export(model, (CLOUDS.repeat(2, 1, 1),)).module(),
        lambda model: torch.ao.quantization.quantize_dynamic(model, {nn.Linear}, torch.float16),
        lambda model: nn.DataParallel(model),
    ],
    ids=["compiled", "frozen", "traced", "exported", "quantised", "parallel"],
)
@pytest.mark.parametrize("fast", [True, False])
def test_packaged_models_simply_work(pack, fast):
    model = enliven_pooled(Pooled())
    expected, packed = sensitivity_of(model, cloud(), 0), quietly(lambda: pack(model))
    assert sensitivity_of(packed, cloud(), 0, fast=fast) == pytest.approx(expected, rel=2e-3)


def test_a_squeeze_that_fails_at_a_batch_of_one_works():
    model = Squeezing().eval()
    torch.testing.assert_close(values(model, fast=False), each_alone(model, copies=2))


def test_a_missing_channel_is_named():
    with pytest.raises(pcinterp.InputError, match=r"takes 6 channels a point, not 3 \(`channels`\)"):
        values(Pooled(6))


def test_a_form_that_is_left_out_is_found_but_a_wrong_one_is_named():
    model = ChannelsFirst().eval()
    torch.testing.assert_close(values(model), values(pcinterp.wrap(model, input="bcn")))
    with pytest.raises(pcinterp.InputError, match="takes the form bcn"):
        values(pcinterp.wrap(model, input="bnc"))


@pytest.mark.parametrize("epsilon", [0, 1e-8])
def test_a_network_that_divides_by_its_radius_gets_even_scores_on_the_empty_cloud(epsilon):
    model = Pooled().eval()

    def normalising(points):
        points = points - points.mean(1, keepdim=True)
        return model(points / (points.norm(dim=2).amax(1)[:, None, None] + epsilon))

    report = pcinterp.analyze(normalising, CLOUDS, LABELS, transforms=["translation", "scale"], **BRIEF)
    assert all(entry["mean"] < 1e-5 for entry in report.summary()["sensitivity"].values())
    assert report.clouds[0].transforms["translation"].empty == pytest.approx(-torch.tensor(2.0).log().item())
    assert any("empty cloud" in warning for warning in report.warnings)


def test_a_network_with_a_generator_or_a_memory_of_its_own_is_refused():
    model, generator = Pooled().eval(), torch.Generator()
    with pytest.raises(pcinterp.InputError, match="otherwise each time"):
        values(lambda points: model(points + 0.1 * torch.randn(points.shape, generator=generator)))


def test_a_network_that_changes_its_weights_is_refused_and_gets_them_back():
    class Decaying(Pooled):
        def forward(self, points):
            self.head.weight.data.mul_(0.99)
            return super().forward(points)

    model = Decaying()
    before = model.head.weight.clone()
    with pytest.raises(pcinterp.InputError, match="changes its own weights"):
        values(model)
    assert torch.equal(model.head.weight, before)


def test_a_random_network_keeps_to_the_chunk_size():
    model, sizes = Pooled().eval(), []

    def noisy(points):
        sizes.append(len(points))
        return model(points * (1 + torch.rand(())))

    torch.testing.assert_close(values(noisy, chunk_size=4, fast=False), values(noisy, chunk_size=1))
    assert max(sizes) == 4


def test_a_model_may_read_the_older_precision_switches():
    model = Pooled().eval()

    def reading(points):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=torch.backends.cudnn.allow_tf32):
            return model(points) * (torch.get_float32_matmul_precision() == "highest")

    torch.testing.assert_close(values(reading, precision="float32", fast=False), values(model))
    assert torch.backends.cudnn.allow_tf32


def test_clouds_of_several_sizes_keep_a_recognised_fast_path():
    model, data = Pooled().eval(), [(cloud(40 + seed, seed), seed % 3) for seed in range(12)]
    reports = [
        pcinterp.analyze(model, data, transforms="scale", fast=fast, **BRIEF).summary() for fast in (True, False)
    ]
    assert [report["route"] for report in reports] == ["collapsed", "dense"]
    assert reports[0]["sensitivity"]["scale"]["mean"] == pytest.approx(reports[1]["sensitivity"]["scale"]["mean"], 1e-4)
