"""Launches the kernels of ``products`` and ``groups``. No call waits for the device."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from triton import cdiv

from pcinterp.ops import plain
from pcinterp.ops.affine import Affine
from pcinterp.ops.cuda import groups, products
from pcinterp.ops.cuda.tiling import Tiled, block_for, shared_bytes, tile, unit_stride
from pcinterp.ops.rows import Rows

# Rows, columns, depth, warps and stages. The last of each fits any card.
_PRODUCT_TILES = {
    torch.float16: [(128, 128, 64, 8, 3), (128, 256, 64, 8, 3), (128, 128, 128, 8, 2), (64, 64, 32, 4, 3)],
    torch.float32: [(64, 64, 32, 4, 3), (128, 128, 32, 8, 3), (32, 32, 16, 2, 2)],
}
_GROUPS_A_PROGRAM = 16
_SMALL, _PAIRS_A_PROGRAM, _LARGEST_WEIGHED = 16, 128, 256


def _layer(layer: Affine) -> tuple[Tensor, Tensor, float]:
    return layer.weight.contiguous(), layer.bias, float(layer.slope)


@cache
def _product(kernel: Any, given: torch.dtype, dtype: torch.dtype, device: torch.device, **sizes: int) -> Tiled:
    """What fits and what is fastest also depend on the dtype ``given`` and on the ``device``."""
    tiles = []
    for rows, columns, depth, warps, stages in _PRODUCT_TILES[dtype]:
        columns, depth = block_for(sizes["OUTPUTS"], columns), block_for(sizes["INPUTS"], depth)
        tiles.append(tile(warps if columns > 64 else min(warps, 4), stages, ROWS=rows, COLUMNS=columns, DEPTH=depth))
    return Tiled(kernel, tiles, **sizes)


def _multiply(kernel: Any, x: Tensor, weight: Tensor, clouds: int, *rest: Any, **sizes: int) -> None:
    """A program takes a tile of rows or, if there are ``clouds``, a whole cloud."""
    x, (inputs, outputs) = unit_stride(x), weight.shape[-2:]

    def grid(chosen: dict[str, Any]) -> tuple[int]:
        return ((clouds or cdiv(len(x), chosen["ROWS"])) * cdiv(outputs, chosen["COLUMNS"]),)

    tiled = _product(kernel, x.dtype, weight.dtype, x.device, INPUTS=inputs, OUTPUTS=outputs, **sizes)
    if not tiled.launch(grid, len(x) * inputs * outputs, x, x.stride(0), weight.contiguous(), *rest):
        raise RuntimeError("the card has too little shared memory for a product")


def linear(x: Tensor, layer: Affine) -> Tensor:
    out = x.new_empty(len(x), layer.width, dtype=layer.weight.dtype)
    _multiply(products.multiply, x, layer.weight, 0, layer.bias, float(layer.slope), out, len(x))
    return out


def linear_pool(x: Tensor, layer: Affine, rows: Rows, with_mean: bool = False) -> Tensor:
    out = x.new_empty(len(rows.lengths), layer.width * (1 + with_mean), dtype=torch.float32)
    rest = layer.bias, float(layer.slope), out, rows.offsets, rows.weight, rows.slots
    _multiply(products.multiply_pool, x, layer.weight, len(out), *rest, MEAN=int(with_mean))
    return out


def transform(x: Tensor, matrices: Tensor, rows: Rows) -> Tensor:
    out = x.new_empty(len(x), matrices.shape[2], dtype=matrices.dtype)
    _multiply(products.multiply_each, x, matrices, len(matrices), out, rows.offsets)
    return out


def gather_max(a: Tensor, b: Tensor, neighbours: Tensor, slope: float, out: Tensor) -> None:
    a, b, (count, width) = unit_stride(a), unit_stride(b), out.shape
    columns = block_for(width, 128)
    sizes = {"K": neighbours.shape[1], "WIDTH": width, "ROWS": 2048 // columns, "COLUMNS": columns}
    inputs = a, a.stride(0), b, b.stride(0), neighbours.contiguous(), float(slope)
    products.gather_max[cdiv(count, sizes["ROWS"]), cdiv(width, columns)](*inputs, out, out.stride(0), count, **sizes)


@cache
def _grouping(k: int, mixes: int, widths: tuple[int, int, int], dtype: torch.dtype, device: torch.device) -> Tiled:
    """Wide tiles repeat the second layer less often, and narrow ones let more programs share a processor."""
    first, second, third = map(block_for, widths)

    def fits(rows: int, columns: int) -> bool:
        held = second * (first + columns) + rows * max(first, second, columns)
        return held * (2 if dtype == torch.float16 else 8) <= shared_bytes(device)  # float32 is two TF32 halves

    rows = block_for(k, 64)
    columns = [size for size in (256, 128, 64, 32, 16) if size <= third and fits(rows, size)][:2]
    shapes = [(own_rows, size) for size in columns for own_rows in (rows, min(rows, 32))]
    tiles = [tile(8 if size == 256 else 4, 1, ROWS=own_rows, COLUMNS=size) for own_rows, size in shapes]
    sizes = dict(zip(("FIRST", "SECOND", "THIRD"), widths, strict=True))
    sizes |= {"K": k, "FIRST_BLOCK": first, "SECOND_BLOCK": second, "GROUPS": _GROUPS_A_PROGRAM}
    if mixes:
        return Tiled(groups.group_mix, tiles, MIXES=mixes, MIX_BLOCK=block_for(mixes), **sizes)
    return Tiled(groups.group_max, tiles, **sizes)


def _fused(inputs: Sequence[Any], neighbours: Tensor, mixes: int, layers: Sequence[Affine]) -> Tensor | None:
    """None unless there are two ``layers`` after the first, narrow enough to stay on chip."""
    if len(layers) != 2 or layers[0].weight.dtype != layers[1].weight.dtype:
        return None
    (second, third), (count, k) = layers, neighbours.shape
    out = third.weight.new_empty(count, max(mixes, 1) * third.width)
    launched = _grouping(k, mixes, (*second.weight.shape, third.width), out.dtype, out.device).launch(
        lambda chosen: (cdiv(count, _GROUPS_A_PROGRAM) * cdiv(third.width, chosen["COLUMNS"]),),
        count * k * (second.weight.numel() + third.weight.numel()),
        *(x.contiguous() if isinstance(x, Tensor) else x for x in inputs),
        *(*_layer(second), *_layer(third), out, count),
    )
    return out if launched else None


def _in_parts(
    source: Tensor, centre: Tensor, neighbours: Tensor, layers: Sequence[Affine], slope: float
) -> Iterator[tuple[slice, Tensor]]:
    """The groups' features (q, K, C), a few groups at a time, for layers that :func:`_fused` cannot hold."""
    step = max(1, 2**26 // (neighbours.shape[1] * max(layer.width for layer in layers)))
    for part in (slice(start, start + step) for start in range(0, len(centre), step)):
        hidden = F.leaky_relu_(source[neighbours[part]].sub_(centre[part, None]), slope)
        yield part, reduce(linear, layers, hidden.flatten(0, 1)).unflatten(0, hidden.shape[:2])


def group_max(
    source: Tensor, centre: Tensor, neighbours: Tensor, counts: Tensor, *layers: Affine, slope: float = 0.0
) -> Tensor:
    inputs = source.float(), centre.float(), neighbours, counts, float(slope)
    if (out := _fused(inputs, neighbours, 0, layers)) is not None:
        return out
    return torch.cat([x.amax(1) for _, x in _in_parts(source, centre, neighbours, layers, slope)])


def group_mix(
    points: Tensor, centres: Tensor, terms: Tensor | None, neighbours: Tensor, mix: Tensor, *layers: Affine
) -> Tensor:
    first, *rest = layers
    inputs = points, centres, terms, neighbours, mix, first.weight, first.bias
    if (out := _fused(inputs, neighbours, mix.shape[2], rest)) is not None:
        return out
    parts = _in_parts(*plain.pair_terms(points, centres, terms, first, linear), neighbours, rest, 0.0)
    return torch.cat([(mix[part].mT.to(x.dtype) @ x).flatten(1) for part, x in parts])


def _small_layers(layers: Sequence[Affine]) -> Tensor:
    """As ``groups._small_layers`` reads them. A last layer with one output gives it in every column."""
    if (key := ("small", *layers[1:])) not in layers[0].layouts:
        padded = layers[0].bias.new_zeros(len(layers), _SMALL + 2, _SMALL)
        for own, layer in zip(padded, layers, strict=True):
            width = _SMALL if layer is layers[-1] and layer.width == 1 else layer.width
            own[: len(layer.weight), :width], own[_SMALL, :width] = layer.weight, layer.bias
            own[_SMALL + 1].fill_(layer.slope)
        layers[0].layouts[key] = padded
    return layers[0].layouts[key]


def pair_weights(
    points: Tensor,
    density: Tensor,
    centres: Tensor,
    neighbours: Tensor,
    of_offset: Sequence[Affine],
    of_sparsity: Sequence[Affine],
    dtype: torch.dtype,
) -> Tensor:
    (count, k), mixes = neighbours.shape, of_offset[-1].width
    if k > _LARGEST_WEIGHED or any(layer.width > _SMALL for layer in (*of_offset, *of_sparsity)):
        return plain.pair_weights(points, density, centres, neighbours, of_offset, of_sparsity, dtype, linear)
    out, at_once = points.new_empty(count, k, mixes, dtype=dtype), cdiv(_PAIRS_A_PROGRAM, block_for(k))
    inputs = (x.contiguous() for x in (points, density, centres, neighbours))
    sizes = {"K": k, "MIXES": mixes, "GROUPS": at_once, "PLACES": block_for(k)}
    depths = {"OFFSET_LAYERS": len(of_offset), "SPARSITY_LAYERS": len(of_sparsity)}
    groups.pair_weights[(cdiv(count, at_once),)](
        *inputs, _small_layers(of_offset), _small_layers(of_sparsity), out, count, **sizes, **depths
    )
    return out
