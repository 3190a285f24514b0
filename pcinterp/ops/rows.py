"""Clouds packed row after row, with coincident points stored once."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Rows:
    """B clouds of N slots each, as R distinct rows. ``points[row_of]`` is the dense (B, N, 3) batch.

    A cloud's rows are in the order of their first slots. Indices are int32.
    """

    points: Tensor  # (R, 3)
    weight: Tensor  # (R,) how many slots hold each row
    owner: Tensor  # (R,) the cloud of each row
    offsets: Tensor  # (B + 1,) cloud b has the rows offsets[b]:offsets[b + 1]
    row_of: Tensor  # (B, N)
    leads: Tensor  # (B, N) whether a slot is the first that holds its row
    lengths: Tensor  # (B,) rows of each cloud, on the host, so that no shape waits for the device

    @classmethod
    def dense(cls, clouds: Tensor) -> "Rows":
        """A batch (B, N, 3) with every slot as a row of its own."""
        count, slots, _ = clouds.shape
        row_of = torch.arange(count * slots, dtype=torch.int32, device=clouds.device).view(count, slots)
        offsets = torch.arange(count + 1, dtype=torch.int32, device=clouds.device) * slots
        points, index = clouds.detach().float().reshape(-1, 3), row_of.flatten()
        leads, lengths = torch.ones_like(row_of, dtype=torch.bool), torch.full((count,), slots)
        return cls(points, torch.ones_like(index), index // slots, offsets, row_of, leads, lengths)

    @property
    def slots(self) -> int:
        return self.row_of.shape[1]

    @property
    def share(self) -> Tensor:
        """(R,) the fraction of its cloud's slots that each row holds."""
        return self.weight.float() / self.slots

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def index(self) -> Tensor:
        """(R,) the number of each row."""
        return torch.arange(len(self.owner), dtype=torch.int32, device=self.owner.device)

    @cached_property
    def position(self) -> Tensor:
        """(R,) each row's place within its cloud."""
        return self.index - self.offsets[self.owner]

    @cached_property
    def heaviest(self) -> Tensor:
        """(B,) the row of each cloud that holds the most slots. No other holds more than one."""
        return self.row_of.gather(1, self.leads.byte().argmin(1, keepdim=True))[:, 0]

    @cached_property
    def padding(self) -> tuple[Tensor, Tensor]:
        """(B, longest) rows of each cloud, filled up with its first, and which of them are real."""
        index = self.offsets[:-1, None] + torch.arange(self.longest, dtype=torch.int32, device=self.owner.device)
        real = index < self.offsets[1:, None]
        return torch.where(real, index, self.offsets[:-1, None]), real


def collapse(leads: Tensor, follows: Tensor, lengths: Tensor, dense: Tensor) -> tuple[Rows, Tensor]:
    """Pack ``dense`` (B, N, 3), where each slot that does not lead repeats slot ``follows[b]``.

    Returns the rows, and each row's slot.
    """
    clouds, slots = leads.shape
    running = leads.flatten().cumsum(0, dtype=torch.int32).view(clouds, slots)
    row_of = torch.where(leads, running, running.gather(1, follows[:, None])) - 1
    offsets = torch.cat([running.new_zeros(1), running[:, -1]])
    places = leads.nonzero() if leads.is_cpu or leads.is_mps else torch.nonzero_static(leads, size=int(lengths.sum()))
    owner, slot = places.unbind(1)
    repeats = slots - offsets.diff()
    weight = 1 + repeats[owner] * (slot == follows[owner])
    return Rows(dense[owner, slot], weight, owner.int(), offsets, row_of, leads, lengths), slot


def subsample(rows: Rows, picks: Tensor) -> tuple[Rows, Tensor]:
    """The clouds made of the farthest-point ``picks`` (B, count), and the row each of their rows came from."""
    count = picks.shape[1]
    leads = torch.arange(count, device=picks.device) < rows.offsets.diff()[:, None]  # later picks all repeat one row
    repeated = (picks == picks[:, -1:]).byte().argmax(1)
    centres, slot = collapse(leads, repeated, rows.lengths.clamp(max=count), rows.points[picks])
    return centres, picks[centres.owner, slot]


def keep_slots(rows: Rows, slots: Tensor) -> tuple[Rows, Tensor]:
    """The clouds made of the same ``slots`` (count,) of each, and the row each of their rows came from."""
    picks = rows.row_of[:, slots]
    if not picks.is_cpu:  # counting the distinct rows would wait for the device
        return Rows.dense(rows.points[picks]), picks.flatten()
    shared = rows.weight[picks] > 1
    first = shared.byte().argmax(1)
    leads = (~shared).scatter(1, first[:, None], True)
    kept, slot = collapse(leads, first, leads.sum(1).cpu(), rows.points[picks])
    return kept, picks[kept.owner, slot]
