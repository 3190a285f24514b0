"""Spreads points over pairs, and pools where no fused op fits. ``groups`` is the members (Q, k) and their counts."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.networks.staged.stages import Pooling
from pcinterp.ops import Ops, Rows


def empty(width: int, dtype: torch.dtype, device: torch.device, count: int) -> Tensor:
    return torch.empty(count, width, dtype=dtype, device=device)


def put(x: Tensor, place: Tensor) -> None:
    if x is not place:
        place.copy_(x)


def take(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_select(0, rows)


def on_pairs(from_centre: bool, x: Tensor, groups: tuple[Tensor, Tensor]) -> Tensor:
    members, _ = groups
    return x.repeat_interleave(members.shape[1], 0) if from_centre else take(x, members.flatten())


def pair_layer(slope: float, of_neighbour: Tensor, of_centre: Tensor, groups: tuple[Tensor, Tensor]) -> Tensor:
    pairs = on_pairs(False, of_neighbour, groups)
    pairs.unflatten(0, (len(of_centre), -1)).add_(of_centre[:, None])
    return F.leaky_relu_(pairs, slope)


def edge_max(
    ops: Ops, slope: float, of_neighbour: Tensor, of_centre: Tensor, groups: tuple[Tensor, Tensor], out: Tensor
) -> Tensor:
    ops.gather_max(of_neighbour, of_centre, groups[0], slope, out)
    return out


def pool_rows(kind: Pooling, x: Tensor, rows: Rows) -> Tensor:
    if kind == "max":
        return x[rows.padding[0]].amax(1).float()
    return F.embedding_bag(rows.index, x.float(), rows.offsets[:-1], mode="sum", per_sample_weights=rows.share)


def pool_pairs(kind: Pooling, padded: bool, x: Tensor, groups: tuple[Tensor, Tensor]) -> Tensor:
    members, counts = groups
    x, k = x.unflatten(0, members.shape), members.shape[1]
    if kind == "max":
        return x.amax(1)
    if not padded:
        x = x * (torch.arange(k, device=x.device) < counts[:, None])[..., None]
    total = x.sum(1, dtype=torch.float32)
    return total if kind == "sum" else total / (k if padded else counts[:, None])
