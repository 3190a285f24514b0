"""Checks a cloud, and splits it into regions."""

from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from pcinterp.errors import MAX_POINTS, MAX_REGIONS, InputError, blaming, require_range, whole_number

_FARTHEST = 1e4  # from the origin, in units of the cloud's size


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu()
    if (array := np.array(values)).dtype.kind not in "biuf":
        raise InputError(f"needs numbers, got {values!r:.40}")
    return torch.from_numpy(array)


def as_cloud(points: Any) -> Tensor:
    """A float32 copy (N, 3 + extra channels) on the host."""
    with blaming("points", "not an array of numbers"):
        cloud = as_tensor(points).to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    if cloud.dim() != 2 or cloud.shape[1] < 3:
        raise InputError(f"a cloud must have the shape (points, 3 or more), got {tuple(cloud.shape)}")
    require_range("the number of points", len(cloud), 2, MAX_POINTS)
    if not cloud.isfinite().all():
        raise InputError(f"point {int(cloud.isfinite().all(1).byte().argmin())} is NaN or infinite")
    xyz = as_tensor(points)[:, :3].double()
    if xyz.abs().max() > _FARTHEST * (xyz.amax(0) - xyz.amin(0)).max() > 0:
        raise InputError("it lies so far from the origin that float32 would lose its shape; centre it, or `normalize`")
    return cloud


def partition(points: Any, num_regions: int = 32) -> Tensor:
    """(N,) the region of each point: the nearest of ``num_regions`` farthest-point samples, from point 0.

    Example:
        >>> import pcinterp
        >>> pcinterp.partition([[0, 0, 0], [1, 0, 0], [8, 0, 0], [9, 0, 0]], 2).tolist()
        [0, 0, 1, 1]
    """
    num_regions = whole_number("the number of regions", num_regions, 2, MAX_REGIONS)
    xyz = as_cloud(points)[:, :3].T.double().contiguous().numpy()
    owners, gaps, pick = np.zeros(xyz.shape[1], np.int64), np.full(xyz.shape[1], np.inf), 0
    for region in range(num_regions):
        if not gaps[pick]:
            raise InputError(f"the cloud has {region} distinct points, fewer than the {num_regions} regions")
        distances = np.square(xyz - xyz[:, pick, None]).sum(0)
        owners[distances < gaps] = region
        pick = int(np.minimum(gaps, distances, out=gaps).argmax())
    regions = torch.from_numpy(owners)
    return regions.to(points.device) if isinstance(points, Tensor) else regions


def as_regions(labels: Any, cloud: Tensor) -> Tensor:
    """A user's partition, such as part labels, renumbered from 0 in their order; or so many regions of our making."""
    with blaming("`regions`", "not an array of numbers"):
        regions, num_points = as_tensor(labels), len(cloud)
    if not regions.dim():
        return partition(cloud, regions.item())  # type: ignore[arg-type]
    if regions.shape != (num_points,) or (regions.is_floating_point() and (regions != regions.round()).any()):
        raise InputError(f"regions must be {num_points} whole numbers, one a point, got {tuple(regions.shape)}")
    regions = regions.long().unique(return_inverse=True)[1]
    require_range("the number of regions", int(regions.max()) + 1, 2, MAX_REGIONS)
    return regions


def region_means(values: Tensor, regions: Tensor) -> Tensor:
    sizes = regions.bincount()
    return values.new_zeros(len(sizes), values.shape[1]).index_add_(0, regions, values) / sizes[:, None]


def radius(cloud: Tensor) -> float:
    """The unit of every length in the method."""
    xyz = cloud[:, :3].double()
    return float((xyz - xyz.mean(0)).norm(dim=1).max())


def _diameter(xyz: np.ndarray) -> float:
    """Points are taken from the outside in, until no two that are left could be farther apart."""
    reach = np.linalg.norm(xyz - xyz.mean(0), axis=1)
    order, longest = (-reach).argsort(), 0.0
    for start in range(0, len(xyz), 64):
        if 2 * reach[order[start]] < longest:
            break
        longest = max(longest, cdist(xyz[order[start : start + 64]], xyz[order[start:]]).max())
    return longest


def adjacency(cloud: Tensor, regions: Tensor) -> Tensor:
    """(n, n) which regions' mean points are nearer than a quarter of the cloud's diameter; each is its own."""
    xyz = cloud[:, :3].double()
    means = region_means(xyz, regions)
    return (means[:, None] - means).norm(dim=-1) < _diameter(xyz.numpy()) / 4
