"""How a network offers a faster way to score coalitions. See ``docs/fast_paths.md``."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.ops import Ops, Rows
from pcinterp.ops.rows import collapse


@dataclass(frozen=True, eq=False)
class Packed:
    """B masked clouds, each a coalition at a pose, with the absent points of each as one row.

    The clouds are only packed once ``rows``, ``source`` or ``channels`` is read.
    """

    poses: Tensor  # (P, N + 1, C), as given to ``prepare``
    regions: Tensor  # (N,)
    pose: Tensor  # (B,)
    coalitions: Tensor  # (B, n) bool
    lengths: Tensor  # (B,) rows of each cloud, on the host

    @cached_property
    def present(self) -> Tensor:
        """(B, N) bool."""
        return self.coalitions.index_select(1, self.regions)

    @cached_property
    def _packed(self) -> tuple[Rows, Tensor]:
        present, points = self.present, self.poses[..., :3].index_select(0, self.pose)
        first_absent = present.byte().argmin(1)
        leads = present.scatter(1, first_absent[:, None], True)
        dense = torch.where(present[..., None], points[:, :-1], points[:, -1:])
        return collapse(leads, first_absent, self.lengths, dense)

    @property
    def rows(self) -> Rows:
        return self._packed[0]

    @cached_property
    def source(self) -> Tensor:
        """(R,) each row's place in the flattened ``poses``."""
        rows, slot = self._packed
        entry = torch.where(self.present[rows.owner, slot], slot, len(self.regions))
        return (self.pose[rows.owner] * self.poses.shape[1] + entry).int()

    @cached_property
    def channels(self) -> Tensor:
        """(R, C) every channel of each row, of which ``rows.points`` has the first three."""
        return self.rows.points if self.poses.shape[2] == 3 else self.poses.flatten(0, 1).index_select(0, self.source)


class FastPath(ABC):
    """A snapshot of a network in eval mode that gives its logits from packed clouds, from any thread."""

    bytes_per_row: int = 16_384  # peak working memory, which sizes the chunks on a GPU
    needs_rows: bool = True  # False if ``logits`` never reads the packed rows, so that chunks can be far larger

    def prepare(self, poses: Tensor, regions: Tensor) -> Any:
        """Work shared by all coalitions. ``poses`` is (P, N + 1, C); entry N is where absent points go."""
        return None

    @abstractmethod
    def logits(self, prepared: Any, batch: Packed) -> Tensor:
        """(B, classes)."""


def _forward_names(cls: type) -> set[str]:
    """``forward``, and the attributes that it reaches through the methods of ``cls``."""
    names, waiting = {"__call__"}, ["forward"]
    while waiting:
        names.add(name := waiting.pop())
        code = getattr(inspect.unwrap(getattr(cls, name, None)), "__code__", None)  # type: ignore[arg-type]
        waiting += [used for used in getattr(code, "co_names", ()) if used not in names]
    return {name for name in names if callable(getattr(cls, name, None))}


def _overrides_provider(network: nn.Module) -> bool:
    """Whether a subclass or the instance replaces part of the forward pass of the class that wrote ``fast_path``."""
    lineage = type(network).__mro__
    provider = next(cls for cls in lineage if {"fast_path", "stages"} & vars(cls).keys())
    later = [vars(cls) for cls in lineage[: lineage.index(provider)]] + [vars(network)]
    return any(_forward_names(provider) & names.keys() for names in later)


def _intercepted(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def offered_fast_path(network: Any, ops: Ops, dtype: torch.dtype) -> FastPath | None:
    """``network.fast_path(ops, dtype)``, unless something has changed the computation that it stands for."""
    if not isinstance(network, nn.Module) or not hasattr(type(network), "fast_path"):
        return None
    if _overrides_provider(network) or any(map(_intercepted, network.modules())):
        return None
    with torch.no_grad():
        return type(network).fast_path(network, ops, dtype)  # type: ignore[attr-defined]
