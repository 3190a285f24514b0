"""The definition of every op, in plain torch. Tests hold the kernels to these; other devices run them.

A product that overflows float16 gives NaN, and every op passes NaN on, so an overflow in any row reaches the logits.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.ops.affine import Affine
from pcinterp.ops.rows import Rows

_DISTANCES_AT_ONCE = 2**24
_FAR = torch.finfo(torch.float32).max


def _overflow_as_nan(y: Tensor) -> Tensor:
    return y.nan_to_num_(torch.nan, torch.nan, torch.nan) if y.dtype == torch.float16 else y


def linear(x: Tensor, layer: Affine) -> Tensor:
    """(R, inputs) -> (R, outputs)."""
    y = _overflow_as_nan(F.linear(x.to(layer.weight.dtype), layer.weight.T, layer.bias.to(layer.weight.dtype)))
    return y if layer.slope == 1 else F.leaky_relu_(y, layer.slope)


def linear_pool(x: Tensor, layer: Affine, rows: Rows, with_mean: bool = False) -> Tensor:
    """Each cloud's maximum of ``linear(x)``: (B, outputs), or (B, 2 outputs) with the mean over its slots."""
    y = linear(x, layer).float()
    index, real = rows.padding
    y = y[index]
    if not with_mean:
        return y.amax(1)
    share = rows.share[index] * real
    return torch.cat([y.amax(1), (share[:, None] @ y)[:, 0]], 1)


def transform(x: Tensor, matrices: Tensor, rows: Rows) -> Tensor:
    """Multiply each cloud's rows (R, d) by its own matrix (B, d, e), on the right and in its precision."""
    return _overflow_as_nan((x.to(matrices.dtype)[rows.padding[0]] @ matrices)[rows.owner, rows.position])


def gather_max(a: Tensor, b: Tensor, neighbours: Tensor, slope: float, out: Tensor) -> None:
    """``out[i] = leaky_relu(max_j a[neighbours[i, j]] + b[i])``."""
    a = a.nan_to_num(torch.inf, torch.inf, -torch.inf).contiguous()  # the bag's maximum would drop NaN
    _overflow_as_nan(out.copy_(F.leaky_relu(F.embedding_bag(neighbours, a, mode="max") + b, slope)))


def _group_features(source: Tensor, centre: Tensor, neighbours: Tensor, *layers: Affine, slope: float = 0.0) -> Tensor:
    hidden = F.leaky_relu(source[neighbours] - centre[:, None], slope).flatten(0, 1)
    for layer in layers:
        hidden = linear(hidden, layer)
    return hidden.view(*neighbours.shape, -1)


def group_max(
    source: Tensor, centre: Tensor, neighbours: Tensor, counts: Tensor, *layers: Affine, slope: float = 0.0
) -> Tensor:
    """(Q, C) maximum over each group of one or more ``layers`` on ``leaky_relu(source[neighbour] - centre, slope)``.

    ``neighbours`` (Q, K) repeats its first entry after ``counts`` (Q,) places, which kernels therefore skip.
    """
    return _group_features(source, centre, neighbours, *layers, slope=slope).amax(1)


def pair_terms(
    points: Tensor, centres: Tensor, terms: Tensor | None, first: Affine, product: Callable[[Tensor, Affine], Tensor]
) -> tuple[Tensor, Tensor]:
    """The first layer of :func:`group_mix`, before its activation, as a neighbour's term less a centre's."""
    if "parts" not in first.layouts:
        first.layouts["parts"] = Affine(first.weight, first.bias), Affine(first.weight, torch.zeros_like(first.bias))
    source, centre = map(product, (points, centres), first.layouts["parts"])
    return source if terms is None else source.add_(terms), centre


def group_mix(
    points: Tensor, centres: Tensor, terms: Tensor | None, neighbours: Tensor, mix: Tensor, *layers: Affine
) -> Tensor:
    """(Q, M·C) sums of each group's features under each of the M weightings ``mix`` (Q, K, M), C varying fastest.

    They come from three ``layers``. The first takes a neighbour's offset from its centre, and adds the neighbour's
    ``terms`` before a ReLU.
    """
    features = _group_features(*pair_terms(points, centres, terms, layers[0], linear), neighbours, *layers[1:])
    return _overflow_as_nan(mix.mT.to(features.dtype) @ features).flatten(1)


