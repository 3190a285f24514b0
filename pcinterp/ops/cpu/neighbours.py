"""Neighbour searches, sampling and densities.

Each works on one cloud at a time, laid out in ``xyz`` (3, padded length) so that LANES distances come at once.
"""

import numpy as np
from numpy import ndarray

from pcinterp.ops.cpu.products import multiply
from pcinterp.ops.cpu.simd import (
    LANES,
    Vector,
    bits_float,
    broadcast,
    count_bits,
    float_bits,
    fma,
    helper,
    kernel,
    lane_max,
    lane_sum,
    lanes_at_most,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)

_LARGEST = float(np.finfo(np.float32).max)


@helper
def _lay_out(points: ndarray, xyz: ndarray) -> None:
    for axis in range(3):
        for i in range(len(points)):
            xyz[axis, i] = points[i, axis]
        store(xyz, axis, len(points), splat(np.inf))


@helper
def _distances(xyz: ndarray, column: int, points: ndarray, row: int) -> Vector:
    x = load(xyz, 0, column) - broadcast(points, row, 0)
    y = load(xyz, 1, column) - broadcast(points, row, 1)
    z = load(xyz, 2, column) - broadcast(points, row, 2)
    return x * x + y * y + z * z


@kernel("i4(f4[:, :], i8, i4[::1], i8, i4, i4, i4[::1])")
def _select(distances: ndarray, line: int, weight: ndarray, heavy: int, guess: int, start: int, out: ndarray) -> int:
    """Fill ``out`` with the rows at the smallest ``distances[line]``; row ``heavy`` may count more than once.

    Bisects on the bits of the threshold, from the ``guess`` that the previous query returned.
    """
    k, length = len(out), len(weight)
    low, high, rows_low, rows_high, taken = -1, float_bits(_LARGEST), 0, length, 0
    step = 1 << 22
    while high - low > 1 and rows_high - rows_low > 1:
        if not low < guess < high:
            guess = (low + high) // 2
        threshold = bits_float(guess)
        rows = 0
        for column in range(0, length, LANES):
            rows += count_bits(lanes_at_most(load(distances, line, column), splat(threshold)))
        slots = rows + (weight[heavy] - 1) * (distances[line, heavy] <= threshold)
        if slots == k:
            low, high, taken = guess, guess, k
        elif slots < k:
            low, rows_low, taken = guess, rows, slots
            guess = min(guess + step, high)
        else:
            high, rows_high = guess, rows
            guess = max(guess - step, low)
        step = min(2 * step, 1 << 29)

    sure = bits_float(low) if low >= 0 else np.float32(-1)
    spare, filled = k - taken, 0  # places left for the rows tied at the threshold
    for column in range(0, length, LANES):
        bits = lanes_at_most(load(distances, line, column), splat(bits_float(high)))
        while bits:
            row = column + lowest_bit(bits)
            bits &= bits - 1
            copies = weight[row]
            if distances[line, row] > sure:
                copies = min(copies, spare)
                spare -= copies
            for _ in range(copies):
                out[filled] = start + row
                filled += 1
    for place in range(filled, k):  # only NaN features leave places open
        out[place] = start
    return max(high, 1)


@helper
def _heaviest(weight: ndarray) -> int:
    heavy = 0
    for row in range(len(weight)):
        if weight[row] > 1:
            heavy = row
    return heavy


@kernel("void(f4[:, :], i4[::1], i4[::1], i4[::1], i4[::1], f4[:, ::1], f4[:, ::1], i4[:, ::1])")
def nearest_in_space(
    points: ndarray,
    weight: ndarray,
    offsets: ndarray,
    query_rows: ndarray,
    query_offsets: ndarray,
    xyz: ndarray,
    distances: ndarray,
    out: ndarray,
) -> None:
    guess = float_bits(0.1)
    for cloud in range(len(offsets) - 1):
        start, stop = offsets[cloud], offsets[cloud + 1]
        heavy = _heaviest(weight[start:stop])
        _lay_out(points[start:stop], xyz)
        for query in range(query_offsets[cloud], query_offsets[cloud + 1]):
            for column in range(0, stop - start, LANES):
                store(distances, 0, column, _distances(xyz, column, points, query_rows[query]))
            guess = _select(distances, 0, weight[start:stop], heavy, guess, start, out[query])


