"""Masked clouds: absent points move to the mean of their pose."""

import torch
from torch import Tensor


def with_mean(poses: Tensor) -> Tensor:
    """(P, N, C) -> (P, N + 1, C), with the place where absent points go last."""
    mean = poses.mean(1, keepdim=True, dtype=torch.float32 if poses.is_mps else torch.float64)
    return torch.cat([poses, mean.float()], 1)


def masked(poses: Tensor, present: Tensor) -> Tensor:
    """(B, N, C) from poses with their means (B or 1, N + 1, C) and ``present`` (B, N)."""
    return torch.where(present[..., None], poses[:, :-1], poses[:, -1:])


def count_rows(coalitions: Tensor, regions: Tensor) -> Tensor:
    """How many distinct rows each coalition's masked cloud has."""
    sizes = regions.bincount().double()
    present = torch.cat([part.double() @ sizes for part in coalitions.split(2**11)]).long()
    return present + (present < len(regions))
