"""Tells, from the points alone, whether a pose has put them in another order."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

_FEWEST_TO_JUDGE = 32
_FEWEST_DISPLACED = 4


class PointOrder:
    """``original`` and its poses are (N, 3), in float64."""

    def __init__(self, original: Tensor) -> None:
        self.original, self.radii = original, _radii(original)
        self.neighbour = torch.from_numpy(KDTree(original.numpy()).query(original.numpy(), 2)[1][:, 1])
        self.places = _places(original).sort()

    def is_lost_in(self, pose: Tensor) -> bool:
        return self._same_shape_in_other_places(pose) or self._displaced(pose) or self._unrelated(pose)

    def _same_shape_in_other_places(self, pose: Tensor) -> bool:
        """Turning, shifting and scaling keep each point's relative distance from the centre."""
        before, after = self.radii, _radii(pose)
        same_set = (before.sort().values - after.sort().values).abs().max() < 1e-5
        return bool(same_set and (before - after).abs().max() > 1e-3)

    def _displaced(self, pose: Tensor) -> bool:
        """Whether points have taken the very places of others that have left, as they do when rows are deleted.

        A mirror or a fold does that to a symmetric cloud too, but keeps neighbours together.
        """
        places, moved = _places(pose), (pose != self.original).any(1)
        nearest = torch.searchsorted(self.places.values, places).clamp(max=len(pose) - 1)
        owners = self.places.indices[nearest]
        took_over = moved & (self.places.values[nearest] == places) & moved[owners]
        if len(owners[took_over].unique()) < _FEWEST_DISPLACED:
            return False
        return self._torn_apart(pose, took_over) > 0.2

    def _unrelated(self, pose: Tensor) -> bool:
        """Whether the points' old places say no more about their new ones than chance would."""
        _, group, sizes = _places(pose).unique(return_inverse=True, return_counts=True)
        free = sizes[group] <= max(len(pose) // 50, 8)  # dropped points pile up in one place
        if (count := int(free.sum())) < _FEWEST_TO_JUDGE:
            return False
        before = F.pad(self.original[free] - self.original.mean(0), (0, 1), value=1.0)
        after = pose[free] - pose[free].mean(0)
        explained = before @ (torch.linalg.pinv(before) @ after)
        by_chance = explained.square().sum() < 12 / count * after.square().sum()  # chance explains 3 / count
        return bool(by_chance) and self._torn_apart(pose, free) > 0.2

    def _torn_apart(self, pose: Tensor, which: Tensor) -> float:
        """How much farther these points are from their former neighbours: 0 for not at all, 1 for as any two are."""
        before, after = ((xyz - xyz[self.neighbour])[which].square().sum(1).mean() for xyz in (self.original, pose))
        return float(after / (2 * pose.var(0).sum()) - before / (2 * self.original.var(0).sum()))


def _places(xyz: Tensor) -> Tensor:
    """One number for each place."""
    return xyz[:, 0] + np.sqrt(2) * xyz[:, 1] + np.sqrt(3) * xyz[:, 2]


def _radii(xyz: Tensor) -> Tensor:
    distances = (xyz - xyz.mean(0)).norm(dim=1)
    return distances / distances.max()
