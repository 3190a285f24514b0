"""The ops of :mod:`pcinterp.ops.plain` on Triton kernels.

They are checked in Triton's interpreter and compiled for sm_80, sm_86 and sm_90, but have not yet run on a GPU.
"""

from pcinterp.ops.cuda.layers import gather_max, group_max, group_mix, linear, linear_pool, pair_weights, transform
from pcinterp.ops.cuda.searches import ball, density, farthest, nearest, walk_nearest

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
