"""Small networks, clouds and helpers that many tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pcinterp
from pcinterp.networks import build_backbone

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not (SHARED / "reference").exists(), reason="the reference data in ../shared is absent"
)

SMALL = {
    "pointnet": {"widths": (16, 24, 40), "head_widths": (20, 16)},
    "pointnet2": {
        "centres": (24, 8),
        "radii": ((0.3, 0.6), (0.9,)),
        "neighbours": ((6, 20), (10,)),
        "widths": (((16, 20, 24), (8, 8, 12)), ((16, 16, 40),)),
        "global_widths": (24, 36),
        "head_widths": (16,),
    },
    "pointconv": {
        "centres": (24, 8),
        "neighbours": (20, 10),
        "widths": ((16, 16, 20), (16, 16, 36), (16, 20, 24)),
        "bandwidths": (0.2, 0.3, 0.4),
        "head_widths": (16,),
    },
    "dgcnn": {"widths": (16, 20, 36), "embedding": 40, "head_widths": (16,)},
    "gcnn": {"widths": (16, 20, 36), "embedding": 40, "head_widths": (16,)},
}


# Few poses and regions, for tests that are about something else.
FEW_POSES = {"rotation_steps": 2, "translation_steps": 2, "scale_steps": 4, "whole_walks": False}
BRIEF = {"regions": 5, "poses": FEW_POSES, "interactions": False}


def cloud(size=96, seed=0):
    points = torch.randn(size, 3, generator=torch.Generator().manual_seed(seed)) * torch.tensor([1.0, 0.7, 0.4])
    points -= points.mean(0)
    return points / points.norm(dim=1).max()


def enliven(network, size=96):
    """Give BatchNorm real statistics and scales of both signs, so that folding it is put to the test."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
            module.weight.data = (
                torch.empty_like(module.weight).uniform_(0.5, 1) * torch.randn_like(module.weight).add(1).sign()
            )
            module.bias.data.uniform_(0, 0.5)
    kept = torch.rand(12, size, 1) < torch.linspace(0.05, 1, 12)[:, None, None]
    with torch.no_grad():
        network.train()(torch.stack([cloud(size, seed) for seed in range(12)]) * kept)
    return network.eval()


def small_network(arch="pointnet", seed=0, classes=3):
    torch.manual_seed(seed)
    return enliven(build_backbone(arch, num_classes=classes, **SMALL[arch]))


class Pooled(nn.Module):
    """Somebody's own network."""

    def __init__(self, channels=3, classes=3):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(channels, 16), nn.ReLU(), nn.Linear(16, 16))
        self.norm, self.drop, self.head = nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, classes)

    def forward(self, points):
        return self.head(self.drop(self.norm(self.layers(points).amax(1))))


class Counting(Pooled):
    """It has no fast path, so every pass is counted."""

    clouds = 0

    def forward(self, points):
        self.clouds += len(points)
        return super().forward(points.clamp(-9, 9))


class Extent(nn.Module):
    """Says along which axis a cloud in the unit ball is longest, and is thrown by another position or scale."""

    def forward(self, points):
        reach = points[..., :3].abs().amax(1)
        return -8 * (reach - 0.9).abs()


def long_clouds(count=12):
    """Clouds that :class:`Extent` classifies correctly, and their labels."""
    labels = torch.arange(count) % 3
    stretched = [(cloud(seed=seed) * torch.tensor([1, 0.4, 0.6])).roll(int(labels[seed]), 1) for seed in range(count)]
    return torch.stack([points / points.norm(dim=1).max() for points in stretched]), labels


def sensitivity_of(network, data, labels=None, transform="translation", **settings):
    report = pcinterp.analyze(network, data, labels, **BRIEF | {"transforms": [transform]} | settings)
    return report.summary()["sensitivity"][report.transforms[0]]["mean"]


def coalitions_of_every_size(players, repeats=1):
    sizes = torch.arange(players + 1).repeat(repeats)
    return torch.rand(len(sizes), players).argsort(1) < sizes[:, None]


def reference_cloud(name):
    data = np.load(SHARED / "data/modelnet10/test.npz")
    index = data["names"].tolist().index(name)
    return torch.from_numpy(data["points"][index]).float(), int(data["labels"][index])


def save_checkpoint(path, arch="pointnet", seed=0, classes=("a", "b", "c"), up="z", points=96):
    """A file in checkpoint format 1, written by hand."""
    state = {f"network.{key}": value for key, value in small_network(arch, seed, len(classes)).state_dict().items()}
    preprocessing = {"num_points": points, "normalize": True, "up": up, "channels": 3}
    stored = {
        "format": 1,
        "arch": arch,
        "options": SMALL[arch] | {"num_classes": len(classes)},
        "classes": list(classes),
    }
    torch.save({"state_dict": state, "pcinterp": stored | {"preprocessing": preprocessing}}, path)
    return path


def save_clouds(path, count=6, classes=("a", "b", "c"), **arrays):
    points = np.stack([cloud(seed=seed).numpy() for seed in range(count)])
    labels, names = np.arange(count) * len(classes) // count, [f"n{i}" for i in range(count)]
    np.savez(path, **{"points": points, "labels": labels, "names": names, "classes": classes} | arrays)
    return path


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text(), parse_constant=pytest.fail)


def leaves(tree):
    if isinstance(tree, dict | list):
        return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]
    return [tree]


def assert_same(first, second, tolerance=1e-5):
    assert leaves(first) == pytest.approx(leaves(second), abs=tolerance)


def python(*arguments, cwd=ROOT, env=None, wait=True):
    command = [sys.executable, *map(str, arguments)]
    environment = {
        key: value for key, value in (os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})).items() if value is not None
    }
    process = subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return finish(process) if wait else process


def finish(process):
    try:
        output = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output[-4000:]
    return output
