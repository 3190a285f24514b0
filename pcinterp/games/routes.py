"""The fast routes that a network might take, best first. The preflight decides which of them is right."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.dense import DenseScorer
from pcinterp.games.surroundings import doubtful_op, is_whole_network
from pcinterp.networks.fast import FastPath, Outlook, Packed
from pcinterp.networks.recognition import Twin, Unrecognised, recognise
from pcinterp.ops import Ops, backend, backend_name

_MOST_TWINS = 64


@dataclass(frozen=True)
class Source:
    """Something with a method ``fast_path(ops, dtype)``, which stands in for the network."""

    provider: Any
    description: str
    is_network: bool = False  # rather than a part of it, or its twin


def own_source(dense: DenseScorer, clouds: Sequence[Tensor]) -> Source | None:
    """The outermost part of the network that offers a fast path."""
    offers = (module for module in dense.modules.modules() if callable(getattr(type(module), "fast_path", None)))
    if (provider := next(offers, None)) is None:
        return None
    description = f"its {type(provider).__name__}"
    if op := doubtful_op(provider, dense, clouds[0]):
        raise Unrecognised(f"it runs {op} beside what the fast path of {description} covers")
    return Source(provider, description, is_whole_network(provider, dense))


def recognised_source(dense: DenseScorer, clouds: Sequence[Tensor]) -> Source:
    """``clouds`` has one of each shape. A network may choose its k or its centres by the size, so each gets a twin."""
    if len(clouds) > _MOST_TWINS:
        raise Unrecognised(f"the clouds are of more than {_MOST_TWINS} sizes")
    twins = {
        len(cloud): recognise(dense.network, cloud.to(dense.device, dense.dtype), dense.reseed) for cloud in clouds
    }
    first = twins[len(clouds[0])]
    return Source(first if len(twins) == 1 else _Twins(twins), first.description)


@dataclass(frozen=True)
class _Twins:
    by_size: dict[int, Twin]

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath:
        return _BySize({size: twin.fast_path(ops, dtype) for size, twin in self.by_size.items()})


class _BySize(FastPath):
    def __init__(self, paths: dict[int, FastPath]) -> None:
        self.paths = paths
        self.bytes_per_row = max(path.bytes_per_row for path in paths.values())
        self.needs_rows = any(path.needs_rows for path in paths.values())
        self.minds_brevity = any(path.minds_brevity for path in paths.values())

    def prepare_for(self, poses: Tensor, regions: Tensor, outlook: Outlook) -> Any:
        return self.paths[len(regions)].prepare_for(poses, regions, outlook)

    def logits(self, prepared: Any, batch: Packed) -> Tensor:
        return self.paths[len(batch.regions)].logits(prepared, batch)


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
