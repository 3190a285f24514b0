"""Gives the Triton kernels their tiles and grids. No call waits for the device.

They are checked in Triton's interpreter and compiled for sm_90, but have not yet run on a GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce, wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from triton import cdiv, next_power_of_2

from pcinterp.ops import plain
from pcinterp.ops.affine import Affine
from pcinterp.ops.cuda import neighbours as search
from pcinterp.ops.cuda import products
from pcinterp.ops.plain import transform as transform  # a padded batched product is already bound by memory
from pcinterp.ops.rows import Rows

_DISTANCES_AT_ONCE = 2**26
_SHARED_BYTES = 99 * 1024  # what every card since Ampere gives a block
_LONGEST_IN_REGISTERS = 16_384


def _on_own_device(op: Callable[..., Any]) -> Callable[..., Any]:
    """Triton launches on the current device, which a plain call of a backbone has not set."""

    @wraps(op)
    def guarded(first: Tensor | Rows, *rest: Any) -> Any:
        with torch.cuda.device_of(first.points if isinstance(first, Rows) else first):
            return op(first, *rest)

    return guarded


def _block(size: int, most: int = 2**30) -> int:
    return min(max(next_power_of_2(size), 16), most)


def _rows(x: Tensor) -> Tensor:
    return x if x.stride(1) == 1 else x.contiguous()


def _layer(layer: Affine) -> tuple[Tensor, Tensor, float]:
    return layer.weight.contiguous(), layer.bias, float(layer.slope)


def _tiling(layer: Affine) -> dict[str, Any]:
    half = layer.weight.dtype == torch.float16
    columns = _block(layer.width, 128 if half else 64)
    sizes = {"INPUTS": len(layer.weight), "OUTPUTS": layer.width, "ROWS": 128 if half else 64, "COLUMNS": columns}
    return sizes | {
        "DEPTH": _block(len(layer.weight), 64 if half else 32),
        "num_warps": 8 if columns == 128 else 4,
        "num_stages": 3,
    }


def linear(x: Tensor, layer: Affine) -> Tensor:
    x, tiling = _rows(x), _tiling(layer)
    if x.dtype != layer.weight.dtype and tiling["COLUMNS"] == 128:
        x = x.to(layer.weight.dtype)  # wider inputs would not fit the pipeline's shared memory
    out = x.new_empty(len(x), layer.width, dtype=layer.weight.dtype)
    grid = (cdiv(len(x), tiling["ROWS"]) * cdiv(layer.width, tiling["COLUMNS"]),)
    products.multiply[grid](x, x.stride(0), *_layer(layer), out, len(x), **tiling)
    return out


def linear_pool(x: Tensor, layer: Affine, rows: Rows, with_mean: bool = False) -> Tensor:
    x, tiling = _rows(x.to(layer.weight.dtype)), _tiling(layer)
    out = x.new_empty(len(rows.lengths), layer.width * (1 + with_mean), dtype=torch.float32)
    grid = (len(out) * cdiv(layer.width, tiling["COLUMNS"]),)
    clouds = rows.offsets, rows.weight, rows.slots
    products.multiply_pool[grid](x, x.stride(0), *_layer(layer), out, *clouds, MEAN=int(with_mean), **tiling)
    return out


def gather_max(a: Tensor, b: Tensor, neighbours: Tensor, slope: float, out: Tensor) -> None:
    a, b, (count, width) = _rows(a), _rows(b), out.shape
    columns = _block(width, 128)
    sizes = {"K": neighbours.shape[1], "WIDTH": width, "ROWS": 2048 // columns, "COLUMNS": columns}
    inputs = a, a.stride(0), b, b.stride(0), neighbours.contiguous(), float(slope)
    products.gather_max[cdiv(count, sizes["ROWS"]), cdiv(width, columns)](*inputs, out, out.stride(0), count, **sizes)


def _group(
    source: Tensor,
    centre: Tensor,
    neighbours: Tensor,
    extra: Tensor,
    mixes: int,
    layers: Sequence[Affine],
    slope: float,
) -> Tensor | None:
    """``extra`` is the counts or the mix. None unless there are two layers, narrow enough to stay on chip."""
    if len(layers) != 2:
        return None
    second, third = layers
    first_block, second_block = _block(source.shape[1]), _block(second.width)
    half, rows = second.weight.dtype == torch.float16, _block(neighbours.shape[1], 64)
    card: Any = None if source.is_cpu else torch.cuda.get_device_properties(source.device)
    room = card.shared_memory_per_block_optin if card else _SHARED_BYTES

    def need(columns: int) -> int:  # a float32 operand is held as two TF32 halves
        return (2 if half else 8) * (
            second_block * (first_block + columns) + rows * max(first_block, second_block, columns)
        )

    columns = next(
        (size for size in (256, 128, 64, 32, 16) if size <= _block(third.width) and need(size) <= room), None
    )
    if columns is None or second.weight.dtype != third.weight.dtype:
        return None
    count, groups = len(centre), 16
    out = source.new_empty(count, max(mixes, 1) * third.width, dtype=third.weight.dtype)
    inputs = source.float().contiguous(), centre.float().contiguous(), neighbours.contiguous(), extra, extra
    widths = {
        "K": neighbours.shape[1],
        "MIXES": mixes,
        "FIRST": source.shape[1],
        "SECOND": second.width,
        "THIRD": third.width,
    }
    blocks = {"FIRST_BLOCK": first_block, "SECOND_BLOCK": second_block, "MIX_BLOCK": _block(mixes), "COLUMNS": columns}
    launch = {"ROWS": rows, "GROUPS": groups, "num_warps": 8 if columns >= 256 else 4, "num_stages": 1}
    grid = cdiv(count, groups), cdiv(third.width, columns)
    products.group[grid](
        *inputs, float(slope), *_layer(second), *_layer(third), out, count, **widths, **blocks, **launch
    )
    return out


def _in_parts(
    source: Tensor, centre: Tensor, neighbours: Tensor, layers: Sequence[Affine], slope: float
) -> Iterator[tuple[slice, Tensor]]:
    """The groups' features (q, K, C), a few groups at a time, for layers that :func:`_group` cannot hold."""
    step = max(1, 2**26 // (neighbours.shape[1] * max(layer.width for layer in layers)))
    for part in (slice(start, start + step) for start in range(0, len(centre), step)):
        hidden = F.leaky_relu_(source[neighbours[part]].sub_(centre[part, None]), slope)
        yield part, reduce(linear, layers, hidden.flatten(0, 1)).unflatten(0, hidden.shape[:2])


def group_max(
    source: Tensor, centre: Tensor, neighbours: Tensor, counts: Tensor, *layers: Affine, slope: float = 0.0
) -> Tensor:
    if (out := _group(source, centre, neighbours, counts, 0, layers, slope)) is not None:
        return out
    return torch.cat([x.amax(1) for _, x in _in_parts(source, centre, neighbours, layers, slope)])


def group_mix(source: Tensor, centre: Tensor, neighbours: Tensor, mix: Tensor, second: Affine, third: Affine) -> Tensor:
    if (out := _group(source, centre, neighbours, mix.contiguous(), mix.shape[2], (second, third), 0.0)) is not None:
        return out
    return torch.cat(
        [
            (mix[part].mT.to(x.dtype) @ x).flatten(1)
            for part, x in _in_parts(source, centre, neighbours, (second, third), 0.0)
        ]
    )


def _register_block(rows: Rows) -> dict[str, int]:
    """A whole cloud in one program. Sizes go up in fours, so that there are few to compile."""
    block = next(size for size in (256, 1024, 4096, _LONGEST_IN_REGISTERS) if size >= rows.longest)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 1), 16)}


