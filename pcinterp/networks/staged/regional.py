"""Pooling by region. Where a network treats each point alone, a coalition's pool follows from those of its regions."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.networks.fast import Packed
from pcinterp.networks.staged.stages import Input, Joined, Linear, Mapped, Stage, upstream
from pcinterp.ops import Ops, Rows
from pcinterp.transfers import sent


def sees_points_alone(stage: Stage) -> bool:
    """Whether each row of ``stage`` depends on one point of the input and on nothing else."""
    return all(isinstance(part, Input | Linear | Joined | Mapped) for part in upstream(stage))


@dataclass(frozen=True)
class Regions:
    """Stands in for a batch. Its clouds are the regions of each pose, and then the place where absent points go."""

    rows: Rows
    channels: Tensor
    pose: Tensor

    @classmethod
    def of(cls, poses: Tensor, regions: Tensor, sizes: Tensor) -> "Regions":
        """Each "cloud" claims all N slots, so its mean is its sum over N: its part of a masked cloud's mean.

        The regions' ``sizes`` are on the host.
        """
        owners, order = F.pad(regions, (0, 1), value=len(sizes)).sort(stable=True)
        lengths = F.pad(sizes, (0, 1), value=1).repeat(len(poses))
        firsts = torch.arange(len(poses), device=poses.device) * (len(sizes) + 1)
        channels, owner = poses[:, order].flatten(0, 1), (firsts[:, None] + owners).flatten().int()
        offsets = sent(F.pad(lengths.cumsum(0), (1, 0)).int(), poses.device)
        row_of = offsets[:-1, None].expand(-1, len(regions))
        leads = (torch.arange(len(regions), device=poses.device) == 0).expand_as(row_of)
        rows = Rows(channels[:, :3].contiguous(), torch.ones_like(owner), owner, offsets, row_of, leads, lengths)
        return cls(rows, channels, torch.arange(len(lengths), device=poses.device) // (len(sizes) + 1))


def _lines(batch: Packed) -> Tensor:
    """(B, n + 1) where the regions of each cloud's pose are in a table by region."""
    count = batch.coalitions.shape[1] + 1
    return batch.pose[:, None] * count + torch.arange(count, device=batch.pose.device)


def maximum_of_regions(ops: Ops, maxima: Tensor, batch: Packed) -> Tensor:
    used, lines = torch.cat([batch.coalitions, ~batch.coalitions.all(1, keepdim=True)], 1), _lines(batch)
    lines = torch.where(used, lines, lines.gather(1, used.byte().argmax(1, keepdim=True)))
    peaks = maxima.new_zeros(len(used), maxima.shape[1])
    ops.gather_max(maxima, peaks, lines.int(), 1.0, peaks)
    return peaks


def mean_of_regions(parts: Tensor, batch: Packed) -> Tensor:
    times = torch.cat([batch.coalitions, (~batch.present).sum(1, keepdim=True)], 1).float()
    return F.embedding_bag(_lines(batch), parts, mode="sum", per_sample_weights=times)
