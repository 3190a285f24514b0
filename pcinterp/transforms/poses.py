"""The poses of one cloud under one transform, checked, and the same on every rank and run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.errors import MAX_POSES, InputError, blaming, naming, require_range
from pcinterp.fingerprints import fingerprint
from pcinterp.games.isolation import preserved_generators, seed_generators
from pcinterp.geometry.affine_poses import AffinePoses
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.regions import as_tensor
from pcinterp.transforms.base import Transform
from pcinterp.transforms.catalogue import built_in
from pcinterp.transforms.function import as_poses
from pcinterp.transforms.pictures import affine_maps, maps_fit
from pcinterp.transforms.point_order import PointOrder

_HOST = torch.device("cpu")
_BLOCK_POSES, _BLOCK_POINTS = 512, 2**22


class Poses:
    """``parameters`` (P, k) names each pose. The poses themselves are made a block at a time, and not kept."""

    def __init__(self, transform: Transform, cloud: Cloud, seed: int = 0) -> None:
        self.transform, self.cloud, self.seed = transform, cloud, seed
        self.ours = type(transform) in built_in().values()
        with self._running(0):
            parameters = as_tensor(transform.parameters(cloud)).double()
            require_range("the number of poses", len(parameters), 2, MAX_POSES)
            self.parameters = parameters.reshape(len(parameters), -1)
            if transform.units and len(transform.units) != self.parameters.shape[1]:
                raise InputError(f"has {self.parameters.shape[1]} parameters a pose, but {len(transform.units)} units")
            strength = transform.strength(self.parameters)
            whole = self.ours and transform.picture == "whole"
            self.maps = AffinePoses(cloud, lambda frame: transform.apply(frame, self.parameters)) if whole else None
        count = -(-len(self) // min(_BLOCK_POSES, _BLOCK_POINTS // len(cloud)))
        self.blocks = [
            Block(self, slice(int(own[0]), int(own[-1]) + 1)) for own in np.array_split(range(len(self)), count)
        ]
        self.imprint = torch.cat([block.imprint for block in self.blocks])
        self.strength = self.imprint[:, 0] if strength is None else as_tensor(strength).double().reshape(len(self))

    def __len__(self) -> int:
        return len(self.parameters)

    def make(self, which: slice | list[int]) -> Tensor:
        """(p, N, C). A user's random transform gives the same poses only for the same slice."""
        if self.maps:
            return self.maps.poses(which)
        rows, shape = self.parameters[which], self.cloud.points.shape
        with self._running(getattr(which, "start", None) or 0):
            poses = as_poses(self.transform.apply(self.cloud, rows.clone())).float()
            if not self.ours and (poses.shape != (len(rows), *shape) or not poses.isfinite().all()):
                raise InputError(f"must give finite poses of the shape {tuple(shape)}, got {tuple(poses.shape)}")
        return poses

    def at(self, numbers: Sequence[int]) -> Tensor:
        """The poses with these numbers, as they were analysed."""
        if self.ours:
            return self.make(list(numbers))
        found: dict[int, Tensor] = {}
        for block in self.blocks:
            if own := [number for number in numbers if block.span.start <= number < block.span.stop]:
                found |= dict(zip(own, block.make()[[number - block.span.start for number in own]], strict=True))
        return torch.stack([found[number] for number in numbers])

    @property
    def matrices(self) -> Tensor | None:
        """(P, 4, 3) if every pose is an affine map of the cloud."""
        maps = [block.matrices for block in self.blocks if block.matrices is not None]
        return torch.cat(maps) if len(maps) == len(self.blocks) else None

    @contextmanager
    def _running(self, offset: int) -> Iterator[None]:
        subject = f"the transform {self.transform.name}"
        if self.ours:
            with naming(subject):
                yield
            return
        with blaming(subject, "failed"), preserved_generators(_HOST):
            seed_generators((self.seed + offset) % 2**32, _HOST)
            yield


@lru_cache(maxsize=4)
def _direction(size: int) -> Tensor:
    return torch.from_numpy(np.random.RandomState(0).normal(size=size))


class Block:
    """What is kept of some poses: all that planning, the preflight and the pictures need."""

    def __init__(self, poses: Poses, span: slice) -> None:
        self.poses, self.span = poses, span
        cloud, direction = poses.cloud, _direction(poses.cloud.points.numel())
        if maps := poses.maps:  # all of it follows from the maps, so no pose is made
            self.matrices: Tensor | None = maps.of_coordinates(span)
            self.fingerprint = fingerprint(maps.rounded(span))
            (moves, mark), (low, high) = maps.moves(span, direction), maps.bounds(span)
        else:
            made = self._checked(poses.make(span))
            self.matrices = affine_maps(cloud, made) if poses.transform.picture == "whole" else None
            if self.matrices is not None and not maps_fit(cloud, made, self.matrices):
                self.matrices = None
            self.fingerprint = fingerprint(made.numpy())
            moves = (made - cloud.points).flatten(1).double()
            mark, (low, high) = moves @ direction, made[..., :3].mT.contiguous().aminmax(dim=2)

        unit = cloud.radius * len(cloud) ** 0.5
        products = F.pad(moves @ moves.T, (1, 0, 1, 0)).div_(unit**2)  # the original comes first
        squares = products.diagonal()
        self.distances = (squares[:, None] + squares - 2 * products).clamp_(min=0).sqrt_()  # as a point moves, in radii
        self.imprint = torch.stack([self.distances[0, 1:], mark / unit], 1)
        size = (high - low).norm(dim=1, keepdim=True)
        self.extremity = torch.cat([self.imprint[:, :1], size, -size, high, -low], 1)  # (p, 9) ways to be extreme

    def _checked(self, made: Tensor) -> Tensor:
        poses = self.poses
        if not poses.ours and any(map(PointOrder(poses.cloud.xyz).is_lost_in, made[..., :3].double())):
            raise InputError(
                f"the transform {poses.transform.name} reorders the points, so regions would lose their meaning; "
                "move each point, and leave it in its place in the array"
            )
        return made

    def __len__(self) -> int:
        return self.span.stop - self.span.start

    def make(self) -> Tensor:
        made = self.poses.make(self.span)
        if not self.poses.ours and fingerprint(made.numpy()) != self.fingerprint:
            raise InputError(
                f"the transform {self.poses.transform.name} gives other poses each time; "
                "draw from the global generators of torch or NumPy, which are seeded for it"
            )
        return made


class LatestPoses:
    """Gives some poses of a block. A user's come only as a whole block, so the latest is kept for its next pieces."""

    def __init__(self) -> None:
        self._made = lru_cache(maxsize=1)(Block.make)

    def __call__(self, block: Block, numbers: list[int]) -> Tensor:
        if block.poses.ours:
            return block.poses.make([block.span.start + number for number in numbers])
        return self._made(block)[numbers]