@_on_own_device
def nearest(x: Tensor, rows: Rows, query_rows: Tensor, queries: Rows, k: int) -> Tensor:
    if rows.longest > _LONGEST_IN_REGISTERS:
        return plain.nearest(x, rows, query_rows, queries, k)
    out, first = torch.empty(len(query_rows), k, dtype=torch.int32, device=x.device), 0
    padded = x[query_rows[queries.padding[0]]].float(), x[rows.padding[0]].float()
    for block in plain.distance_blocks(*padded, _DISTANCES_AT_ONCE):
        clouds, lines, width = block.shape
        layout = rows.weight, rows.offsets, queries.offsets
        search.select[(clouds * lines,)](
            block.contiguous(), *layout, out, first, lines, width, K=k, **_register_block(rows)
        )
        first += lines
    return out


def walk_nearest(order: Tensor, lists: Tensor, rows: Rows, present: Tensor, owner: Tensor, k: int) -> Tensor:
    out, at_once = torch.empty(len(lists), k, dtype=torch.int32, device=order.device), 8
    inputs = order, lists, *plain.list_entries(rows, present), owner
    search.walk_nearest[(cdiv(len(lists), at_once),)](
        *inputs, out, len(lists), rows.slots, K=k, QUERIES=at_once, STEP=64
    )
    return out


@_on_own_device
def farthest(rows: Rows, count: int, starts: Tensor | None = None) -> Tensor:
    if rows.longest > _LONGEST_IN_REGISTERS:
        return plain.farthest(rows, count, starts)
    out = rows.offsets.new_empty(len(rows.lengths), count)
    starts = rows.offsets if starts is None else starts.contiguous()
    search.farthest[(len(out),)](
        rows.points.contiguous(), rows.offsets, starts, out, COUNT=count, **_register_block(rows)
    )
    return out


@_on_own_device
def ball(rows: Rows, centres: Rows, radius: float, k: int) -> tuple[Tensor, Tensor]:
    out, counts = rows.offsets.new_empty(len(centres.points), k), rows.offsets.new_empty(len(centres.points))
    clouds = rows.points.contiguous(), rows.row_of.contiguous(), rows.leads.contiguous().view(torch.uint8)
    sizes = {"K": k, "FILL": _block(k), "STEP": 128, "num_warps": 1}
    search.ball[(len(out),)](
        *clouds, centres.points.contiguous(), centres.owner, float(radius**2), out, counts, rows.slots, **sizes
    )
    return out, counts


@_on_own_device
def density(rows: Rows, bandwidth: float) -> Tensor:
    out, block = rows.points.new_empty(len(rows.points)), 64
    clouds = rows.points.contiguous(), rows.weight, rows.offsets
    search.density[len(rows.lengths), cdiv(rows.longest, block)](
        *clouds, -0.5 / bandwidth**2, out, rows.slots, BLOCK=block
    )
    return out
