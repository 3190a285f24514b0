"""What is asked for. The API, the command and the callback each turn their arguments into one :class:`Request`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import torch

from pcinterp.pipeline.settings import Settings

Network = Callable[..., Any] | str | PathLike[str]


@dataclass(frozen=True)
class NetworkRequest:
    """Each field is the keyword of that name in :func:`pcinterp.analyze`."""

    source: Network | None  # None only with ``model``
    arch: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    model: str | None = None
    weights_key: str | None = None
    input: str | None = None
    output: str | None = None
    select: int | str | None = None
    class_names: Sequence[str] | str | PathLike[str] | None = None
    device: torch.device | None = None  # for a checkpoint, or for a network that has no weights to show one


@dataclass(frozen=True)
class DataRequest:
    """Each field is the keyword of that name in :func:`pcinterp.analyze`."""

    source: Any
    labels: Any = None
    partitions: Any = None  # one for each cloud of the source
    split: str = "test"
    variant: str | None = None

    points: int | None = None
    normalize: bool | None = None
    channels: int | None = None
    up: str | None = None
    network_up: str | None = None

    clouds: int | None = None
    names: Sequence[str] | None = None
    classes: Sequence[str] | None = None
    exclude_classes: Sequence[str] | None = None
    correct_only: bool = False
    allow_low_accuracy: bool = False


@dataclass(frozen=True)
class Request:
    network: NetworkRequest
    data: DataRequest
    settings: Settings
