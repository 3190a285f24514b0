"""What the Triton kernels share: products, and the rule that an overflow is never lost.

A value that does not fit its dtype is stored as NaN, which every later product and activation passes on. An infinity
would not do, as a maximum drops -inf and ELU turns it into -1. ``tl.max`` drops NaN in turn, so :func:`peak` is used.
"""

import triton
import triton.language as tl


@triton.jit
def dot(a, b, total, dtype: tl.constexpr):
    """float16 operands are summed in float32; float32 ones use three TF32 products, which is as accurate."""
    if dtype == tl.float32:
        return tl.dot(a.to(dtype), b.to(dtype), total, input_precision="tf32x3")
    return tl.dot(a.to(dtype), b.to(dtype), total)


@triton.jit
def leaky(y, slope):
    return tl.where(y > 0, y, y * slope)


@triton.jit
def peak(y, axis: tl.constexpr):
    """The maximum, or +inf if any entry is not finite."""
    return tl.max(tl.where(tl.abs(y) < float("inf"), y, float("inf")), axis)


@triton.jit
def store(places, y, inside):
    largest: tl.constexpr = 65504.0 if places.dtype.element_ty == tl.float16 else 3.4e38
    tl.store(places, tl.where(tl.abs(y) <= largest, y, float("nan")), inside)


@triton.jit
def tile(matrix, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    inside = (rows[:, None] < HEIGHT) & (columns[None, :] < WIDTH)
    return tl.load(matrix + rows[:, None] * WIDTH + columns[None, :], inside, 0.0)


@triton.jit
def features(x, stride, rows, columns, WIDTH: tl.constexpr):
    """All of ``rows`` must exist."""
    return tl.load(x + rows[:, None].to(tl.int64) * stride + columns[None, :], columns[None, :] < WIDTH, 0.0)
