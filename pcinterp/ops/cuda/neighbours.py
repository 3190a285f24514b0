"""Triton kernels for neighbour searches, sampling and densities. Geometry is always float32."""

import triton
import triton.language as tl

from pcinterp.ops.cuda.arithmetic import dot, features

_INFINITY = tl.constexpr(0x7F800000)  # its bits


@triton.jit
def _coordinates(points, rows, real):
    x = tl.load(points + 3 * rows, real, 0.0)
    y = tl.load(points + 3 * rows + 1, real, 0.0)
    return x, y, tl.load(points + 3 * rows + 2, real, 0.0)


@triton.jit
def _squared(x, y, z):
    return x * x + y * y + z * z


@triton.jit
def _ordered(distances):
    """Whole numbers that sort as the distances do. NaN counts as infinity, so that a search stays in bounds."""
    return tl.minimum(distances.to(tl.int32, bitcast=True) & 0x7FFFFFFF, _INFINITY)


@triton.jit
def _write_copies(out, places, copies, rows):
    """Put each of ``rows`` into ``out`` from its place on, ``copies`` times."""
    most, copy = tl.max(copies), 0
    while copy < most:
        tl.store(out + places + copy, rows, copy < copies)
        copy += 1


@triton.jit
def nearest_in_space(points, weight, offsets, query_rows, owner, out, K: tl.constexpr, BLOCK: tl.constexpr):
    """One query's K nearest slots, by bisection on the bits of the threshold."""
    query = tl.program_id(0)
    cloud, own = tl.load(owner + query), tl.load(query_rows + query)
    rows = tl.load(offsets + cloud) + tl.arange(0, BLOCK)
    real = rows < tl.load(offsets + cloud + 1)
    slots = tl.load(weight + rows, real, 0)
    x, y, z = _coordinates(points, rows, real)
    qx, qy, qz = tl.load(points + 3 * own), tl.load(points + 3 * own + 1), tl.load(points + 3 * own + 2)
    bits = tl.where(real, _ordered(_squared(x - qx, y - qy, z - qz)), 0)
    low, high = tl.full((), -1, tl.int32), tl.max(bits)
    while high - low > 1:
        middle = low + (high - low) // 2
        within = tl.sum(tl.where(bits <= middle, slots, 0))
        low = tl.where(within <= K, middle, low)
        high = tl.where(within >= K, middle, high)
    sure = tl.where(bits <= low, slots, 0)
    tied = tl.where((bits > low) & (bits <= high), slots, 0)
    spare = K - tl.sum(sure) - (tl.cumsum(tied, 0) - tied)
    copies = sure + tl.maximum(tl.minimum(tied, spare), 0)
    _write_copies(out + query.to(tl.int64) * K, tl.cumsum(copies, 0) - copies, copies, rows)


