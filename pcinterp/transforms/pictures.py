"""A compact form of poses for pictures."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.geometry.cloud import Cloud


def _homogeneous(xyz: Tensor) -> Tensor:
    return F.pad(xyz, (0, 1), value=1.0)


def affine_maps(cloud: Cloud, poses: Tensor) -> Tensor:
    """(P, 4, 3) the matrices for which ``[x, y, z, 1] @ matrix`` comes nearest to each of the ``poses``."""
    centred = torch.linalg.pinv(_homogeneous((cloud.xyz - cloud.centre) / cloud.radius), rtol=1e-6)
    maps = centred @ poses[..., :3].double()
    linear = maps[:, :3] / cloud.radius
    return torch.cat([linear, maps[:, 3:] - cloud.centre[None] @ linear], 1)


def maps_fit(cloud: Cloud, poses: Tensor, maps: Tensor) -> bool:
    return bool((_homogeneous(cloud.xyz) @ maps - poses[..., :3]).abs().max() < 1e-3 * cloud.radius)
