"""Checkpoints as training scripts save them."""

import enum
import os
import sys
from argparse import Namespace
from collections import defaultdict, deque
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file, save_model
from torch import nn

import pcinterp
from benchmarks.textbook import TEXTBOOK
from pcinterp.networks.loading import open_custom_network, open_network, read_weights
from tests.networks import published
from tests.networks.lookalikes import Net, awake
from tests.support import Pooled, cloud, save_checkpoint

MINE = "tests.support:Pooled"


def clouds(channels=3):
    return torch.cat(
        [torch.stack([cloud(60), cloud(60, 1)]), torch.linspace(-1, 1, 60)[:, None].repeat(2, 1, channels - 3)], 2
    )


def assert_same_network(loaded, model, channels=3):
    with torch.no_grad():
        expected = model(clouds(channels))
        assert (expected[0] - expected[1]).abs().max() > 1e-3
        torch.testing.assert_close(loaded(clouds(channels)), expected, atol=2e-5, rtol=1e-4)


def prefixed(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def optimiser_state(model):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.0)
    model(clouds()).sum().backward()
    optimiser.step()
    return optimiser.state_dict()


@pytest.fixture(params=["published", "own"])
def kind(request):
    """What builds a model, and what opens a file of its weights."""
    if request.param == "published":
        return lambda: awake(published.flat_pointnet()), pcinterp.load_network
    return lambda: awake(
        Pooled()
    ), lambda path, weights_key=None: open_custom_network(path, MINE, {}, {}, weights_key).network


class Mode(enum.Enum):
    TRAIN = 1


CLUTTER = {
    "instance_acc": np.float64(0.92),
    "confusion": np.eye(3),
    "rng": (np.random.get_state(), torch.get_rng_state()),
    "args": Namespace(k=20, out=Path("runs"), device=torch.device("cpu")),
    "history": defaultdict(list, loss=deque([1.0])),
    "by_mode": {Mode.TRAIN: {1, 2}},
    "loss": nn.CrossEntropyLoss(),
    "counts": torch.zeros(2, 2, dtype=torch.uint16),
}
FORMS = {
    "bare": lambda state: state,
    "parameters": lambda state: {k: nn.Parameter(v, v.is_floating_point()) for k, v in state.items()},
    "cluttered": lambda state: CLUTTER | {"model_state_dict": state},
    "net": lambda state: {"epoch": 3, "net": prefixed("module.", state)},
    "deep": lambda state: {"run": {"module": prefixed("_orig_mod.module.", state)}},
    "list": lambda state: [state, 3],
    "lightning": lambda state: {
        "state_dict": prefixed("model._orig_mod.", state) | {"criterion.weight": torch.ones(5)},
        "callbacks": {"ModelCheckpoint{'monitor': 'val.acc'}": {"best_model_score": torch.tensor(0.9)}},
    },
    "twice": lambda state: {"last": state, "best": {name: value.clone() for name, value in state.items()}},
    "profiled": lambda state: state | {"total_ops": torch.zeros(1), "head.total_params": torch.zeros(1)},
    "without counts": lambda state: {name: value for name, value in state.items() if "num_batches" not in name},
}


@pytest.mark.parametrize("form", FORMS)
def test_weights_are_found_wherever_they_are(kind, form, tmp_path):
    (build, open_), path = kind, tmp_path / "net.pth"
    torch.save(FORMS[form]((model := build()).state_dict()), path)
    assert_same_network(open_(path), model)


@pytest.mark.parametrize("how", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}])
def test_every_form_of_torch_save_with_an_optimiser(kind, how, tmp_path):
    (build, open_), path = kind, tmp_path / "net.pth"
    model = build()
    torch.save(CLUTTER | {"optimizer": optimiser_state(model), "model": model.state_dict()}, path, **how)
    assert_same_network(open_(path), model)