@triton.jit(do_not_specialize=["slots", "most_queries"])
def nearest_in_features(
    x,
    stride,
    offsets,
    heaviest,
    query_rows,
    query_offsets,
    out,
    slots,
    most_queries,
    K: tl.constexpr,
    WIDTH: tl.constexpr,
    PLACES: tl.constexpr,
    DEPTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """ROWS queries meet their cloud COLUMNS entries at a time and keep the best K, so no distance reaches memory.

    The entries are the cloud's rows, and then further copies of its heaviest. A distance's last bits, which hold only
    the product's rounding, make way for its column or its place, so that no two keys of a query are equal.
    """
    LAST_BITS: tl.constexpr = (COLUMNS if COLUMNS > PLACES else PLACES) - 1
    across = tl.cdiv(most_queries, ROWS)
    cloud = tl.program_id(0) // across
    first, last = tl.load(query_offsets + cloud) + tl.program_id(0) % across * ROWS, tl.load(query_offsets + cloud + 1)
    if first < last:
        queries, inner = first + tl.arange(0, ROWS), tl.arange(0, DEPTH)
        columns, places = tl.arange(0, COLUMNS), tl.arange(0, PLACES)[None, :]
        start, heavy = tl.load(offsets + cloud), tl.load(heaviest + cloud)
        length = tl.load(offsets + cloud + 1) - start
        asking = features(x, stride, tl.load(query_rows + tl.minimum(queries, last - 1)), inner, WIDTH)
        origin = tl.sum(asking, 0)[None, :] / ROWS  # centring keeps rounding from reordering near ties
        asking -= origin
        squares = tl.sum(asking * asking, 1)[:, None]

        found = tl.zeros((ROWS, PLACES), tl.int32)
        best = found + tl.where(places < K, _INFINITY | places, -1)
        worst = tl.max(best, 1)
        entry, entries = 0, tl.minimum(slots, length + K - 1)
        while entry < entries:
            numbers = entry + columns
            others = features(x, stride, tl.where(numbers < length, start + numbers, heavy), inner, WIDTH) - origin
            products = dot(asking, tl.trans(others), None, tl.float32)
            bits = _ordered(squares + tl.sum(others * others, 1)[None, :] - 2 * products)
            keys = tl.where(numbers[None, :] < entries, bits & ~LAST_BITS | columns[None, :], _INFINITY)
            least = tl.min(keys, 1)
            while tl.max(worst - (least | LAST_BITS)) > 0:  # each query swaps its worst for its nearest entry left
                leaves = best == tl.where((least | LAST_BITS) < worst, worst, -2)[:, None]
                best = tl.where(leaves, (least & ~LAST_BITS)[:, None] | places, best)
                found = tl.where(leaves, (entry + (least & LAST_BITS))[:, None], found)
                keys = tl.where(keys == least[:, None], _INFINITY, keys)
                least, worst = tl.min(keys, 1), tl.max(best, 1)
            entry += COLUMNS
        rows = tl.where(found < length, start + found, heavy)
        tl.store(out + queries[:, None].to(tl.int64) * K + places, rows, (queries[:, None] < last) & (places < K))


@triton.jit(do_not_specialize=["count", "slots"])
def walk_nearest(
    order, lists, row_of, repeats, owner, out, count, slots, K: tl.constexpr, QUERIES: tl.constexpr, STEP: tl.constexpr
):
    """``row_of`` and ``repeats`` are (B, slots + 1): where each entry of a list is, and how often it counts."""
    queries = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    real = queries < count
    ranked = order + tl.load(lists + queries, real, 0).to(tl.int64)[:, None] * (slots + 1)
    cloud = tl.load(owner + queries, real, 0)[:, None] * (slots + 1)
    out += queries.to(tl.int64)[:, None] * K
    filled, start = tl.where(real, 0, K), 0
    while (tl.min(filled) < K) & (start <= slots):
        ranks = start + tl.arange(0, STEP)[None, :]
        wanted = (filled[:, None] < K) & (ranks <= slots)
        entries = cloud + tl.load(ranked + ranks, wanted, 0).to(tl.int32)
        counts = tl.load(repeats + entries, wanted, 0)
        places = filled[:, None] + tl.cumsum(counts, 1) - counts
        copies = tl.maximum(tl.minimum(counts, K - places), 0)
        _write_copies(out, places, copies, tl.load(row_of + entries, copies > 0, 0))
        filled += tl.sum(counts, 1)
        start += STEP


@triton.jit
def farthest(points, offsets, starts, out, COUNT: tl.constexpr, BLOCK: tl.constexpr):
    cloud = tl.program_id(0)
    start = tl.load(offsets + cloud)
    rows = start + tl.arange(0, BLOCK)
    real = rows < tl.load(offsets + cloud + 1)
    x, y, z = _coordinates(points, rows, real)
    gap, pick = tl.where(real, float("inf"), -1.0), tl.load(starts + cloud)
    widest = tl.full((), float("inf"), tl.float32)
    for step in range(COUNT):
        tl.store(out + cloud * COUNT + step, pick)
        if widest > 0:  # or else the distinct points have run out
            px, py, pz = tl.load(points + 3 * pick), tl.load(points + 3 * pick + 1), tl.load(points + 3 * pick + 2)
            gap = tl.minimum(gap, _squared(x - px, y - py, z - pz))
            widest, place = tl.max(gap, 0, return_indices=True, return_indices_tie_break_left=True)
            pick = start + place


@triton.jit(do_not_specialize=["slots"])
def ball(
    points,
    row_of,
    leads,
    centres,
    owner,
    squared_radius,
    out,
    counts,
    slots,
    K: tl.constexpr,
    FILL: tl.constexpr,
    STEP: tl.constexpr,
):
    query = tl.program_id(0)
    cloud = tl.load(owner + query) * slots
    cx, cy, cz = tl.load(centres + 3 * query), tl.load(centres + 3 * query + 1), tl.load(centres + 3 * query + 2)
    out += query.to(tl.int64) * K
    taken, count, start, first = 0, 0, 0, tl.full((), 0x7FFFFFFF, tl.int32)
    while (taken < K) & (start < slots):
        local = start + tl.arange(0, STEP)
        real = local < slots
        rows = tl.load(row_of + cloud + local, real, 0)
        x, y, z = _coordinates(points, rows, real)
        inside = (real & (_squared(x - cx, y - cy, z - cz) <= squared_radius)).to(tl.int32)
        kept = (inside > 0) & (taken + tl.cumsum(inside, 0) <= K) & (tl.load(leads + cloud + local, real, 0) != 0)
        tl.store(out + count + tl.cumsum(kept.to(tl.int32), 0) - 1, rows, kept)
        first = tl.minimum(first, tl.min(tl.where(kept, rows, 0x7FFFFFFF)))
        taken += tl.sum(inside)
        count += tl.sum(kept.to(tl.int32))
        start += STEP
    places = tl.arange(0, FILL)
    tl.store(out + places, tl.where(count > 0, first, tl.load(row_of + cloud)), (places >= count) & (places < K))
    tl.store(counts + query, tl.maximum(count, 1))


@triton.jit(do_not_specialize=["slots"])
def density(points, weight, offsets, decay, out, slots, BLOCK: tl.constexpr):
    other, stop = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    rows = other + tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    if other + tl.program_id(1) * BLOCK < stop:
        x, y, z = _coordinates(points, rows, rows < stop)
        total = tl.zeros((BLOCK, BLOCK), tl.float32)
        while other < stop:
            others = other + tl.arange(0, BLOCK)
            ox, oy, oz = _coordinates(points, others, others < stop)
            squared = _squared(x[:, None] - ox[None, :], y[:, None] - oy[None, :], z[:, None] - oz[None, :])
            total += tl.exp(squared * decay) * tl.load(weight + others, others < stop, 0).to(tl.float32)[None, :]
            other += BLOCK
        tl.store(out + rows, tl.sum(total, 1) / slots, rows < stop)
