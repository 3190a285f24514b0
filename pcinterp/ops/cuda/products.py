"""Triton kernels for products fused with pooling and grouping.

Sizes that change with a chunk are never specialised on, so each kernel compiles once for each layer of a network.
float16 operands are summed in float32; float32 operands use three TF32 products, which is as accurate as float32.
"""

import triton
import triton.language as tl


@triton.jit
def _dot(a, b, total):
    if b.dtype == tl.float32:
        return tl.dot(a.to(tl.float32), b, total, input_precision="tf32x3")
    return tl.dot(a.to(b.dtype), b, total)


@triton.jit
def _leaky(y, slope):
    return tl.where(y > 0, y, y * slope)


@triton.jit
def _tile(matrix, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    inside = (rows[:, None] < HEIGHT) & (columns[None, :] < WIDTH)
    return tl.load(matrix + rows[:, None] * WIDTH + columns[None, :], inside, 0.0)


@triton.jit
def _product(
    x,
    rows,
    real,
    stride,
    weight,
    bias,
    slope,
    columns,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for start in range(0, INPUTS, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        inside = real[:, None] & (inner[None, :] < INPUTS)
        block = tl.load(x + rows[:, None].to(tl.int64) * stride + inner[None, :], inside, 0.0)
        total = _dot(block, _tile(weight, inner, columns, INPUTS, OUTPUTS), total)
    return _leaky(total + tl.load(bias + columns, columns < OUTPUTS, 0.0)[None, :], slope)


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
    y = _product(x, rows, rows < count, stride, weight, bias, slope, columns, INPUTS, OUTPUTS, DEPTH)
    inside = (rows[:, None] < count) & (columns[None, :] < OUTPUTS)
    tl.store(out + rows[:, None].to(tl.int64) * OUTPUTS + columns[None, :], y, inside)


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
    across: tl.constexpr = (OUTPUTS + COLUMNS - 1) // COLUMNS
    cloud = tl.program_id(0) // across
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    start, stop = tl.load(offsets + cloud), tl.load(offsets + cloud + 1)
    peak, total = tl.full((COLUMNS,), -float("inf"), tl.float32), tl.zeros((COLUMNS,), tl.float32)
    while start < stop:
        rows = start + tl.arange(0, ROWS)
        real = rows < stop
        y = _product(x, rows, real, stride, weight, bias, slope, columns, INPUTS, OUTPUTS, DEPTH)
        peak = tl.maximum(peak, tl.max(tl.where(real[:, None], y, -float("inf")), 0))
        if MEAN:
            total += tl.sum(y * tl.load(repeats + rows, real, 0).to(tl.float32)[:, None], 0)
        start += ROWS
    out += cloud * OUTPUTS * (1 + MEAN) + columns
    tl.store(out, peak, columns < OUTPUTS)
    if MEAN:
        tl.store(out + OUTPUTS, total / slots, columns < OUTPUTS)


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
    peak = tl.full((ROWS, COLUMNS), -float("inf"), tl.float32)
    for j in tl.range(K, loop_unroll_factor=4):
        other = tl.load(neighbours + rows * K + j, rows < count, 0).to(tl.int64)
        peak = tl.maximum(peak, tl.load(a + other * a_stride + columns, inside, 0.0).to(tl.float32))
    y = peak + tl.load(b + rows * b_stride + columns, inside, 0.0).to(tl.float32)
    tl.store(out + rows * out_stride + columns, _leaky(y, slope), inside)


@triton.jit(do_not_specialize=["count"])
def group(
    source,
    centre,
    neighbours,
    counts,
    mix,
    slope1,
    weight2,
    bias2,
    slope2,
    weight3,
    bias3,
    slope3,
    out,
    count,
    K: tl.constexpr,
    MIXES: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    THIRD: tl.constexpr,
    FIRST_BLOCK: tl.constexpr,
    SECOND_BLOCK: tl.constexpr,
    MIX_BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
    GROUPS: tl.constexpr,
):
    """The maximum of each group or, with MIXES, its weighted sums. The weights stay on chip for GROUPS groups."""
    first, second, mixes = tl.arange(0, FIRST_BLOCK), tl.arange(0, SECOND_BLOCK), tl.arange(0, MIX_BLOCK)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    matrix2, matrix3 = _tile(weight2, first, second, FIRST, SECOND), _tile(weight3, second, columns, SECOND, THIRD)
    shift2, shift3 = tl.load(bias2 + second, second < SECOND, 0.0), tl.load(bias3 + columns, columns < THIRD, 0.0)
    query = tl.program_id(0).to(tl.int64) * GROUPS
    last = tl.minimum(query + GROUPS, count)
    while query < last:
        size = K if MIXES else tl.load(counts + query)
        origin = tl.load(centre + query * FIRST + first, first < FIRST, 0.0)
        peak, sums = tl.full((COLUMNS,), -float("inf"), tl.float32), tl.zeros((MIX_BLOCK, COLUMNS), tl.float32)
        start = 0
        while start < size:
            places = start + tl.arange(0, ROWS)
            members = tl.load(neighbours + query * K + tl.where(places < K, places, 0)).to(tl.int64)
            x = tl.load(source + members[:, None] * FIRST + first[None, :], first[None, :] < FIRST, 0.0)
            x = _leaky(_dot(_leaky(x - origin[None, :], slope1), matrix2, None) + shift2[None, :], slope2)
            x = _leaky(_dot(x, matrix3, None) + shift3[None, :], slope3)
            if MIXES:
                inside = (mixes[:, None] < MIXES) & (places[None, :] < K)
                weights = tl.load(mix + (query * K + places[None, :]) * MIXES + mixes[:, None], inside, 0.0)
                sums = _dot(weights, x.to(matrix3.dtype), sums)
            else:
                peak = tl.maximum(peak, tl.max(x, 0))
            start += ROWS
        if MIXES:
            stored = (mixes[:, None] < MIXES) & (columns[None, :] < THIRD)
            tl.store(out + (query * MIXES + mixes[:, None]) * THIRD + columns[None, :], sums, stored)
        else:
            tl.store(out + query * THIRD + columns, peak, columns < THIRD)
        query += 1
