"""The ops of :mod:`pcinterp.ops.plain` on numba kernels."""

from pcinterp.ops.cpu.launch import (
    ball,
    density,
    farthest,
    gather_max,
    group_max,
    group_mix,
    linear,
    linear_pool,
    nearest,
    pair_weights,
    transform,
    walk_nearest,
)

__all__ = [
    "ball",
    "density",
    "farthest",
    "gather_max",
    "group_max",
    "group_mix",
    "linear",
    "linear_pool",
    "nearest",
    "pair_weights",
    "transform",
    "walk_nearest",
]
