"""Poses that are affine maps of their cloud. What planning needs of them follows from a few numbers a pose."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.compiling import compiled
from pcinterp.geometry.cloud import Cloud

_NO_CHANGE = 1e-13  # in radii: the rounding of float64


@compiled("void(f8[:, ::1], f8[:, :, :], f4[:, :, ::1])")
def _apply(lifted: np.ndarray, maps: np.ndarray, poses: np.ndarray) -> None:
    """Coordinates and normals each have a block of the map to themselves."""
    for pose in range(len(maps)):
        for first in range(0, maps.shape[2], 3):
            block, shift = maps[pose, first : first + 3, first : first + 3].copy(), maps[pose, -1, first : first + 3]
            for point in range(len(lifted)):
                x, y, z = lifted[point, first], lifted[point, first + 1], lifted[point, first + 2]
                for axis in range(3):
                    moved = x * block[0, axis] + y * block[1, axis] + z * block[2, axis]
                    poses[pose, point, first + axis] = moved + shift[axis]


class AffinePoses:
    """Pose p is ``[x - centre, 1] @ maps[p]``, where x is a point's coordinates and its normal, if it has one.

    ``apply`` gives all poses of any cloud. It is shown a few points with the centre and the radius of ``cloud``.
    """

    def __init__(self, cloud: Cloud, apply: Callable[[Cloud], Tensor]) -> None:
        self.cloud, self.width = cloud, 6 if cloud.normals else 3
        origin, steps = F.pad(cloud.centre, (0, self.width - 3)), torch.eye(self.width, dtype=torch.float64)
        frame = origin + cloud.radius * torch.cat([steps, -steps])
        shifts = apply(Cloud(frame, torch.arange(len(frame)), cloud.normals, cloud.up)) - frame
        shifts[shifts.abs() < _NO_CHANGE * (cloud.radius + origin.abs().max())] = 0
        forward, backward = shifts.chunk(2, 1)
        self.changes = torch.cat([(forward - backward) / (2 * cloud.radius), shifts.mean(1, keepdim=True)], 1)
        self.maps = self.changes + torch.cat([steps, origin[None]])
        self._lifted = F.pad(cloud.points[:, : self.width] - origin, (0, 1), value=1.0).contiguous()

    def poses(self, which: slice | list[int]) -> Tensor:
        """(p, N, C)."""
        maps, points = self.maps[which].numpy(), self.cloud.points.numpy()
        poses = np.empty((len(maps), *points.shape), np.float32)
        poses[..., self.width :] = points[:, self.width :]
        _apply(self._lifted.numpy(), maps, poses)
        return torch.from_numpy(poses)

    def rounded(self, span: slice) -> np.ndarray:
        """Whole numbers that tell these poses from others, and that machines which round otherwise agree on."""
        changes = self.changes[span].numpy() * 2**26
        changes[:, -1] /= self.cloud.radius
        return np.rint(changes).astype(np.int64)

    def of_coordinates(self, span: slice) -> Tensor:
        """(p, 4, 3) the matrices for which ``[x, y, z, 1] @ matrix`` gives each pose's coordinates."""
        linear, offset = self.maps[span, :3, :3], self.maps[span, -1:, :3]
        return torch.cat([linear, offset - self.cloud.centre[None] @ linear], 1)

    def moves(self, span: slice, direction: Tensor) -> tuple[Tensor, Tensor]:
        """Short vectors with the inner products of the poses' moves (N·C,), and those moves along ``direction``."""
        changes, triangle = self.changes[span], torch.linalg.qr(self._lifted, mode="r").R
        along = self._lifted.T @ direction.view(len(self.cloud), -1)[:, : self.width]
        return (triangle @ changes).flatten(1), changes.flatten(1) @ along.flatten()

    def bounds(self, span: slice) -> tuple[Tensor, Tensor]:
        """(p, 3) the lowest and the highest coordinates."""
        lines, lifted = self.maps[span, :, :3].mT.flatten(0, 1).float().numpy(), self._lifted.T.float().numpy()
        coordinates = lines @ lifted
        low, high = (torch.from_numpy(own).view(-1, 3) for own in (coordinates.min(1), coordinates.max(1)))
        return low, high
