"""Samples levels and finds groups in packed clouds. ``space`` always has a line for each row searched."""

from dataclasses import replace

import torch
from torch import Tensor

from pcinterp.networks.staged.stages import FarthestSample, Groups
from pcinterp.ops import Ops, Rows
from pcinterp.ops.rows import subsample


def _placed(rows: Rows, space: Tensor) -> Rows:
    return rows if space is rows.points else replace(rows, points=space.float().contiguous())


def sample_farthest(ops: Ops, level: FarthestSample, rows: Rows, space: Tensor) -> tuple[Rows, Tensor]:
    """The level's rows, and the row of its parent that each came from."""
    starts: Tensor | int | None = level.start
    if starts is None:
        dense = space[rows.row_of].float()
        starts = (dense - dense.mean(1, keepdim=True)).square().sum(-1).argmax(1)
    clouds = torch.arange(len(rows.lengths), device=space.device)
    picks = ops.farthest(_placed(rows, space), level.count, rows.row_of[clouds, starts])
    if level.each_slot_once:
        distinct = torch.arange(level.count, device=space.device) < rows.offsets.diff()[:, None]
        picks = torch.where(distinct, picks, rows.heaviest[:, None])
    return subsample(rows, picks)


def ball_members(
    ops: Ops, groups: Groups, repeats: bool, rows: Rows, centres: Rows, own: Tensor, space: Tensor
) -> tuple[Tensor, Tensor]:
    """(Q, k) members, filled up with the first, and how many are real. ``own`` is each centre's row in ``rows``.

    A maximum needs a collapsed row only once; with ``repeats`` it is listed for each slot that it stands for.
    """
    assert groups.radius is not None
    rows = _placed(rows, space)
    if repeats:
        rows = replace(rows, leads=torch.ones_like(rows.leads))
    return ops.ball(rows, _placed(centres, rows.points[own]), groups.radius, min(groups.k, rows.slots))


def trim_nearest(groups: Groups, nearest: Tensor, own: Tensor, space: Tensor) -> tuple[Tensor, Tensor]:
    """As :func:`ball_members`, from the nearest rows, of which there is one more if the centre is to be left out."""
    if not groups.with_self:
        place = (nearest == own[:, None]).byte().argmax(1, keepdim=True)
        nearest = nearest.scatter(1, place, nearest[:, -1:])[:, :-1].contiguous()
    if groups.radius is None:
        return nearest, torch.full_like(own, nearest.shape[1])
    outside = (space[nearest] - space[own, None]).square().sum(-1) > groups.radius**2
    members = torch.where(outside, own[:, None], nearest).gather(1, outside.byte().argsort(dim=1, stable=True))
    return members, (~outside).sum(1, dtype=torch.int32).clamp(min=1)
