"""Other people's networks, as they wrote them: the recognised fast path beside the dense path.

The code is imported from ``public_models`` in the shared folder, which is not part of this repository.
"""

import sys
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.common import DEVICE, SHARED

MODELS = SHARED / "public_models"


class _TorchOnOurDevice:
    """Stands in for torch in WangYueFt's code, which names ``cuda`` outright."""

    def __getattr__(self, name: str) -> object:
        return (lambda _: DEVICE) if name == "device" else getattr(torch, name)


def _imported(name: str) -> object:
    sys.path += [str(folder) for folder in (MODELS, MODELS / "yanx27") if str(folder) not in sys.path]
    sys.dont_write_bytecode = True
    return import_module(name)


def _trained(model: nn.Module, name: str) -> nn.Module:
    weights = torch.load(SHARED / f"checkpoints/{name}.t7")
    model.load_state_dict({key.removeprefix("module."): value for key, value in weights.items()})
    return model


def learning3d() -> nn.Module:
    model = _imported("learning3d.classifier").Classifier(_imported("learning3d.pointnet").PointNet(use_bn=True))
    model.load_state_dict(torch.load(MODELS / "learning3d/best_model.t7", map_location="cpu"))
    return model


def yanx27(name: str) -> nn.Module:
    return _imported(name).get_model(10, normal_channel=False)


def wangyueft() -> nn.Module:
    module = _imported("wangyueft.model")
    module.torch = _TorchOnOurDevice()
    return module.DGCNN(Namespace(k=20, emb_dims=1024, dropout=0.5), 10)


def _with_statistics(model: nn.Module) -> nn.Module:
    """For a model with no trained weights at hand: BatchNorm statistics of real clouds, so that its logits vary."""
    for module in model.modules():
        module.momentum = 1.0
    with torch.no_grad():
        model.train()(_clouds()[:4].mT)
    return model


def _clouds() -> Tensor:
    return torch.from_numpy(np.load(SHARED / "data/modelnet10/test.npz")["points"][::91]).float()


# Each with the form of its input, and its target over the dense path.
PUBLIC: dict[str, tuple[Callable[[], nn.Module], str, int]] = {
    "learning3d's PointNet": (learning3d, "bnc", 100),
    "yanx27's PointNet": (lambda: _trained(yanx27("pointnet_cls"), "pointnet"), "bcn", 6),
    "yanx27's single-scale PointNet++": (lambda: _with_statistics(yanx27("pointnet2_cls_ssg")), "bcn", 8),
    "yanx27's multi-scale PointNet++": (lambda: _trained(yanx27("pointnet2_cls_msg"), "pointnet2"), "bcn", 8),
    "WangYueFt's DGCNN": (lambda: _trained(wangyueft(), "dgcnn"), "bcn", 20),
}
