"""Triton kernels for products fused with pooling.

Sizes that change with a chunk are never specialised on, so each kernel compiles once for each layer and tile.
A tile that reaches past the last row repeats that row.
"""

import triton
import triton.language as tl

from pcinterp.ops.cuda.arithmetic import dot, features, leaky, peak, store, tile


@triton.jit
def _product(x, stride, rows, weight, columns, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, DEPTH: tl.constexpr):
    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for start in range(0, INPUTS, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        block = tile(weight, inner, columns, INPUTS, OUTPUTS)
        total = dot(features(x, stride, rows, inner, INPUTS), block, total, block.dtype)
    return total


@triton.jit(do_not_specialize=["count"])
def multiply(
    x,
    stride,
    weight,
    bias,
    slope,
    out,
    count,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    across: tl.constexpr = (OUTPUTS + COLUMNS - 1) // COLUMNS  # neighbouring programs share their rows in the cache
    rows = tl.program_id(0) // across * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    y = _product(x, stride, tl.minimum(rows, count - 1), weight, columns, INPUTS, OUTPUTS, DEPTH)
    y = leaky(y + tl.load(bias + columns, columns < OUTPUTS, 0.0)[None, :], slope)
    inside = (rows[:, None] < count) & (columns[None, :] < OUTPUTS)
    store(out + rows[:, None].to(tl.int64) * OUTPUTS + columns[None, :], y, inside)


@triton.jit
def multiply_each(
    x,
    stride,
    matrices,
    out,
    offsets,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    across: tl.constexpr = (OUTPUTS + COLUMNS - 1) // COLUMNS
    cloud = tl.program_id(0) // across
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    matrix = matrices + cloud.to(tl.int64) * INPUTS * OUTPUTS
    stop = tl.load(offsets + cloud + 1)
    for start in range(tl.load(offsets + cloud), stop, ROWS):
        rows = start + tl.arange(0, ROWS)
        y = _product(x, stride, tl.minimum(rows, stop - 1), matrix, columns, INPUTS, OUTPUTS, DEPTH)
        inside = (rows[:, None] < stop) & (columns[None, :] < OUTPUTS)
        store(out + rows[:, None].to(tl.int64) * OUTPUTS + columns[None, :], y, inside)


@triton.jit(do_not_specialize=["slots"])
def multiply_pool(
    x,
    stride,
    weight,
    bias,
    slope,
    out,
    offsets,
    repeats,
    slots,
    MEAN: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """The product is transposed, (COLUMNS, ROWS), as a thread then pools entries that it holds itself."""
    across: tl.constexpr = (OUTPUTS + COLUMNS - 1) // COLUMNS
    cloud = tl.program_id(0) // across
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    shift = tl.load(bias + columns, columns < OUTPUTS, 0.0)
    stop = tl.load(offsets + cloud + 1)
    highest, total = tl.full((COLUMNS,), -float("inf"), tl.float32), tl.zeros((COLUMNS,), tl.float32)
    for start in range(tl.load(offsets + cloud), stop, ROWS):
        rows = start + tl.arange(0, ROWS)
        y = tl.zeros((COLUMNS, ROWS), tl.float32)
        for first in range(0, INPUTS, DEPTH):
            inner = first + tl.arange(0, DEPTH)
            block = tile(weight, inner, columns, INPUTS, OUTPUTS)
            inputs = features(x, stride, tl.minimum(rows, stop - 1), inner, INPUTS)
            y = dot(tl.trans(block), tl.trans(inputs), y, block.dtype)
        highest = tl.maximum(highest, peak(y, 1))
        if MEAN:
            times = tl.load(repeats + rows, rows < stop, 0).to(tl.float32)
            total += tl.sum(leaky(y + shift[:, None], slope) * times[None, :], 1)
    out += cloud.to(tl.int64) * OUTPUTS * (1 + MEAN) + columns
    store(out, leaky(highest + shift, slope), columns < OUTPUTS)
    if MEAN:
        store(out + OUTPUTS, total / slots, columns < OUTPUTS)


@triton.jit(do_not_specialize=["count"])
def gather_max(
    a,
    a_stride,
    b,
    b_stride,
    neighbours,
    slope,
    out,
    out_stride,
    count,
    K: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inside = (rows < count) & (columns < WIDTH)
    highest = tl.full((ROWS, COLUMNS), -float("inf"), tl.float32)
    for j in tl.range(K, loop_unroll_factor=4):
        other = tl.load(neighbours + rows * K + j, rows < count, 0).to(tl.int64)
        theirs = tl.load(a + other * a_stride + columns, inside, 0.0).to(tl.float32)
        highest = tl.maximum(highest, theirs, propagate_nan=tl.PropagateNan.ALL)
    y = highest + tl.load(b + rows * b_stride + columns, inside, 0.0).to(tl.float32)
    store(out + rows * out_stride + columns, leaky(y, slope), inside)