@given(
    st.lists(st.sampled_from(["model", "net", "module", "_orig_mod", "0", "state_dict"]), max_size=4), st.integers(0, 4)
)
def test_any_mix_of_keys_and_prefixes(tmp_path_factory, names, keys):
    model, path = awake(Pooled()), tmp_path_factory.getbasetemp() / "mixed.pth"
    content = prefixed("".join(f"{name}." for name in names[keys:]), model.state_dict())
    for name in reversed(names[:keys]):
        content = {name: content, "epoch": np.int64(1)}
    torch.save(content, path)
    assert read_weights(path)[0].keys() == model.state_dict().keys()
    assert torch.equal(open_custom_network(path, MINE, {}, {}).network(clouds()), model(clouds()))


def test_classes_beside_the_weights_are_never_imported(kind, tmp_path, monkeypatch):
    (build, open_), settings = kind, ModuleType("their_settings")
    source = "class Easy(dict): pass\nclass Items(list): pass\nclass Slotted:\n    __slots__ = ['k']\n"
    exec(source, vars(settings))
    (slotted := settings.Slotted()).k = 20
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "their_settings", settings)
        weights = (model := build()).state_dict()
        torch.save(settings.Easy(model=weights, config=settings.Items([slotted])), tmp_path / "net.pth")
    (tmp_path / "their_settings.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert_same_network(open_(tmp_path / "net.pth"), model)
    assert "their_settings" not in sys.modules


@pytest.mark.parametrize("zipped", [True, False])
def test_a_call_beside_the_weights_is_not_made(kind, zipped, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (build, open_), path = kind, tmp_path / "net.pth"
    torch.save(
        {"extra": Payload(), "model": (model := build()).state_dict()}, path, _use_new_zipfile_serialization=zipped
    )
    assert_same_network(open_(path), model)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "model.bin"])
def test_safetensors(kind, name, tmp_path):
    build, open_ = kind
    save_file(prefixed("model.", (model := build()).state_dict()), tmp_path / name)
    assert_same_network(open_(tmp_path / name), model)


def test_safetensors_keeps_one_name_of_a_shared_layer(tmp_path):
    save_model(model := awake(TEXTBOOK["gcnn"](4)), str(path := tmp_path / "model.safetensors"))
    assert_same_network(pcinterp.load_network(path, "gcnn"), model)
    assert_same_network(open_custom_network(path, "benchmarks.textbook:GCNN", {"classes": 4}, {}).network, model)


@pytest.mark.parametrize(
    ("arrange", "listed"),
    [
        (lambda raw, ema: {"model": raw, "ema": ema}, "'model', 'ema'"),
        (lambda raw, ema: {"state_dict": prefixed("model.", raw) | prefixed("ema.module.", ema)}, "'state_dict.ema'"),
    ],
)
def test_several_sets_are_listed_and_chosen(kind, arrange, listed, tmp_path):
    (build, open_), path = kind, tmp_path / "net.pth"
    raw, ema = build(), build()
    torch.save(arrange(raw.state_dict(), ema.state_dict()), path)
    with pytest.raises(pcinterp.InputError, match=f"several sets of weights.*{listed}.*`weights_key`"):
        open_(path)
    with pytest.raises(pcinterp.InputError, match=f"'best'.*{listed}"):
        open_(path, weights_key="best")
    assert_same_network(open_(path, weights_key="model"), raw)
    assert_same_network(open_(path, weights_key="ema"), ema)


def in_a_shell():
    return Net(lambda m, x: m.model(x), model=nn.DataParallel(Pooled()))


def test_a_model_may_have_a_prefix_that_the_file_lacks(tmp_path):
    torch.save((model := awake(Pooled())).state_dict(), path := tmp_path / "net.pth")
    assert_same_network(open_custom_network(path, f"{__name__}:in_a_shell", {}, {}).network, model)


