"""Triton kernels for layers on the pairs of a group. A program keeps the weights on chip for GROUPS groups."""

import triton
import triton.language as tl

from pcinterp.ops.cuda.arithmetic import dot, features, leaky, peak, store, tile


@triton.jit
def _share(count, WIDTH: tl.constexpr, GROUPS: tl.constexpr, COLUMNS: tl.constexpr):
    """This program's columns, its first group, and the end of its groups."""
    across: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    query = (tl.program_id(0) // across).to(tl.int64) * GROUPS
    return tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS), query, tl.minimum(query + GROUPS, count)


@triton.jit
def _layer(weight, bias, rows, columns, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    return tile(weight, rows, columns, INPUTS, OUTPUTS), tl.load(bias + columns, columns < OUTPUTS, 0.0)


@triton.jit(do_not_specialize=["count"])
def group_max(
    source,
    centre,
    neighbours,
    counts,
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
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    THIRD: tl.constexpr,
    FIRST_BLOCK: tl.constexpr,
    SECOND_BLOCK: tl.constexpr,
    GROUPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    first, second = tl.arange(0, FIRST_BLOCK), tl.arange(0, SECOND_BLOCK)
    columns, query, last = _share(count, THIRD, GROUPS, COLUMNS)
    matrix2, shift2 = _layer(weight2, bias2, first, second, FIRST, SECOND)
    matrix3, shift3 = _layer(weight3, bias3, second, columns, SECOND, THIRD)
    while query < last:
        origin = tl.load(centre + query * FIRST + first, first < FIRST, 0.0)
        highest, start, size = tl.full((COLUMNS,), -float("inf"), tl.float32), 0, tl.load(counts + query)
        while start < size:
            places = start + tl.arange(0, ROWS)
            members = tl.load(neighbours + query * K + tl.where(places < K, places, 0))
            x = leaky(features(source, FIRST, members, first, FIRST) - origin[None, :], slope1)
            x = leaky(dot(x, matrix2, None, matrix2.dtype) + shift2[None, :], slope2)
            highest = tl.maximum(highest, peak(dot(x, matrix3, None, matrix3.dtype), 0))
            start += ROWS
        store(out + query * THIRD + columns, leaky(highest + shift3, slope3), columns < THIRD)
        query += 1


@triton.jit(do_not_specialize=["count"])
def group_mix(
    points,
    centres,
    terms,
    neighbours,
    mix,
    weight1,
    bias1,
    weight2,
    bias2,
    slope2,
    weight3,
    bias3,
    slope3,
    out,
    count,
    K: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    THIRD: tl.constexpr,
    FIRST_BLOCK: tl.constexpr,
    SECOND_BLOCK: tl.constexpr,
    GROUPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    MIXES: tl.constexpr,
    MIX_BLOCK: tl.constexpr,
):
    first, second = tl.arange(0, FIRST_BLOCK), tl.arange(0, SECOND_BLOCK)
    columns, query, last = _share(count, THIRD, GROUPS, COLUMNS)
    matrix2, shift2 = _layer(weight2, bias2, first, second, FIRST, SECOND)
    matrix3, shift3 = _layer(weight3, bias3, second, columns, SECOND, THIRD)
    shift1, mixes = tl.load(bias1 + first, first < FIRST, 0.0), tl.arange(0, MIX_BLOCK)[:, None]
    while query < last:
        sums = tl.zeros((MIX_BLOCK, COLUMNS), tl.float32)
        for start in range(0, K, ROWS):
            places = start + tl.arange(0, ROWS)
            members = tl.load(neighbours + query * K + tl.where(places < K, places, 0))
            x = shift1[None, :]
            for axis in tl.static_range(3):
                offset = tl.load(points + 3 * members + axis) - tl.load(centres + 3 * query + axis)
                x = x + offset[:, None] * tl.load(weight1 + axis * FIRST + first, first < FIRST, 0.0)[None, :]
            if terms is not None:
                x += features(terms, FIRST, members, first, FIRST)
            x = leaky(dot(leaky(x, 0.0), matrix2, None, matrix2.dtype) + shift2[None, :], slope2)
            x = leaky(dot(x, matrix3, None, matrix3.dtype) + shift3[None, :], slope3)
            inside = (mixes < MIXES) & (places[None, :] < K)
            weights = tl.load(mix + (query * K + places[None, :]) * MIXES + mixes, inside, 0.0)
            sums = dot(weights, x, sums, matrix3.dtype)
        stored = (mixes < MIXES) & (columns[None, :] < THIRD)
        store(out + (query * MIXES + mixes) * THIRD + columns[None, :], sums, stored)
        query += 1


@triton.jit
def _small_layers(x, layers, COUNT: tl.constexpr):
    """Each of the ``layers`` is 18 lines of 16: its padded weight, its bias and its slope."""
    lanes = tl.arange(0, 16)
    for number in tl.static_range(COUNT):
        own = layers + number * 18 * 16
        y = dot(x, tile(own, lanes, lanes, 16, 16), None, tl.float32) + tl.load(own + 16 * 16 + lanes)[None, :]
        x = leaky(y, tl.load(own + 17 * 16))
    return x


@triton.jit(do_not_specialize=["count"])
def pair_weights(
    points,
    density,
    centres,
    neighbours,
    of_offset,
    of_sparsity,
    out,
    count,
    K: tl.constexpr,
    MIXES: tl.constexpr,
    OFFSET_LAYERS: tl.constexpr,
    SPARSITY_LAYERS: tl.constexpr,
    GROUPS: tl.constexpr,
    PLACES: tl.constexpr,
):
    """A program takes the PLACES pairs of each of its GROUPS groups as the rows of one tile."""
    pairs, lanes = tl.arange(0, GROUPS * PLACES), tl.arange(0, 16)[None, :]
    query, place = tl.program_id(0).to(tl.int64) * GROUPS + pairs // PLACES, pairs % PLACES
    real = (query < count) & (place < K)
    members = tl.load(neighbours + query * K + place, real, 0)

    crowding = tl.reshape(tl.where(real, tl.load(density + members), 3e38), (GROUPS, PLACES))
    sparsity = tl.reshape(tl.min(crowding, 1)[:, None] / crowding, (GROUPS * PLACES, 1))
    scale = _small_layers(tl.where(lanes == 0, sparsity, 0.0), of_sparsity, SPARSITY_LAYERS)

    xyz = real[:, None] & (lanes < 3)
    offset = tl.load(points + 3 * members[:, None] + lanes, xyz, 0.0)
    offset -= tl.load(centres + 3 * query[:, None] + lanes, xyz, 0.0)
    y = _small_layers(offset, of_offset, OFFSET_LAYERS) * scale
    store(out + (query * K + place)[:, None] * MIXES + lanes, y, real[:, None] & (lanes < MIXES))
