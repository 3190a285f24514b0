"""The ops of :mod:`pcinterp.ops.plain` on Triton kernels."""

from pcinterp.ops.cuda.launch import (
    ball,
    density,
    farthest,
    gather_max,
    group_max,
    group_mix,
    linear,
    linear_pool,
    nearest,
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
    "transform",
    "walk_nearest",
]
