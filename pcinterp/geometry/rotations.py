"""Rotation matrices, and turning clouds by them."""

import torch
from torch import Tensor


def rotation_matrices(angles: Tensor) -> Tensor:
    """Rx·Ry·Rz for angles (..., 3)."""
    matrices = []
    for axis, angle in enumerate(angles.unbind(-1)):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        matrix = torch.eye(3, dtype=angles.dtype, device=angles.device).repeat(*angle.shape, 1, 1)
        matrix[..., first, first] = matrix[..., second, second] = angle.cos()
        matrix[..., first, second], matrix[..., second, first] = -angle.sin(), angle.sin()
        matrices.append(matrix)
    return matrices[0] @ matrices[1] @ matrices[2]


def turn(clouds: Tensor, matrices: Tensor, normals: bool) -> Tensor:
    """Rotate clouds (..., N, C) about the origin, and their normals with them."""
    vectors = 6 if normals else 3
    turned = [clouds[..., start : start + 3] @ matrices.mT for start in range(0, vectors, 3)]
    return torch.cat([*turned, clouds[..., vectors:].expand(*turned[0].shape[:-1], -1)], -1)
