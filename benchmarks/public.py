"""Other people's networks, as they wrote them: the recognised fast path beside the dense path.

The code is imported from ``public_models`` in the shared folder, which is not part of this repository.
"""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
import torch
from torch import Tensor, nn

import pcinterp
from benchmarks.common import DEVICE, SHARED, even_coalitions, seconds, show
from pcinterp.networks.recognition import recognise

MODELS = SHARED / "public_models"


class _TorchOnOurDevice:
    """Stands in for torch in WangYueFt's code, which names ``cuda`` outright."""

    def __getattr__(self, name: str) -> object:
        return (lambda _: DEVICE) if name == "device" else getattr(torch, name)


def _imported(name: str) -> object:
    sys.path += [str(folder) for folder in (MODELS, MODELS / "yanx27") if str(folder) not in sys.path]
    sys.dont_write_bytecode = True  # the folder is not ours to write to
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


def _rate(game: pcinterp.RegionGame, count: int) -> float:
    game(even_coalitions(4))
    return count / seconds(partial(game, even_coalitions(count)), 2, warm_up=DEVICE.type != "cpu")


def _differences(network: nn.Module) -> Tensor:
    """|fast - dense| in v, on several clouds, at the origin and away from it, where products round more."""
    gaps, coalitions = [], even_coalitions(17)
    for points in torch.cat([_clouds()[:3], _clouds()[3:6] + 0.5]):
        fast, dense = (
            pcinterp.RegionGame(network, points, 0, fast=fast, precision="float32") for fast in (True, False)
        )
        gaps.append((fast(coalitions) - dense(coalitions)).abs())
    return torch.cat(gaps)


def main() -> None:
    if not MODELS.exists():
        print(f"\nSkipped other people's networks, as there is no {MODELS}")
        return
    torch.manual_seed(0)
    points, rows, scale = _clouds()[2], [], 1 if DEVICE.type == "cpu" else 32
    for name, (build, form, target) in PUBLIC.items():
        network = pcinterp.wrap(build(), input=form).eval().to(DEVICE)
        fast, dense = (pcinterp.RegionGame(network, points, 0, fast=fast) for fast in (True, False))
        fast_rate, dense_rate = _rate(fast, scale * (330 if "++" in name else 1024)), _rate(dense, scale * 33)
        finding = seconds(partial(recognise, network, points.to(DEVICE), lambda: None))
        gaps = _differences(network)
        rows.append(
            {"network": name, "route": fast.route, "dense": f"{dense_rate:,.1f}", "fast": f"{fast_rate:,.0f}"}
            | {"gain": f"{fast_rate / dense_rate:.1f}×", "target": f"{target}×", "recognition": f"{finding:.2f} s"}
            | {"median gap in v": f"{gaps.median():.0e}", "over 0.001": f"{(gaps > 1e-3).sum()} of {len(gaps)}"}
            | {"largest": f"{gaps.max():.0e}"}
        )
    show(f"Other people's networks: coalitions a second on {DEVICE}, {torch.get_num_threads()} threads", rows)