@helper
def _as_layer(x: ndarray, mean: ndarray, panels: ndarray, norms: ndarray) -> None:
    """Weights -2y and biases |y|² for y = x - mean. Centring keeps rounding from reordering near ties."""
    for column in range(0, x.shape[1], LANES):
        total = splat(0)
        for row in range(len(x)):
            total = total + load(x, row, column)
        store(mean, 0, column, total * splat(1 / len(x)))
    for p in range(len(panels)):
        real = min(LANES, len(x) - p * LANES)
        for lane in range(LANES):
            for k in range(x.shape[1]):
                panels[p, k, lane] = 2 * (mean[0, k] - x[p * LANES + min(lane, real - 1), k])
        total = splat(0)
        for k in range(x.shape[1]):
            total = fma(load(panels[p], k, 0), load(panels[p], k, 0), total)
        store(norms, p, 0, total * splat(0.25))
        store(norms, p, real, splat(np.inf))


@kernel(
    "void(f4[:, :], i4[::1], i4[::1], i4[::1], i4[::1], f4[:, :, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], i4[:, ::1])"
)
def nearest_in_features(
    x: ndarray,
    weight: ndarray,
    offsets: ndarray,
    query_rows: ndarray,
    query_offsets: ndarray,
    panels: ndarray,
    norms: ndarray,
    centred: ndarray,
    distances: ndarray,
    out: ndarray,
) -> None:
    """A product gives the distances less |query|². ``centred`` holds a block of queries, and the mean last."""
    guess, mean = float_bits(1.0), centred[len(distances) :]
    for cloud in range(len(offsets) - 1):
        start, stop = offsets[cloud], offsets[cloud + 1]
        heavy = _heaviest(weight[start:stop])
        used = (stop - start + LANES - 1) // LANES
        _as_layer(x[start:stop], mean, panels[:used], norms)
        for block in range(query_offsets[cloud], query_offsets[cloud + 1], len(distances)):
            end = min(block + len(distances), query_offsets[cloud + 1])
            for query in range(block, end):
                for column in range(0, x.shape[1], LANES):
                    store(centred, query - block, column, load(x, query_rows[query], column) - load(mean, 0, column))
            multiply(centred[: end - block], panels[:used], norms, np.float32(1), distances)
            for line in range(end - block):
                least = splat(np.inf)
                for column in range(0, stop - start, LANES):
                    least = minimum(least, load(distances, line, column))
                shift = splat(lane_max(splat(0) - least))  # the query itself comes to 0
                for column in range(0, stop - start, LANES):
                    store(distances, line, column, load(distances, line, column) + shift)
                guess = _select(distances, line, weight[start:stop], heavy, guess, start, out[block + line])


@kernel("void(i2[:, ::1], i4[::1], i4[:, ::1], b1[:, ::1], i4[::1], i4[::1], i4[:, ::1])")
def walk_nearest(
    order: ndarray, lists: ndarray, row_of: ndarray, present: ndarray, owner: ndarray, found: ndarray, out: ndarray
) -> None:
    slots, k = row_of.shape[1], out.shape[1]
    cloud, absent, absent_row = -1, 0, 0
    for query in range(len(lists)):
        if owner[query] != cloud:
            cloud, absent = owner[query], 0
            for slot in range(slots):
                if not present[cloud, slot]:
                    absent, absent_row = absent + 1, row_of[cloud, slot]
        filled = 0
        for rank in range(slots + 1):
            slot = order[lists[query], rank]
            if slot == slots:
                for _ in range(min(absent, k - filled)):
                    found[filled] = absent_row
                    filled += 1
            else:  # written either way, as a branch here would be a coin toss
                found[filled] = row_of[cloud, slot]
                filled += present[cloud, slot]
            if filled == k:
                break
        for place in range(k):
            out[query, place] = found[place]


