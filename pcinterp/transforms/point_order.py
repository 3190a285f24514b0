"""Tells, from the points alone, whether a pose has put them in another order."""

import torch
import torch.nn.functional as F
from torch import Tensor

_FEWEST_TO_JUDGE = 32


def reorders(original: Tensor, pose: Tensor) -> bool:
    """Both are (N, 3), in float64."""
    return _same_shape_in_other_places(original, pose) or _unrelated(original, pose)


def _radii(xyz: Tensor) -> Tensor:
    distances = (xyz - xyz.mean(0)).norm(dim=1)
    return distances / distances.max()


def _same_shape_in_other_places(original: Tensor, pose: Tensor) -> bool:
    """Turning, shifting and scaling keep each point's relative distance from the centre."""
    before, after = _radii(original), _radii(pose)
    same_set = (before.sort().values - after.sort().values).abs().max() < 1e-5
    return bool(same_set and (before - after).abs().max() > 1e-3)


def _unrelated(original: Tensor, pose: Tensor) -> bool:
    """Whether the points' old places say no more about their new ones than chance would."""
    _, group, sizes = (pose @ pose.new_tensor([1, 2**0.5, 3**0.5])).unique(return_inverse=True, return_counts=True)
    free = sizes[group] <= max(len(pose) // 50, 8)  # dropped points pile up in one place
    if (count := int(free.sum())) < _FEWEST_TO_JUDGE:
        return False
    before, after = F.pad(original[free] - original.mean(0), (0, 1), value=1.0), pose[free] - pose[free].mean(0)
    explained = before @ (torch.linalg.pinv(before) @ after)
    return bool(explained.square().sum() < 12 / count * after.square().sum())  # chance explains 3 / count
