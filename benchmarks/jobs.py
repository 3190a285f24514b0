"""The whole job for one cloud: its six sensitivities under ``quick``, beside captum at the paper's settings.

captum's time is its measured rate times the passes of 100 permutations at each pose, as it would run for hours.
"""

import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from unittest.mock import patch

import torch

import pcinterp
from benchmarks.common import DEVICE, clouds, ours, show, textbook
from benchmarks.public import MODELS, PUBLIC
from benchmarks.speed import captum_rate
from pcinterp.networks import BACKBONES

_PASSES_A_POSE = 100 * 32
_PARTS = {"preflight": "pcinterp.pipeline.api.prepare", "filling in": "pcinterp.pipeline.analysis.estimates"}
_ON_CPU = (
    "pointnet",
    "dgcnn",
    "gcnn",
    "learning3d's PointNet",
    "yanx27's single-scale PointNet++",
    "WangYueFt's DGCNN",
)


def _networks(name: str) -> tuple[torch.nn.Module, torch.nn.Module]:
    """The one that we analyse, and the one that captum does."""
    if name not in PUBLIC:
        return ours(name), textbook(name)
    build, form, _ = PUBLIC[name]
    network = pcinterp.wrap(build(), input=form).eval().to(DEVICE)
    return network, network


def _timed(function, spent: Counter, part: str, *arguments):
    start, result = time.perf_counter(), function(*arguments)
    spent[part] += time.perf_counter() - start
    return result


def main() -> None:
    points, rows = clouds(1, skip=12)[0], []
    names = _ON_CPU if DEVICE.type == "cpu" else (*BACKBONES, *PUBLIC)
    for name in (name for name in names if name not in PUBLIC or MODELS.exists()):
        (network, plain), spent = _networks(name), Counter()
        pcinterp.explain(network, points[0], budget=200)  # so that imports and compiling do not count
        with ExitStack() as stack:
            for part, target in _PARTS.items():
                stack.enter_context(patch(target, partial(_timed, resolve_name(target), spent, part)))
            report = _timed(partial(pcinterp.analyze, interactions=False), spent, "all", network, points)
        poses = sum(len(found.shapley) for found in report.clouds[0].transforms.values())
        captum = poses * _PASSES_A_POSE / captum_rate(plain, pcinterp.RegionGame(plain, points[0], 0, fast=False))
        rows.append(
            {"network": name, "route": report.summary()["route"], "passes": f"{report.summary()['coalitions']:,}"}
            | {"seconds": f"{spent['all']:.1f}", "captum, hours": f"{captum / 3600:.1f}"}
            | {"gain": f"{captum / spent['all']:,.0f}×"}
            | {part: f"{spent[part] / spent['all']:.1%}" for part in _PARTS}
        )
    show(f"One cloud at the paper's {poses} poses, on {DEVICE}", rows)
