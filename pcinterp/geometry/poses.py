"""The poses of each transform, made a few at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from pcinterp.errors import MAX_POSES, InputError, require_range
from pcinterp.geometry.deformation import DESCRIPTORS, deform
from pcinterp.geometry.regions import as_tensor, radius

TRANSFORMS = ("rotation", "translation", "scale", *DESCRIPTORS)

# A user's transform maps a cloud (N, C) to its poses (P, N, C), keeping the order of the points.
Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class PoseGrid:
    """Which poses stand for each transform; the defaults are the paper's. Lengths are in cloud radii."""

    rotation_steps: int = 6
    max_angle: float = math.pi / 4
    translation_steps: int = 6
    max_shift: float = 0.5
    scale_steps: int = 30
    min_scale: float = 0.5
    max_scale: float = 2.0
    whole_walks: bool = True  # every round of a deformation, or only the end of each walk
    inner_rotations: bool = False  # adds four small rotations, for grids too coarse to come near the original

    def __post_init__(self) -> None:
        for name, most in (("rotation_steps", 21), ("translation_steps", 21), ("scale_steps", MAX_POSES)):
            require_range(name, getattr(self, name), 2, most)
        for name in ("max_angle", "max_shift", "min_scale", "max_scale"):
            require_range(name, getattr(self, name), 1e-6, 1e3)


@dataclass(frozen=True)
class Poses:
    """``parameters`` (P, k) names each pose; ``make`` turns some of its rows into clouds (p, N, C)."""

    parameters: Tensor
    make: Callable[[Tensor], Tensor]

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, which: slice) -> Tensor:
        return self.make(self.parameters[which])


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


def _cube(extent: float, steps: int) -> Tensor:
    return torch.cartesian_prod(*[torch.linspace(-extent, extent, steps, dtype=torch.float64)] * 3)


def _with_xyz(cloud: Tensor, xyz: Tensor) -> Tensor:
    return torch.cat([xyz.float(), cloud[:, 3:].expand(len(xyz), -1, -1)], -1)


def listed(clouds: Tensor, parameters: Sequence[int] | None = None) -> Poses:
    names = torch.tensor(list(parameters or range(len(clouds))), dtype=torch.float64)[:, None]
    return Poses(names, lambda chosen: clouds[(chosen == names.T).byte().argmax(1)])


def make_poses(transform: str, cloud: Tensor, regions: Tensor, grid: PoseGrid, normals: bool = False) -> Poses:
    """Parameters are Euler angles, shifts in radii, factors, or rounds (negative on the walk down)."""
    xyz = cloud[:, :3].double()
    mean = xyz.mean(0)
    if transform == "rotation":
        angles = _cube(grid.max_angle, grid.rotation_steps)
        if grid.inner_rotations:
            tetrahedron = [signs for signs in product((-1, 1), repeat=3) if math.prod(signs) > 0]
            angles = torch.cat([angles, torch.tensor(tetrahedron, dtype=torch.float64) * grid.max_angle / 5])
        origin = torch.cat([mean, mean.new_zeros(cloud.shape[1] - 3)])
        return Poses(angles, lambda a: (turn(cloud - origin, rotation_matrices(a), normals) + origin).float())
    if transform == "translation":
        shifts = _cube(grid.max_shift, grid.translation_steps).renorm(2, 0, grid.max_shift)
        return Poses(shifts, lambda shift: _with_xyz(cloud, xyz + radius(cloud) * shift[:, None]))
    if transform == "scale":
        factors = torch.linspace(grid.min_scale, grid.max_scale, grid.scale_steps, dtype=torch.float64)[:, None]
        return Poses(factors, lambda factor: _with_xyz(cloud, mean + factor[:, None] * (xyz - mean)))
    up, down = deform(cloud, regions, transform)
    rounds = [*range(1, len(up) + 1), *range(-1, -len(down) - 1, -1)] if grid.whole_walks else [len(up), -len(down)]
    return listed(_with_xyz(cloud, torch.stack([up[r - 1] if r > 0 else down[-r - 1] for r in rounds])), rounds)


def custom_poses(name: str, transform: Transform, cloud: Tensor) -> Poses:
    made = transform(cloud.clone())
    clouds = (
        torch.stack([as_tensor(pose) for pose in made]) if isinstance(made, list | tuple) else as_tensor(made)
    ).float()
    if clouds.shape[1:] != cloud.shape or not clouds.isfinite().all():
        raise InputError(
            f"the transform {name} must give finite poses of shape {tuple(cloud.shape)}, got {tuple(clouds.shape)}"
        )
    require_range(f"the number of poses of {name}", len(clouds), 2, MAX_POSES)
    return listed(clouds)
