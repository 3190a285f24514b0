"""Matrix products with their activation, pooling and grouping fused in, so that wide features stay in the cache.

A row's result never depends on the rows beside it, so the size of a chunk cannot change a bit of it.
Weights come as panels (P, inputs, LANES), each LANES output columns wide, with biases (P, LANES).
"""

import numpy as np
from numpy import ndarray

from pcinterp.ops.cpu.simd import LANES, broadcast, fma, helper, kernel, load, maximum, splat, store

BLOCK = 96  # rows that meet one panel before the next is loaded
_LAYER = "f4[:, :, ::1], f4[:, ::1], f4"


@kernel(f"void(f4[:, :], {_LAYER}, f4[:, :])")
def multiply(x: ndarray, panels: ndarray, bias: ndarray, slope: float, out: ndarray) -> None:
    last = len(x) - 1
    leak = splat(slope)
    for block in range(0, len(x), BLOCK):
        for p in range(len(panels)):
            panel, column = panels[p], p * LANES
            for r0 in range(block, min(block + BLOCK, len(x)), 8):
                # A short last tile repeats its final row.
                r1, r2, r3, r4 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last), min(r0 + 4, last)
                r5, r6, r7 = min(r0 + 5, last), min(r0 + 6, last), min(r0 + 7, last)
                a0 = a1 = a2 = a3 = a4 = a5 = a6 = a7 = load(bias, p, 0)
                for k in range(len(panel)):
                    w = load(panel, 0, k * LANES)
                    a0, a1 = fma(broadcast(x, r0, k), w, a0), fma(broadcast(x, r1, k), w, a1)
                    a2, a3 = fma(broadcast(x, r2, k), w, a2), fma(broadcast(x, r3, k), w, a3)
                    a4, a5 = fma(broadcast(x, r4, k), w, a4), fma(broadcast(x, r5, k), w, a5)
                    a6, a7 = fma(broadcast(x, r6, k), w, a6), fma(broadcast(x, r7, k), w, a7)
                store(out, r0, column, maximum(a0 * leak, a0))
                store(out, r1, column, maximum(a1 * leak, a1))
                store(out, r2, column, maximum(a2 * leak, a2))
                store(out, r3, column, maximum(a3 * leak, a3))
                store(out, r4, column, maximum(a4 * leak, a4))
                store(out, r5, column, maximum(a5 * leak, a5))
                store(out, r6, column, maximum(a6 * leak, a6))
                store(out, r7, column, maximum(a7 * leak, a7))


@kernel("void(f4[:, :], f4[:, :, :, ::1], f4[:, ::1], i4[::1], f4[:, :])")
def multiply_each(x: ndarray, panels: ndarray, zeros: ndarray, offsets: ndarray, out: ndarray) -> None:
    for cloud in range(len(panels)):
        start, stop = offsets[cloud], offsets[cloud + 1]
        multiply(x[start:stop], panels[cloud], zeros, np.float32(1), out[start:stop])


@kernel(f"void(f4[:, :], {_LAYER}, i4[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def multiply_pool(
    x: ndarray,
    panels: ndarray,
    bias: ndarray,
    slope: float,
    owner: ndarray,
    share: ndarray,
    scratch: ndarray,
    peaks: ndarray,
    means: ndarray,
) -> None:
    """``peaks`` must start at -inf and ``means`` at 0."""
    for block in range(0, len(x), len(scratch)):
        stop = min(block + len(scratch), len(x))
        for p in range(len(panels)):
            multiply(x[block:stop], panels[p : p + 1], bias[p : p + 1], slope, scratch)
            row = block
            while row < stop:
                cloud = owner[row]
                peak, mean = load(peaks, cloud, p * LANES), load(means, cloud, p * LANES)
                while row < stop and owner[row] == cloud:
                    y = load(scratch, row - block, 0)
                    peak, mean = maximum(peak, y), fma(y, broadcast(share, row, 0), mean)
                    row += 1
                store(peaks, cloud, p * LANES, peak)
                store(means, cloud, p * LANES, mean)


