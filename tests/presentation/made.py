"""Results that are written by hand, so that every figure in them is known without running anything."""

import copy
from functools import cache

import numpy as np

import pcinterp
from pcinterp.report.records import Attributions, CloudResult
from tests.support import cloud

POSES, REGIONS = 20, 4


@cache
def _description():
    return pcinterp.analyze(
        lambda x: x.amax(1), cloud(), 0, regions=REGIONS, transforms=[], interactions=False
    ).description


def _attributions(shapley, label, right, score):
    poses = len(shapley)
    return Attributions(
        parameters=np.arange(poses, dtype=float)[:, None],
        strength=np.arange(poses, dtype=float),
        shapley=shapley,
        stderr=np.zeros_like(shapley),
        draws=np.zeros((poses, 24, REGIONS)),
        full=np.full(poses, score),
        empty=np.zeros(poses),
        predicted=np.where(np.arange(poses) < round(right * poses), label, (label + 1) % 10),
        pictured=np.zeros(0, int),
    )


def made(sensitivity, accuracy=None, clean=1, labelled=True, first_cloud=0, network=0):
    """``sensitivity`` and ``accuracy`` map transforms to each cloud's figure; ``clean`` says which clouds are right.

    Every region has the attribution 1 ± 2s in turn, so its range is 4s of a total of 4.
    """
    count = len(next(iter(sensitivity.values())))
    signs, clouds = np.resize([-1.0, 1.0], POSES)[:, None], []
    for place in range(count):
        label, score = (first_cloud + place) % 10, 1.0 + network
        transforms = {
            name: _attributions(
                1 + 2 * values[place] * signs * np.ones(REGIONS),
                label,
                np.broadcast_to((accuracy or {}).get(name, clean), count)[place],
                score,
            )
            for name, values in sensitivity.items()
        }
        original = _attributions(np.ones((1, REGIONS)), label, np.broadcast_to(clean, count)[place], score)
        points, regions = cloud(8, first_cloud + place).numpy(), np.arange(8) % REGIONS
        shapes = np.eye(REGIONS, dtype=bool), np.ones((REGIONS, 3))
        clouds.append(CloudResult(f"c{place}", label, points, regions, *shapes, original, transforms, {}, {}))
    description = copy.deepcopy(_description())
    own = {"explanation": "", "settings": {}, "units": {"step": ""}, "strength": ["step", ""], "picture": "local"}
    description |= {"transforms": dict.fromkeys(sensitivity, own), "warnings": []}
    description["settings"]["transforms"] = list(sensitivity)
    description["data"] |= {"labelled": labelled, "classes": list("abcdefghij")}
    return pcinterp.Report(description, clouds)
