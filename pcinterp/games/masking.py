"""Masked clouds: absent points move to the mean of their pose."""

import torch
from torch import Tensor

from pcinterp.networks.fast import Packed
from pcinterp.ops.rows import collapse


def with_mean(poses: Tensor) -> Tensor:
    """(P, N, C) -> (P, N + 1, C), with the place where absent points go last."""
    return torch.cat([poses, poses.double().mean(1, keepdim=True).float()], 1)


def masked(poses: Tensor, present: Tensor) -> Tensor:
    """(B, N, C) from poses with their means (B or 1, N + 1, C) and ``present`` (B, N)."""
    return torch.where(present[..., None], poses[:, :-1], poses[:, -1:])


def count_rows(coalitions: Tensor, regions: Tensor) -> Tensor:
    """How many distinct rows each coalition's masked cloud has."""
    sizes = regions.bincount().double()
    present = torch.cat([part.double() @ sizes for part in coalitions.split(2**14)]).long()
    return present + (present < len(regions))


def pack(poses: Tensor, regions: Tensor, pose: Tensor, coalitions: Tensor, lengths: Tensor) -> Packed:
    present = coalitions.index_select(1, regions)
    first_absent = present.byte().argmin(1)
    leads = present.scatter(1, first_absent[:, None], True)
    rows, slot = collapse(leads, first_absent, lengths, masked(poses.index_select(0, pose), present))
    source = pose[rows.owner] * poses.shape[1] + torch.where(present[rows.owner, slot], slot, len(regions))
    return Packed(rows, source.int(), pose, coalitions, present)
