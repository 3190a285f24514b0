import copy
import math
import re
from functools import cache
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torchgen
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pcinterp
from lightning_modules import AdversarialClassifier
from lightning_modules.motions import attack, rotations_about
from pcinterp.networks import BACKBONES
from pcinterp.networks.edgeconv import EdgeConv
from tests.support import SMALL, cloud, small_network

CLOUDS, LABELS = torch.stack([cloud(seed=seed) for seed in range(6)]), torch.arange(6) % 3

# From the documentation of torch.use_deterministic_algorithms: what raises on CUDA, under the names of the ops.
NOT_DETERMINISTIC = re.compile(
    r"embedding_bag.*backward|(pool\dd|pad\dd|upsample.*|grid_sampler.*|ctc_loss)_backward|max_unpool|nll_loss2d"
    r"|^(put|histc|bincount|median|kthvalue|cumsum|scatter_reduce)"
)


@pytest.mark.parametrize("arch", BACKBONES)
def test_the_attack_raises_the_loss_within_its_bounds_and_leaves_no_trace(arch):
    network = small_network(arch).train()
    before = copy.deepcopy(network.state_dict())
    turned, moved = attack(network, CLOUDS, LABELS)
    assert network.training and all(parameter.grad is None for parameter in network.parameters())
    assert all(map(torch.equal, before.values(), network.state_dict().values()))
    matrices = torch.linalg.lstsq(CLOUDS, turned).solution
    torch.testing.assert_close(matrices @ matrices.mT, torch.eye(3).expand(6, 3, 3), atol=1e-4, rtol=0)
    assert (torch.vmap(torch.trace)(matrices) > 1 + 2 * math.cos(math.pi / 2) - 1e-4).all()
    assert (moved - turned).norm(dim=-1).max() < 1 + 1e-5 and (moved - turned).std(1).max() < 1e-5
    assert F.cross_entropy(network.eval()(turned), LABELS) > F.cross_entropy(network(CLOUDS), LABELS)


def test_the_attack_survives_a_zero_gradient():
    network = small_network()
    network.head[-1].weight.data.zero_()
    for attacked in attack(network, CLOUDS, LABELS):
        torch.testing.assert_close(attacked, CLOUDS)


def test_an_adversarial_classifier_is_analysed_on_the_fast_path():
    assert pcinterp.RegionGame(AdversarialClassifier(num_classes=3), cloud(), 0).evaluator.route == "collapsed"


@given(st.lists(st.floats(-2, 2, width=32), min_size=3, max_size=3))
def test_rotations_and_their_gradients(vector):
    vectors = torch.tensor([vector], requires_grad=True)
    ours = rotations_about(vectors)
    torch.testing.assert_close(ours[0], torch.tensor(Rotation.from_rotvec(vector).as_matrix()).float())
    exact = torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3)[None], vectors[:, None]).double())
    gradients = (torch.autograd.grad((own * CLOUDS[0, :3]).sum(), vectors)[0] for own in (ours, exact))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


def test_an_edge_convolution_in_eval_mode_has_the_gradient_of_its_definition():
    layer, x = EdgeConv(4, 8, 0.2).eval(), torch.randn(2, 10, 4, requires_grad=True)
    neighbours = torch.randint(10, (2, 10, 3)) + 10 * torch.arange(2)[:, None, None]
    others, own = x.flatten(0, 1)[neighbours], x[:, :, None].expand(-1, -1, 3, -1)
    defined = layer.activate(layer.normalise(layer.linear(torch.cat([others - own, own], -1)))).amax(2)
    ours = layer(x, neighbours.int())
    torch.testing.assert_close(ours, defined)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (ours, defined)))


@cache
def kernels():
    """torch's own table of ops, as the text of each one's entry."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = re.sub(r"#.*", "", table.read_text(encoding="utf-8")).split("\n- func: ")[1:]
    return {entry.partition("(")[0]: entry for entry in entries}


def runs_on_apple_gpus(name):
    entry = kernels()[name]
    if re.search(r"\bMPS\b|Composite(Ex|Im)plicitAutograd(NonFunctional)?[:,]", entry):
        return True
    delegate = re.search(r"structured_delegate: (\S+)", entry)
    return runs_on_apple_gpus(delegate[1]) if delegate else "dispatch:" not in entry


class Ops(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        dtypes = {leaf.dtype for leaf in tree_leaves((args, result)) if isinstance(leaf, torch.Tensor)}
        self.seen.setdefault(op.name().removeprefix("aten::"), set()).update(dtypes)
        return result


@pytest.mark.skipif(torch.__version__ < "2.10", reason="torch 2.9 has no embedding_bag for Apple GPUs")
@pytest.mark.parametrize("arch", BACKBONES)
def test_a_step_needs_no_op_that_gpus_lack(arch, monkeypatch):
    monkeypatch.setenv("PCINTERP_BACKEND", "torch")
    module = AdversarialClassifier((1, 0.3, 1), (1, 0.3, 1), arch=arch, options=SMALL[arch], num_classes=3, max_angle=1)
    with Ops() as ops:
        with torch.autocast("cpu", torch.bfloat16):
            loss = module.loss(*module.training_batch(CLOUDS[:2], LABELS[:2]))
        loss.backward()
    floating = [name for name, dtypes in ops.seen.items() if any(dtype.is_floating_point for dtype in dtypes)]
    assert loss.isfinite() and not list(filter(NOT_DETERMINISTIC.search, floating))
    assert not [name for name, dtypes in ops.seen.items() if torch.float64 in dtypes or not runs_on_apple_gpus(name)]
    assert not all(map(runs_on_apple_gpus, kernels()))