def test_parts_saved_under_keys_of_their_own_and_a_teacher_of_another_size(tmp_path):
    model, path = awake(Pooled()), tmp_path / "net.pth"
    parts = {name: part.state_dict() for name, part in model.named_children()}
    torch.save({"student": parts, "teacher": Pooled(classes=9).state_dict()}, path)
    assert_same_network(open_custom_network(path, MINE, {}, {}).network, model)


@pytest.mark.parametrize(
    ("build", "channels", "options"),
    [
        (published.flat_pointnet, 3, {}),
        (partial(published.nested_pointnet, True), 3, {}),
        (partial(published.nested_pointnet, False), 3, {}),
        (partial(published.turning_pointnet, 3, 1), 3, {}),
        (partial(published.turning_pointnet, 6, 2), 6, {}),
        (partial(published.single_scale, 3), 3, published.BALLS),
        (partial(published.single_scale, 6), 6, published.BALLS),
    ],
)
def test_published_layouts_of_any_size(build, channels, options, tmp_path):
    torch.save((model := awake(build())).state_dict(), path := tmp_path / "net.pth")
    loaded = open_network(path, None, options)
    assert_same_network(loaded.network, model, channels)
    assert (loaded.preprocessing["channels"], loaded.options["num_classes"]) == (channels, 5)


def test_a_loaded_network_tells_its_classes_and_preprocessing(tmp_path):
    network = pcinterp.load_network(save_checkpoint(tmp_path / "net.ckpt", up="y"))
    assert network.classes == ["a", "b", "c"]
    assert network.preprocessing == {"num_points": 96, "normalize": True, "up": "y", "channels": 3}
    torch.save(published.single_scale(6).state_dict(), path := tmp_path / "net.pth")
    network = pcinterp.load_network(path)
    assert network.classes is None and network.preprocessing["channels"] == 6
    assert [level.balls for level in network.levels] == [[(0.2, 32)], [(0.4, 64)]]


def saving(content, **how):
    return lambda path: torch.save(content(), path, **how)


def changed(**entries):
    return saving(
        lambda: {k: v for k, v in (published.flat_pointnet().state_dict() | entries).items() if v is not None}
    )


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"), "Git LFS"),
        (lambda path: path.write_text("<!DOCTYPE html><html>Quota exceeded</html>"), "not a checkpoint"),
        (lambda path: torch.jit.script(nn.Linear(3, 2)).save(str(path)), "TorchScript"),
        (saving(Pooled), "whole pickled module"),
        (saving(lambda: {"model": Pooled()}, _use_new_zipfile_serialization=False), "whole pickled module"),
        (saving(lambda: torch.ones(3)), "holds no weights"),
        (saving(lambda: {"pcinterp": "yes"}), "damaged"),
        (saving(lambda: Pooled().state_dict()), "not a state dict of.*`model`"),
        (changed(**{"attention.weight": torch.ones(8, 8)}), "has attention.weight, which no pointnet"),
        (changed(**{"bn2.running_mean": None}), "bn2.running_mean is missing"),
        (changed(**{"bn2.bias": torch.ones(3)}), "bn2.bias does not have 8"),
        (changed(**{"conv2.weight": torch.ones(8, 8, 3)}), "conv2 is not a pointwise"),
        (changed(**{"conv2.weight": torch.full((8, 8, 1), torch.nan)}), "holds NaN"),
        (
            saving(lambda: prefixed("encoder.", published.flat_pointnet().state_dict()) | {"out.weight": torch.eye(5)}),
            "out.weight beside the network under 'encoder'",
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_named_for_what_it_is(write, message, tmp_path):
    write(path := tmp_path / "net.pth")
    with pytest.raises(pcinterp.InputError, match=rf"net\.pth: .*{message}"):
        pcinterp.load_network(path)


def test_weights_of_another_model_do_not_load(tmp_path):
    torch.save(Pooled(classes=9).state_dict(), path := tmp_path / "net.pth")
    with pytest.raises(pcinterp.InputError, match=r"do not fit tests\.support:Pooled \(size mismatch for head"):
        open_custom_network(path, MINE, {}, {})
