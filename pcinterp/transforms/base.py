"""What every transform is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pcinterp.geometry.cloud import Cloud
from pcinterp.report.description import TransformDescription

_PICTURED = 5


def units(**by_parameter: str) -> Mapping[str, str]:
    return MappingProxyType(by_parameter)


class Transform(ABC):
    '''A family of poses of a cloud. Points must keep their number and order, so that regions keep their meaning.

    The first line of a subclass's docstring explains it on the pages, and its attributes are its settings.

    Example:
        >>> import torch
        >>> import pcinterp
        >>> class Shear(pcinterp.Transform):
        ...     """Leans the cloud along x."""
        ...
        ...     units = {"slope": ""}
        ...
        ...     def parameters(self, cloud):
        ...         return torch.linspace(-0.5, 0.5, 9)
        ...
        ...     def apply(self, cloud, parameters):
        ...         lean = parameters * (cloud.xyz - cloud.centre)[:, 2]
        ...         return cloud.with_xyz(cloud.xyz + lean[..., None] * torch.tensor([1, 0, 0]))
        >>> Shear().name
        'shear'
    '''

    name: str
    """By default the class's name, in lower case."""

    units: Mapping[str, str] = units()
    """The name and unit of each parameter."""

    strength_unit: tuple[str, str] | None = None
    """The name and unit of :meth:`strength`; by default those of the first parameter."""

    picture: Literal["whole", "local"] = "local"
    """Whether the cloud moves as a whole, or its points move a little and are best drawn against the original."""

    needs_up = False
    """Whether it depends on ``cloud.up``. Where that is unknown, z is taken, and the result says so."""

    passes: int | None = None
    """Forward passes under the ``quick`` preset. Left out, they grow until that preset's precision is reached."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower().strip("_")

    @abstractmethod
    def parameters(self, cloud: Cloud) -> Tensor:
        """(P,) or (P, k): one row for each pose."""

    @abstractmethod
    def apply(self, cloud: Cloud, parameters: Tensor) -> Tensor:
        """The poses (p, N, C) for some rows (p, k) of the parameters."""

    def strength(self, parameters: Tensor) -> Tensor | None:
        """(P,) how strong each pose is, which accuracy is tabled by. None means how far the points have moved."""
        return parameters[:, 0] if self.units else None

    def pictured(self, strength: Tensor, worst: int) -> list[int]:
        """The few poses whose points are kept for pictures."""
        ranks = torch.linspace(len(strength) - 1, 0, _PICTURED).round().long()
        return list(dict.fromkeys([worst, *strength.argsort(stable=True)[ranks].tolist()]))

    @property
    def settings(self) -> dict[str, Any]:
        """What tells this transform from another of its name. Anything but a plain value shows in its poses."""
        own = {key: value.item() if isinstance(value, np.generic) else value for key, value in vars(self).items()}
        plain = {key: value for key, value in own.items() if isinstance(value, bool | int | float | str | None)}
        return {key: value for key, value in plain.items() if key[0] != "_" and key not in ("name", "passes")}

    @property
    def explanation(self) -> str:
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    def describe(self) -> TransformDescription:
        """What a result records of it."""
        own_unit = next(iter(self.units.items()), ("mean shift of the points", "radii"))
        return {
            "explanation": self.explanation,
            "settings": self.settings,
            "units": dict(self.units) or {"pose": ""},
            "strength": list(self.strength_unit or own_unit),
            "picture": self.picture,
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.settings.items())})"