def relative_sparsity(density: Tensor) -> Tensor:
    """Inverse density over its maximum in each group (..., K), as (..., K, 1)."""
    return (density.amin(-1, keepdim=True) / density)[..., None]


def pair_weights(
    points: Tensor,
    density: Tensor,
    centres: Tensor,
    neighbours: Tensor,
    of_offset: Sequence[Affine],
    of_sparsity: Sequence[Affine],
    dtype: torch.dtype,
    product: Callable[[Tensor, Affine], Tensor] = linear,
) -> Tensor:
    """(Q, K, M) PointConv's weightings in ``dtype``: layers on each neighbour's offset from its centre, times layers
    with one output on its relative sparsity. ``points`` is (R, 3), ``density`` (R,) and ``centres`` (Q, 3).
    """
    flat = neighbours.flatten()
    sparsity = relative_sparsity(density.index_select(0, flat).view(neighbours.shape))
    offsets = points.index_select(0, flat).view(*neighbours.shape, 3).sub_(centres[:, None])
    mix = reduce(product, of_offset, offsets.flatten(0, 1)).mul_(reduce(product, of_sparsity, sparsity.flatten(0, 1)))
    return mix.view(*neighbours.shape, -1).to(dtype)


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """(B, Q, N) from (B, Q, d) and (B, N, d). Coordinates are subtracted, as a product would blur near ties."""
    differences = (q[..., None] - p[:, None] for q, p in zip(queries.unbind(-1), points.unbind(-1), strict=True))
    total = next(differences).square_()
    for difference in differences:
        total += difference.square_()
    return total


