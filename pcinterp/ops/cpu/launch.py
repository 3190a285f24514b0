"""Gives the numba kernels their arrays and scratch. Each call uses one core and releases the GIL."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.ops import plain
from pcinterp.ops.affine import Affine
from pcinterp.ops.cpu import neighbours as search
from pcinterp.ops.cpu import products
from pcinterp.ops.cpu.simd import LANES
from pcinterp.ops.rows import Rows


def _empty(*shape: int, dtype: torch.dtype = torch.float32) -> np.ndarray:
    return torch.empty(shape, dtype=dtype).numpy()  # torch aligns to the cache line; NumPy does not


def _line(lines: int, length: int) -> np.ndarray:
    """Scratch with room to read and write a whole vector past ``length``."""
    return _empty(lines, (length // LANES + 2) * LANES)


def _array(x: Tensor) -> np.ndarray:
    return (x if x.stride(-1) == 1 else x.contiguous()).numpy()


def _whole_vectors(x: Tensor) -> Tensor:
    return F.pad(x, (0, -x.shape[-1] % LANES)) if x.shape[-1] % LANES else x


def _panels(weight: Tensor) -> np.ndarray:
    return _whole_vectors(weight).unflatten(-1, (-1, LANES)).transpose(-2, -3).contiguous().numpy()


def _layer(layer: Affine) -> tuple[np.ndarray, np.ndarray, float]:
    if "panels" not in layer.layouts:
        bias = _whole_vectors(layer.bias).reshape(-1, LANES).numpy()
        layer.layouts["panels"] = _panels(layer.weight), bias, layer.slope
    return layer.layouts["panels"]


def _chain(layers: Sequence[Affine]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Any number of layers as one array of each one's panels and then biases, their shapes, and their slopes."""
    laid_out = [_layer(layer) for layer in layers]
    parts = [torch.from_numpy(part).view(-1, LANES) for panels, bias, _ in laid_out for part in (panels, bias)]
    shapes = np.array([panels.shape[:2] for panels, _, _ in laid_out], "i8").reshape(-1, 2)
    return torch.cat([torch.empty(0, LANES), *parts]).numpy(), shapes, np.array([layer.slope for layer in layers], "f4")


def linear(x: Tensor, layer: Affine) -> Tensor:
    out = _empty(len(x), layer.width)
    products.multiply(_array(x), *_layer(layer), out)
    return torch.from_numpy(out)


def linear_pool(x: Tensor, layer: Affine, rows: Rows, with_mean: bool = False) -> Tensor:
    means = _whole_vectors(x.new_zeros(len(rows.lengths), layer.width))
    peaks = means - torch.inf
    share, scratch = rows.share[:, None].numpy(), _empty(products.BLOCK, LANES)
    products.multiply_pool(_array(x), *_layer(layer), rows.owner.numpy(), share, scratch, peaks.numpy(), means.numpy())
    return torch.cat([pooled[:, : layer.width] for pooled in ((peaks, means) if with_mean else (peaks,))], 1)


def transform(x: Tensor, matrices: Tensor, rows: Rows) -> Tensor:
    panels, out = _panels(matrices), _empty(len(x), matrices.shape[2])
    products.multiply_each(_array(x), panels, np.zeros((panels.shape[1], LANES), "f4"), rows.offsets.numpy(), out)
    return torch.from_numpy(out)


def gather_max(a: Tensor, b: Tensor, neighbours: Tensor, slope: float, out: Tensor) -> None:
    products.gather_max(*_group_inputs(a, b, neighbours), slope, out.numpy())


def _group_inputs(source: Tensor, centre: Tensor, neighbours: Tensor) -> tuple[np.ndarray, ...]:
    return _array(_whole_vectors(source)), _array(_whole_vectors(centre)), neighbours.contiguous().numpy()


