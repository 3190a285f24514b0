"""A user's function as a transform."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcinterp.errors import InputError
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.regions import as_tensor
from pcinterp.transforms.base import Transform


def as_poses(made: Any) -> Tensor:
    if isinstance(made, Tensor | np.ndarray):
        poses = as_tensor(made)
    elif isinstance(made, Iterable):
        poses = torch.stack([as_tensor(pose) for pose in made])
    else:
        raise InputError(f"must return its poses, but gave {made!r:.40}")
    if poses.dim() != 3:
        raise InputError(f"must return all its poses, as (poses, points, channels), but gave {tuple(poses.shape)}")
    return poses


class FunctionTransform(Transform):
    """``function`` maps a cloud (N, C) to all its poses (P, N, C). A pose's parameter is its number."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")

    def _poses(self, cloud: Cloud) -> Tensor:
        return cloud.remembered(self, lambda: as_poses(self.function(cloud.points.clone())))

    def parameters(self, cloud: Cloud) -> Tensor:
        return torch.arange(len(self._poses(cloud)))

    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        return self._poses(cloud)[parameters[:, 0].long()]

    @property
    def explanation(self) -> str:
        own = self.function.__doc__ if inspect.isroutine(self.function) else None
        return (own or "").strip().partition("\n")[0]