def distance_blocks(queries: Tensor, points: Tensor, limit: int = _DISTANCES_AT_ONCE) -> Iterator[Tensor]:
    """:func:`squared_distances` for a few queries at a time, to bound memory; of wide features, by a product."""
    blocks = queries.split(max(1, limit // points.shape[:2].numel()), 1)
    if points.shape[-1] <= 3:
        yield from (squared_distances(block, points) for block in blocks)
        return
    points = points - (mean := points.mean(1, keepdim=True))  # centring keeps rounding from reordering near ties
    norms = points.square().sum(-1)[:, None]
    for block in (block - mean for block in blocks):
        yield (norms + block.square().sum(-1, keepdim=True)).baddbmm_(block, points.mT, alpha=-2).clamp_(min=0)


def _smallest(distances: Tensor, k: int) -> Tensor:
    # Non-negative floats sort as their bits do, and the appended index breaks ties as the kernels do.
    keys = distances.view(torch.int32).long() << 32 | torch.arange(distances.shape[-1], device=distances.device)
    return keys.topk(k, largest=False).indices


def nearest(x: Tensor, rows: Rows, query_rows: Tensor, queries: Rows, k: int) -> Tensor:
    """(Q, k) rows of the k slots nearest to each ``x[query_rows]`` in its own cloud, in no set order."""
    x = x.float()
    index, real = rows.padding
    blocks = distance_blocks(x[query_rows[queries.padding[0]]], x[index])
    blocks = (d.nan_to_num_(_FAR, _FAR).masked_fill_(~real[:, None], torch.inf) for d in blocks)  # stays in bounds
    closest = torch.cat([_smallest(d, min(k, rows.longest)) for d in blocks], 1)
    closest = closest[queries.owner, queries.position]
    found = index[queries.owner[:, None], closest]
    filled = (rows.weight[found] * real[queries.owner[:, None], closest]).cumsum(1)
    places = torch.arange(k, device=x.device).repeat(len(found), 1)
    return found.gather(1, torch.searchsorted(filled, places, right=True))


def list_entries(rows: Rows, present: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N + 1) the row of each entry of a presorted list, and how many slots it stands for."""
    absent_row = rows.row_of.gather(1, present.byte().argmin(1, keepdim=True))
    absent = rows.slots - present.sum(1, keepdim=True, dtype=torch.int32)
    return torch.cat([rows.row_of, absent_row], 1), torch.cat([present.int(), absent], 1)


def walk_nearest(order: Tensor, lists: Tensor, rows: Rows, present: Tensor, owner: Tensor, k: int) -> Tensor:
    """:func:`nearest` in space, read from presorted lists.

    ``order[lists[q]]`` (N + 1,) ranks the points of query q's pose by distance from it; entry N stands for the place
    where absent points go. ``present`` is (B, N), and ``owner`` (Q,) gives each query's cloud.
    """
    ranked = order[lists].long()
    row_of, weight = list_entries(rows, present)
    weight = weight[owner[:, None], ranked]
    places = torch.arange(k, device=order.device).repeat(len(lists), 1)
    return row_of[owner[:, None], ranked.gather(1, torch.searchsorted(weight.cumsum(1), places, right=True))]


def farthest_slots(points: Tensor, count: int, starts: Tensor | int = 0) -> Tensor:
    """(B, count) farthest-point samples of dense clouds (B, N, 3), with the lowest index on a tie."""
    picks = torch.zeros(len(points), count, dtype=torch.int64, device=points.device)
    picks[:, 0] = starts
    gap = torch.full_like(points[..., 0], torch.inf)
    for step in range(1, count):
        last = points.gather(1, picks[:, step - 1, None, None].expand(-1, 1, 3))
        gap = torch.minimum(gap, squared_distances(last, points)[:, 0])
        picks[:, step] = gap.argmax(1)
    return picks


def farthest(rows: Rows, count: int, starts: Tensor | None = None) -> Tensor:
    """(B, count) rows that farthest-point sampling picks, from the rows ``starts`` (B,) or else each cloud's first."""
    index, _ = rows.padding
    return index.gather(1, farthest_slots(rows.points[index], count, 0 if starts is None else rows.position[starts]))


def ball_slots(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor:
    """(B, Q, k) the lowest-numbered of ``points`` within ``radius`` of each centre, filled up with the first."""
    slots = points.shape[1]
    numbers = torch.arange(slots, dtype=torch.int32, device=points.device)
    inside = (torch.where(d <= radius**2, numbers, slots) for d in distance_blocks(centres, points))
    lowest = torch.cat([block.topk(k, largest=False).values for block in inside], 1)
    return torch.where(lowest < slots, lowest, lowest[..., :1] % slots).long()  # a ball around NaN is empty


def ball(rows: Rows, centres: Rows, radius: float, k: int) -> tuple[Tensor, Tensor]:
    """(Q, k) distinct rows of each centre's ball, filled up with the first, and (Q,) how many there are."""
    slots = ball_slots(centres.points[centres.padding[0]], rows.points[rows.row_of], radius, k)
    slots = slots[centres.owner, centres.position]
    distinct = rows.leads[centres.owner[:, None], slots]
    distinct[:, 1:] &= slots[:, 1:] != slots[:, :1]
    found = rows.row_of[centres.owner[:, None], slots]
    found = torch.where(distinct, found, found[:, :1]).gather(1, (~distinct).byte().argsort(dim=1, stable=True))
    return found, distinct.sum(1, dtype=torch.int32)


def dense_density(points: Tensor, share: Tensor, bandwidth: float) -> Tensor:
    """(B, N) sums of exp(-d² / 2 bandwidth²) over the points (B, N, 3), weighted by ``share`` (B, N)."""
    kernels = ((d * (-0.5 / bandwidth**2)).clamp(min=-30).exp() for d in distance_blocks(points, points))
    return torch.cat([(kernel * share[:, None]).sum(-1) for kernel in kernels], 1)


def density(rows: Rows, bandwidth: float) -> Tensor:
    """(R,) the mean of that kernel over the slots of each row's cloud."""
    index, real = rows.padding
    share = rows.share[index] * real
    return dense_density(rows.points[index], share, bandwidth)[rows.owner, rows.position]
