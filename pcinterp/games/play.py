"""A list of masked clouds to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Play:
    """B masked clouds of one partition: number b is ``coalitions[coalition_of[b]]`` at ``poses[pose_of[b]]``.

    It is all on the host.
    """

    poses: Tensor  # (P, N, C)
    regions: Tensor  # (N,)
    coalitions: Tensor  # (m, n) bool
    pose_of: Tensor  # (B,)
    coalition_of: Tensor  # (B,)

    def __len__(self) -> int:
        return len(self.pose_of)

    @classmethod
    def every(cls, poses: Tensor, regions: Tensor, coalitions: Tensor) -> "Play":
        """Every coalition at the first pose, then at the second, and so on."""
        items = torch.arange(len(poses) * len(coalitions))
        return cls(poses, regions, coalitions, items // len(coalitions), items % len(coalitions))

    @classmethod
    def whole(cls, clouds: Tensor) -> "Play":
        """The clouds (P, N, C), with nothing masked."""
        return cls.every(clouds, torch.zeros(clouds.shape[1], dtype=torch.int64), torch.ones(1, 1, dtype=torch.bool))

    @classmethod
    def joined(cls, plays: Sequence["Play"]) -> "Play":
        """Plays of the same partition, one after the other."""
        if len(plays) == 1:
            return plays[0]
        pose_of, coalition_of, poses, firsts = [], [], 0, dict[Tensor, int]()  # plays often share their coalitions
        for play in plays:
            pose_of.append(play.pose_of + poses)
            coalition_of.append(play.coalition_of + firsts.setdefault(play.coalitions, sum(map(len, firsts))))
            poses += len(play.poses)
        return cls(
            torch.cat([play.poses for play in plays]),
            plays[0].regions,
            torch.cat(list(firsts)),
            torch.cat(pose_of),
            torch.cat(coalition_of),
        )

    def only(self, which: Tensor | slice) -> "Play":
        """Some of the masked clouds, without the poses that they do not use."""
        used, pose_of = self.pose_of[which].unique(return_inverse=True)
        return replace(self, poses=self.poses[used], pose_of=pose_of, coalition_of=self.coalition_of[which])

    @property
    def empty(self) -> Tensor:
        """(B,) which clouds have no region present."""
        return ~self.coalitions.any(1)[self.coalition_of]
