"""Launches the kernels of ``neighbours``. No call waits for the device."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from pcinterp.ops import plain
from pcinterp.ops.cuda import neighbours
from pcinterp.ops.cuda.tiling import Tiled, block_for, tile, unit_stride
from pcinterp.ops.rows import Rows

_LONGEST_IN_REGISTERS = 16_384
_WIDEST_SEARCHED, _MOST_KEPT = 256, 64  # features, and neighbours among them
_UNFUSED = {"enable_fp_fusion": False}  # a fused multiply-add would settle near ties otherwise than the CPU does


def _on_own_device(op: Callable[..., Any]) -> Callable[..., Any]:
    """Triton launches on the current device, which a plain call of a backbone has not set."""

    @wraps(op)
    def guarded(first: Tensor | Rows, *rest: Any) -> Any:
        with torch.cuda.device_of(first.points if isinstance(first, Rows) else first):
            return op(first, *rest)

    return guarded


def _register_block(rows: Rows) -> dict[str, int]:
    """A whole cloud in one program. Sizes go up in fours, so that there are few to compile."""
    block = next(size for size in (256, 1024, 4096, _LONGEST_IN_REGISTERS) if size >= rows.longest)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 1), 16)}


@cache
def _feature_search(width: int, k: int, device: torch.device) -> Tiled:
    shapes = [(64, 32, 4), (64, 64, 4), (32, 32, 2), (16, 16, 1)]
    tiles = [tile(warps, 1, ROWS=rows, COLUMNS=columns) for rows, columns, warps in shapes]
    return Tiled(neighbours.nearest_in_features, tiles, K=k, WIDTH=width, PLACES=block_for(k), DEPTH=block_for(width))


@_on_own_device
def nearest(x: Tensor, rows: Rows, query_rows: Tensor, queries: Rows, k: int) -> Tensor:
    x, query_rows, width = x.float(), query_rows.contiguous(), x.shape[1]
    out = torch.empty(len(query_rows), k, dtype=torch.int32, device=x.device)
    if width == 3 and rows.longest <= _LONGEST_IN_REGISTERS:
        inputs = x.contiguous(), rows.weight, rows.offsets, query_rows, queries.owner
        neighbours.nearest_in_space[(len(out),)](*inputs, out, K=k, **_register_block(rows), **_UNFUSED)
        return out
    if 3 < width <= _WIDEST_SEARCHED and k <= _MOST_KEPT:
        x, work = unit_stride(x), len(out) * rows.longest * width
        if _feature_search(width, k, x.device).launch(
            lambda sizes: (len(rows.lengths) * cdiv(queries.longest, sizes["ROWS"]),),
            work,
            *(x, x.stride(0), rows.offsets, rows.heaviest, query_rows, queries.offsets),
            *(out, rows.slots, queries.longest),
        ):
            return out
    return plain.nearest(x, rows, query_rows, queries, k)


def walk_nearest(order: Tensor, lists: Tensor, rows: Rows, present: Tensor, owner: Tensor, k: int) -> Tensor:
    out, at_once = torch.empty(len(lists), k, dtype=torch.int32, device=order.device), 8
    inputs = order, lists, *plain.list_entries(rows, present), owner
    neighbours.walk_nearest[(cdiv(len(lists), at_once),)](
        *inputs, out, len(lists), rows.slots, K=k, QUERIES=at_once, STEP=64
    )
    return out


@_on_own_device
def farthest(rows: Rows, count: int, starts: Tensor | None = None) -> Tensor:
    if rows.longest > _LONGEST_IN_REGISTERS:
        return plain.farthest(rows, count, starts)
    out = rows.offsets.new_empty(len(rows.lengths), count)
    starts = rows.offsets if starts is None else starts.contiguous()
    neighbours.farthest[(len(out),)](
        rows.points.contiguous(), rows.offsets, starts, out, COUNT=count, **_register_block(rows), **_UNFUSED
    )
    return out


@_on_own_device
def ball(rows: Rows, centres: Rows, radius: float, k: int) -> tuple[Tensor, Tensor]:
    out, counts = rows.offsets.new_empty(len(centres.points), k), rows.offsets.new_empty(len(centres.points))
    clouds = rows.points.contiguous(), rows.row_of.contiguous(), rows.leads.contiguous().view(torch.uint8)
    sizes = {"K": k, "FILL": block_for(k), "STEP": 128, "num_warps": 1}
    neighbours.ball[(len(out),)](
        *clouds,
        centres.points.contiguous(),
        centres.owner,
        float(radius**2),
        out,
        counts,
        rows.slots,
        **sizes,
        **_UNFUSED,
    )
    return out, counts


@_on_own_device
def density(rows: Rows, bandwidth: float) -> Tensor:
    out, block = rows.points.new_empty(len(rows.points)), 64
    clouds = rows.points.contiguous(), rows.weight, rows.offsets
    neighbours.density[len(rows.lengths), cdiv(rows.longest, block)](
        *clouds, -0.5 / bandwidth**2, out, rows.slots, BLOCK=block
    )
    return out
