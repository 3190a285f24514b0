"""A cloud as a transform sees it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.geometry.regions import radius
from pcinterp.geometry.rotations import turn

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """The untransformed cloud, with the usual ways to make P poses (P, N, C) of it."""

    points: Tensor  # (N, C) float32, with xyz first
    regions: Tensor  # (N,)
    normals: bool = False  # whether channels 3 to 5 are directions
    up: str | None = None  # x, y or z, where it is known
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Cloud({len(self)} points, {self.points.shape[1]} channels)"

    @cached_property
    def xyz(self) -> Tensor:
        """(N, 3) in float64."""
        return self.points[:, :3].double()

    @cached_property
    def centre(self) -> Tensor:
        return self.xyz.mean(0)

    @cached_property
    def radius(self) -> float:
        return radius(self.points)

    def with_xyz(self, xyz: Tensor) -> Tensor:
        """Poses with the coordinates (P, N, 3), and the other channels as they are."""
        poses, others = xyz.to(self.points.dtype), self.points[:, 3:]
        return torch.cat([poses, others.expand(len(xyz), -1, -1)], -1) if others.numel() else poses

    def turned(self, matrices: Tensor) -> Tensor:
        """Poses rotated about the centre by ``matrices`` (P, 3, 3). Normals turn too."""
        origin = F.pad(self.centre, (0, self.points.shape[1] - 3))
        return turn(self.points - origin, matrices.double(), self.normals).add_(origin).to(self.points.dtype)

    def without(self, dropped: Tensor) -> Tensor:
        """Poses whose ``dropped`` (P, N) points sit at the mean of the others, which is where absent points go."""
        kept = (~dropped).double()
        means = kept @ self.points.double() / kept.sum(1, keepdim=True)
        return torch.where(dropped[..., None], means[:, None].float(), self.points)

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """``make()``, computed once for this cloud."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]