def group_max(
    source: Tensor, centre: Tensor, neighbours: Tensor, counts: Tensor, *layers: Affine, slope: float = 0.0
) -> Tensor:
    room, widest = max(neighbours.shape[1], 128), max(len(layer.weight) for layer in layers)
    scratch = _empty(2, room * -(-widest // LANES) * LANES), _empty(room, LANES)
    out = _empty(len(centre), layers[-1].width)
    inputs = _group_inputs(source, centre, neighbours)
    products.group_max(*inputs, counts.numpy(), slope, *_chain(layers[:-1]), *_layer(layers[-1]), *scratch, out)
    return torch.from_numpy(out)


def group_mix(
    points: Tensor, centres: Tensor, terms: Tensor | None, neighbours: Tensor, mix: Tensor, *layers: Affine
) -> Tensor:
    first, second, third = layers
    source, centre = plain.pair_terms(points, centres, terms, first, linear)
    queries, k, weightings = mix.shape
    scratch = _empty(k, source.shape[1]), _empty(k, second.width), _empty(1, k, LANES), np.zeros((1, LANES), "f4")
    out = _empty(queries, weightings, third.width)
    inputs = _group_inputs(source, centre, neighbours)
    products.group_mix(*inputs, mix.mT.contiguous().numpy(), *_layer(second), *_layer(third), *scratch, out)
    return torch.from_numpy(out).flatten(1)


pair_weights = partial(plain.pair_weights, product=linear)


def nearest(x: Tensor, rows: Rows, query_rows: Tensor, queries: Rows, k: int) -> Tensor:
    out = _empty(len(query_rows), k, dtype=torch.int32)
    layout = rows.weight.numpy(), rows.offsets.numpy(), query_rows.numpy(), queries.offsets.numpy()
    if x.shape[1] == 3:
        search.nearest_in_space(_array(x), *layout, _line(3, rows.longest), _line(1, rows.longest), out)
    else:
        x, panels, block = _whole_vectors(x), rows.longest // LANES + 1, 32
        scratch = _empty(panels, x.shape[1], LANES), _empty(panels, LANES), _empty(block + 1, x.shape[1])
        search.nearest_in_features(_array(x), *layout, *scratch, _line(block, rows.longest), out)
    return torch.from_numpy(out)


def walk_nearest(order: Tensor, lists: Tensor, rows: Rows, present: Tensor, owner: Tensor, k: int) -> Tensor:
    found, out = _empty(k + 1, dtype=torch.int32), _empty(len(lists), k, dtype=torch.int32)
    search.walk_nearest(order.numpy(), lists.numpy(), rows.row_of.numpy(), present.numpy(), owner.numpy(), found, out)
    return torch.from_numpy(out)


def farthest(rows: Rows, count: int, starts: Tensor | None = None) -> Tensor:
    out = _empty(len(rows.lengths), count, dtype=torch.int32)
    out[:, 0] = rows.offsets[:-1] if starts is None else starts
    search.farthest(_array(rows.points), rows.offsets.numpy(), _line(3, rows.longest), _line(1, rows.longest), out)
    return torch.from_numpy(out)


def ball(rows: Rows, centres: Rows, radius: float, k: int) -> tuple[Tensor, Tensor]:
    out, counts = _empty(len(centres.points), k, dtype=torch.int32), _empty(len(centres.points), dtype=torch.int32)
    clouds = rows.points[rows.row_of].numpy(), rows.row_of.numpy(), rows.leads.numpy()
    search.ball(*clouds, _array(centres.points), centres.offsets.numpy(), radius**2, _line(3, rows.slots), out, counts)
    return torch.from_numpy(out), torch.from_numpy(counts)


def density(rows: Rows, bandwidth: float) -> Tensor:
    out, share = _empty(len(rows.points)), rows.share.numpy()
    scratch = _line(3, rows.longest), _line(1, rows.longest)
    search.density(_array(rows.points), share, rows.offsets.numpy(), -0.5 / bandwidth**2, *scratch, out)
    return torch.from_numpy(out)
