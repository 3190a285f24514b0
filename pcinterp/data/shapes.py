"""A built-in data set of furniture made from slabs and legs, with z up. It needs no download."""

from collections.abc import Callable
from itertools import product

import numpy as np

from pcinterp.data.cloud_set import CloudSet

Box = tuple[tuple[float, float, float], tuple[float, float, float]]  # centre and size
Draw = Callable[[float, float], float]

_PER_CLASS = {"train": 120, "test": 30}
_POINTS = 1024


def _legs(u: Draw, width: float, depth: float, height: float) -> list[Box]:
    thick, inset, style = u(0.04, 0.12), u(0.8, 1.0), u(0, 1)
    xs, ys = (((extent - thick) * inset / 2) * np.array([-1, 1]) for extent in (width, depth))
    if style < 0.2:  # side panels
        return [((x, 0, height / 2), (thick, depth, height)) for x in xs]
    if style < 0.35:  # a pedestal
        return [((0, 0, height / 2), (2 * thick, 2 * thick, height)), ((0, 0, 0), (width * 0.6, depth * 0.6, 0.04))]
    return [((x, y, height / 2), (thick, thick, height)) for x, y in product(xs, ys)]


def _table(u: Draw) -> list[Box]:
    width, depth, height = u(0.9, 2.0), u(0.7, 1.2), u(0.5, 1.0)
    lower = [((0, 0, height * u(0.2, 0.5)), (width * 0.8, depth * 0.8, 0.03))] * (u(0, 1) < 0.25)
    return [((0, 0, height), (width, depth, u(0.03, 0.12))), *_legs(u, width, depth, height), *lower]


def _seat(u: Draw, width: float, height: float, cushion: float, back: float, arms: bool) -> list[Box]:
    depth, thick = u(0.7, 1.0), u(0.3, 1.0) * cushion + 0.03
    parts = [((0, 0, height), (width, depth, cushion)), ((0, depth / 2, height + back / 2), (width, thick, back))]
    rests = [((x, 0, height + back / 4), (thick, depth, back / 2)) for x in (-width / 2, width / 2)]
    return [*parts, *_legs(u, width, depth, height), *rests * arms]


def _chair(u: Draw) -> list[Box]:
    return _seat(u, u(0.7, 1.4), u(0.35, 0.9), u(0.04, 0.25), u(0.5, 1.1), u(0, 1) < 0.4)


def _sofa(u: Draw) -> list[Box]:
    return _seat(u, u(1.0, 2.4), u(0.2, 0.55), u(0.1, 0.35), u(0.45, 0.9), u(0, 1) < 0.7)


def _bed(u: Draw) -> list[Box]:
    width, length, height, board = u(1.0, 1.8), u(1.8, 2.3), u(0.2, 0.5), u(0.3, 0.8)
    ends = [
        ((0, y, height + tall / 2), (width, 0.06, tall)) for y, tall in ((length / 2, board), (-length / 2, board / 2))
    ]
    return [
        ((0, 0, height), (width, length, u(0.12, 0.35))),
        *_legs(u, width, length, height),
        *ends[: 1 + (u(0, 1) < 0.5)],
    ]


def _shelf(u: Draw) -> list[Box]:
    width, depth, height = u(0.7, 1.6), u(0.3, 0.6), u(1.0, 2.0)
    boards = [((0, 0, z), (width, depth, 0.03)) for z in np.linspace(0, height, int(u(3, 6)))]
    sides = [((x, 0, height / 2), (0.03, depth, height)) for x in (-width / 2, width / 2)]
    return [*boards, *sides, *[((0, depth / 2, height / 2), (width, 0.02, height))] * (u(0, 1) < 0.5)]


def _monitor(u: Draw) -> list[Box]:
    width, tall, neck = u(1.0, 1.8), u(0.7, 1.1), u(0.15, 0.5)
    stand = [((0, 0.06, neck / 2), (u(0.08, 0.25), 0.06, neck)), ((0, 0, 0), (u(0.4, 0.9), u(0.3, 0.6), 0.04))]
    return [((0, 0, neck + tall / 2), (width, u(0.04, 0.2), tall)), *stand]


_MAKERS = {"bed": _bed, "chair": _chair, "monitor": _monitor, "shelf": _shelf, "sofa": _sofa, "table": _table}
CLASSES = tuple(_MAKERS)


def _sample(boxes: list[Box], rng: np.random.RandomState) -> np.ndarray:
    """Points, with their normals, spread by area over the boxes' faces."""
    centres, sizes = np.array(boxes).transpose(1, 0, 2)
    areas = (sizes.prod(1, keepdims=True) / sizes).ravel()
    box, axis = np.divmod(rng.choice(len(areas), _POINTS, p=areas / areas.sum()), 3)
    normals = np.eye(3)[axis] * rng.choice([-1, 1], (_POINTS, 1))
    local = np.where(normals, normals / 2, rng.uniform(-0.5, 0.5, (_POINTS, 3)))
    points = (centres[box] + local * sizes[box]) * rng.uniform(0.8, 1.25, 3) + rng.normal(0, 0.005, (_POINTS, 3))
    return np.hstack([points, normals])


def make_shapes(split: str) -> CloudSet:
    rng, count = np.random.RandomState(list(_PER_CLASS).index(split)), _PER_CLASS[split]
    clouds = [_sample(make(rng.uniform), rng) for make in _MAKERS.values() for _ in range(count)]
    names = [f"{kind}_{split}_{i:03}" for kind in _MAKERS for i in range(count)]
    return CloudSet("shapes", names, np.arange(len(_MAKERS)).repeat(count), clouds, list(_MAKERS), "z", ordered=True)
