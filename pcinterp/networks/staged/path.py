"""The fast path of a network that is given as stages."""

from typing import Any

import torch
from torch import Tensor

from pcinterp.errors import InputError
from pcinterp.networks.fast import FastPath, Outlook, Packed
from pcinterp.networks.sorted_lists import sort_if_worthwhile
from pcinterp.networks.staged.planning import Plan
from pcinterp.networks.staged.stages import Input, Stage
from pcinterp.ops import Ops

_INDEX_BYTES_PER_ROW = 1_000


class StagedPath(FastPath):
    """Gives the stage ``logits`` for packed clouds. If ``points`` is given, it takes clouds of that size only.

    Example:
        >>> import torch
        >>> from pcinterp.networks.staged import folding, stages
        >>> from pcinterp.ops import plain
        >>> features = folding.project(stages.Input(stages.Level(), 3), torch.randn(3, 64), slope=0.0)
        >>> logits = folding.project(folding.pool(features, "max"), torch.randn(64, 10))
        >>> StagedPath(logits, plain, torch.float32, torch.device("cpu")).needs_rows
        False
    """

    def __init__(
        self, logits: Stage, ops: Ops, dtype: torch.dtype, device: torch.device, points: int | None = None
    ) -> None:
        self.ops, self.points, self.plan = ops, points, Plan(logits, ops, dtype, device)
        self.channels = next(stage.width for stage in self.plan.stages if isinstance(stage, Input))
        self.needs_rows = self.plan.floats_per_row > 0
        self.minds_brevity = sort_if_worthwhile in self.plan.preparations
        self.bytes_per_row = _INDEX_BYTES_PER_ROW + self.plan.floats_per_row * dtype.itemsize

    def prepare_for(self, poses: Tensor, regions: Tensor, outlook: Outlook) -> list[Any]:
        if poses.shape[2] != self.channels:
            raise InputError(f"this network takes {self.channels} channels a point, got {poses.shape[2]}")
        if self.points not in (None, len(regions)):
            raise InputError(f"this fast path was made for clouds of {self.points} points, got {len(regions)}")
        return [preparation(poses, regions, outlook) for preparation in self.plan.preparations]

    def logits(self, prepared: list[Any], batch: Packed) -> Tensor:
        return self.plan.run(batch, prepared)