@kernel("void(f4[:, :], i4[::1], f4[:, ::1], f4[:, ::1], i4[:, ::1])")
def farthest(points: ndarray, offsets: ndarray, xyz: ndarray, gap: ndarray, out: ndarray) -> None:
    """``out`` comes with each cloud's first pick."""
    for cloud in range(len(out)):
        start, length = offsets[cloud], offsets[cloud + 1] - offsets[cloud]
        _lay_out(points[start : start + length], xyz)
        for column in range(0, length, LANES):
            store(gap, 0, column, splat(np.inf))
        store(gap, 0, length, splat(-1))
        pick, widest_gap = out[cloud, 0] - start, np.float32(np.inf)
        for step in range(out.shape[1]):
            out[cloud, step] = start + pick
            if widest_gap == 0:  # the distinct points have run out
                continue
            widest = splat(0)
            for column in range(0, length, LANES):
                closer = minimum(_distances(xyz, column, points, start + pick), load(gap, 0, column))
                store(gap, 0, column, closer)
                widest = maximum(widest, closer)
            widest_gap = lane_max(widest)
            for column in range(0, length, LANES):
                bits = lanes_at_most(splat(widest_gap), load(gap, 0, column))
                if bits:
                    pick = column + lowest_bit(bits)
                    break


@kernel("void(f4[:, :, ::1], i4[:, ::1], b1[:, ::1], f4[:, :], i4[::1], f4, f4[:, ::1], i4[:, ::1], i4[::1])")
def ball(
    dense: ndarray,
    row_of: ndarray,
    leads: ndarray,
    centres: ndarray,
    offsets: ndarray,
    squared_radius: float,
    xyz: ndarray,
    out: ndarray,
    counts: ndarray,
) -> None:
    k = out.shape[1]
    for cloud in range(len(dense)):
        _lay_out(dense[cloud], xyz)
        for query in range(offsets[cloud], offsets[cloud + 1]):
            places, count = k, 0
            out[query, 0] = row_of[cloud, 0]
            for column in range(0, dense.shape[1], LANES):
                bits = lanes_at_most(_distances(xyz, column, centres, query), splat(squared_radius))
                while bits and places:
                    slot = column + lowest_bit(bits)
                    bits &= bits - 1
                    out[query, count] = row_of[cloud, slot]
                    count += leads[cloud, slot]
                    places -= 1
                if not places:
                    break
            counts[query] = max(count, 1)
            for place in range(count, k):
                out[query, place] = out[query, 0]


@helper
def _exp(x: Vector) -> Vector:
    """exp on [-30, 0], as the 16th power of a Taylor series; its absolute error is about 1e-6."""
    y, one = maximum(x, splat(-30)) * splat(1 / 16), splat(1)
    series = fma(y, splat(1 / 40320), splat(1 / 5040))
    series = fma(fma(fma(series, y, splat(1 / 720)), y, splat(1 / 120)), y, splat(1 / 24))
    series = fma(fma(fma(fma(series, y, splat(1 / 6)), y, splat(1 / 2)), y, one), y, one)
    for _ in range(4):
        series = series * series
    return series


@kernel("void(f4[:, :], f4[::1], i4[::1], f4, f4[:, ::1], f4[:, ::1], f4[::1])")
def density(
    points: ndarray, share: ndarray, offsets: ndarray, decay: float, xyz: ndarray, shares: ndarray, out: ndarray
) -> None:
    for cloud in range(len(offsets) - 1):
        start, stop = offsets[cloud], offsets[cloud + 1]
        _lay_out(points[start:stop], xyz)
        for row in range(start, stop):
            shares[0, row - start] = share[row]
        store(shares, 0, stop - start, splat(0))
        for row in range(start, stop):
            total = splat(0)
            for column in range(0, stop - start, LANES):
                total = fma(_exp(_distances(xyz, column, points, row) * splat(decay)), load(shares, 0, column), total)
            out[row] = lane_sum(total)
