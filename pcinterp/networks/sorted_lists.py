"""Nearest neighbours in space, from lists that are sorted once a pose."""

import torch
from torch import Tensor

from pcinterp.networks.fast import Outlook, Packed
from pcinterp.ops import Ops, Rows
from pcinterp.ops.plain import squared_distances

_MOST_POINTS = 2048  # the lists grow with the square of this


def sort_if_worthwhile(poses: Tensor, regions: Tensor, outlook: Outlook) -> Tensor | None:
    """None where searching afresh costs less."""
    return None if outlook.brief or len(regions) > _MOST_POINTS else sort_neighbours(poses)


def sort_neighbours(poses: Tensor) -> Tensor:
    """(P·(N + 1), N + 1) every point's neighbours, nearest first."""
    groups = poses[..., :3].split(1 if poses.device.type == "cpu" else 8)
    return torch.cat([_rank(squared_distances(group, group).flatten(0, 1)) for group in groups])


def _rank(distances: Tensor) -> Tensor:
    if distances.device.type != "cpu":
        return distances.argsort(dim=-1, stable=True).short()
    keys = distances.view(torch.int32).long().bitwise_left_shift_(16).bitwise_or_(torch.arange(distances.shape[1]))
    keys.numpy().sort()  # NumPy's vectorised sort is ten times faster than torch's; the low bits carry the index
    return keys.short()


def nearest_in_space(
    ops: Ops, order: Tensor | None, batch: Packed, query_rows: Tensor, queries: Rows, k: int
) -> Tensor:
    if order is None:
        return ops.nearest(batch.rows.points, batch.rows, query_rows, queries, k)
    return ops.walk_nearest(order, batch.source[query_rows], batch.rows, batch.present, queries.owner, k)
