"""The fast routes that a network might take, best first. The preflight decides which of them is right."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.dense import DenseScorer
from pcinterp.networks.recognition import recognise
from pcinterp.ops import backend, backend_name


@dataclass(frozen=True)
class Source:
    """Something with a method ``fast_path(ops, dtype)``, which stands in for the network."""

    provider: Any
    description: str


def own_source(dense: DenseScorer) -> Source | None:
    """The outermost part of the network that offers a fast path."""
    offers = (module for module in dense.modules.modules() if callable(getattr(type(module), "fast_path", None)))
    return next((Source(module, f"its {type(module).__name__}") for module in offers), None)


def recognised_source(dense: DenseScorer, cloud: Tensor) -> Source:
    twin = recognise(dense.network, cloud.to(dense.device, dense.dtype), dense.reseed)
    return Source(twin, twin.description)


def scorers(
    source: Source, device: torch.device, half: bool, chunk_size: int | None
) -> Iterator[Callable[[], CollapsedScorer | None]]:
    """Ways to build a scorer: our kernels in float16, then in float32, then the plain torch ops."""

    def build(kernels: str, dtype: torch.dtype) -> CollapsedScorer | None:
        path = source.provider.fast_path(backend(device, kernels), dtype)
        return path and CollapsedScorer(path, device, kernels, dtype, chunk_size)

    best = backend_name(device)
    for kernels, dtype in dict.fromkeys(
        [(best, torch.float16)] * half + [(best, torch.float32), ("torch", torch.float32)]
    ):
        yield partial(build, kernels, dtype)