@kernel("void(f4[:, :], f4[:, :], i4[:, ::1], f4, f4[:, :])")
def gather_max(a: ndarray, b: ndarray, neighbours: ndarray, slope: float, out: ndarray) -> None:
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            peak = splat(-np.inf)
            for j in range(neighbours.shape[1]):
                peak = maximum(peak, load(a, neighbours[row, j], column))
            y = peak + load(b, row, column)
            store(out, row, column, maximum(y * splat(slope), y))


@helper
def _first_layer(source: ndarray, centre: ndarray, query: int, members: ndarray, slope: float, out: ndarray) -> None:
    for column in range(0, out.shape[1], LANES):
        origin = load(centre, query, column)
        for j in range(len(members)):
            y = load(source, members[j], column) - origin
            store(out, j, column, maximum(y * splat(slope), y))


@kernel(
    "void(f4[:, :], f4[:, :], i4[:, ::1], i4[::1], f4, f4[:, ::1], i8[:, ::1], f4[::1], "
    f"{_LAYER}, f4[:, ::1], f4[:, ::1], f4[:, :])"
)
def group_max(
    source: ndarray,
    centre: ndarray,
    neighbours: ndarray,
    counts: ndarray,
    first_slope: float,
    chain: ndarray,
    shapes: ndarray,
    slopes: ndarray,
    panels: ndarray,
    bias: ndarray,
    slope: float,
    hidden: ndarray,
    last: ndarray,
    out: ndarray,
) -> None:
    """``chain`` holds the layers between the first and the last. They take turns with the two lines of ``hidden``."""
    start, room = 0, len(last)
    while start < len(counts):
        stop, used = start, 0
        x = hidden[0, : room * source.shape[1]].reshape(room, source.shape[1])
        while stop < len(counts) and used + counts[stop] <= room:  # small groups share their tiles
            _first_layer(source, centre, stop, neighbours[stop, : counts[stop]], first_slope, x[used:])
            used += counts[stop]
            stop += 1
        place = 0
        for number in range(len(shapes)):
            count, inputs = shapes[number, 0], shapes[number, 1]
            weights = chain[place : place + count * inputs].reshape(count, inputs, LANES)
            place += count * (inputs + 1)
            y = hidden[1 - number % 2, : room * count * LANES].reshape(room, count * LANES)
            multiply(x[:used], weights, chain[place - count : place], slopes[number], y)
            x = y
        for p in range(len(panels)):
            multiply(x[:used], panels[p : p + 1], bias[p : p + 1], slope, last)
            row = 0
            for query in range(start, stop):
                peak = splat(-np.inf)
                for j in range(row, row + counts[query]):
                    peak = maximum(peak, load(last, j, 0))
                store(out, query, p * LANES, peak)
                row += counts[query]
        start = stop


@kernel(
    f"void(f4[:, :], f4[:, :], i4[:, ::1], f4[:, :, ::1], {_LAYER}, {_LAYER}, "
    "f4[:, :], f4[:, :], f4[:, :, ::1], f4[:, ::1], f4[:, :, ::1])"
)
def group_mix(
    source: ndarray,
    centre: ndarray,
    neighbours: ndarray,
    mix: ndarray,
    panels2: ndarray,
    bias2: ndarray,
    slope2: float,
    panels3: ndarray,
    bias3: ndarray,
    slope3: float,
    first: ndarray,
    second: ndarray,
    third: ndarray,
    zeros: ndarray,
    out: ndarray,
) -> None:
    """``mix`` is (Q, M, K). The third layer writes one panel, which is the right operand of the weighted sum."""
    for query in range(len(neighbours)):
        _first_layer(source, centre, query, neighbours[query], np.float32(0), first)
        multiply(first, panels2, bias2, slope2, second)
        for p in range(len(panels3)):
            multiply(second, panels3[p : p + 1], bias3[p : p + 1], slope3, third[0])
            multiply(mix[query], third, zeros, np.float32(1), out[query, :, p * LANES :])
