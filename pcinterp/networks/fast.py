"""How a network offers a faster way to score coalitions. See ``docs/fast_paths.md``."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pcinterp.ops import Rows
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


@dataclass(frozen=True)
class Outlook:
    """What the host knows of the work that some poses are prepared for."""

    sizes: Tensor  # (n,) points in each region, on the host
    brief: bool = False  # whether each pose meets only a few coalitions


class FastPath(ABC):
    """A snapshot of a network in eval mode that gives its logits from packed clouds, from any thread.

    A network offers one from its method ``fast_path(ops, dtype)``.

    Example:
        >>> import pcinterp, torch
        >>> class Farthest(pcinterp.FastPath):
        ...     def logits(self, prepared, batch):  # absent points share a row, which changes no maximum
        ...         clouds = batch.rows.points.split(batch.rows.offsets.diff().tolist())
        ...         return torch.stack([points.amax(0) for points in clouds])
        >>> class Network(torch.nn.Module):
        ...     def forward(self, clouds):
        ...         return clouds.amax(1)
        ...
        ...     def fast_path(self, ops, dtype):
        ...         return Farthest()
        >>> pcinterp.explain(Network(), torch.randn(64, 3), regions=4).route
        'collapsed'
    """

    bytes_per_row: int = 16_384  # peak working memory, which sizes the chunks on a GPU
    needs_rows: bool = True  # False if ``logits`` never reads the packed rows, so that chunks can be far larger
    minds_brevity: bool = False  # True if ``prepare_for`` does less for an outlook that is ``brief``

    def prepare(self, poses: Tensor, regions: Tensor) -> Any:
        """Work shared by all coalitions. ``poses`` is (P, N + 1, C); entry N is where absent points go."""
        return None

    def prepare_for(self, poses: Tensor, regions: Tensor, outlook: Outlook) -> Any:
        """What is really called. Override it in place of :meth:`prepare` to use the ``outlook``."""
        return self.prepare(poses, regions)

    @abstractmethod
    def logits(self, prepared: Any, batch: Packed) -> Tensor:
        """(B, classes)."""
