"""Random and adversarial movements of a batch of clouds (B, N, C). Normals follow; other channels stay."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcinterp.games.isolation import eval_mode
from pcinterp.geometry.rotations import rotation_matrices, turn


def _uniform(points: Tensor, low: float, high: float, generator: torch.Generator | None = None) -> Tensor:
    return torch.empty(len(points), 3).uniform_(low, high, generator=generator).to(points.device)


def _rotate(points: Tensor, matrices: Tensor, normals: bool) -> Tensor:
    with torch.autocast(points.device.type, enabled=False):
        return turn(points.float(), matrices, normals).to(points.dtype)


def _shift(points: Tensor, shifts: Tensor) -> Tensor:
    return points + F.pad(shifts, (0, points.shape[-1] - 3))[:, None].to(points.dtype)


def rotate_at_random(
    points: Tensor, max_angle: float, normals: bool, generator: torch.Generator | None = None
) -> Tensor:
    angles = _uniform(points, -max_angle, max_angle, generator)
    with torch.autocast(points.device.type, enabled=False):
        return _rotate(points, rotation_matrices(angles), normals)


def stretch_and_shift(points: Tensor, max_stretch: float, max_shift: float, normals: bool) -> Tensor:
    stretch = _uniform(points, 1 / max_stretch, max_stretch)[:, None].to(points.dtype)
    rest = [F.normalize(points[..., 3:6] / stretch, dim=-1), points[..., 6:]] if normals else [points[..., 3:]]
    return _shift(torch.cat([points[..., :3] * stretch, *rest], -1), _uniform(points, -max_shift, max_shift))


def rotations_about(vectors: Tensor) -> Tensor:
    """(B, 3, 3) turns about the vectors (B, 3) by their lengths, by Rodrigues' formula, which any device can run."""
    identity = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    skew = torch.linalg.cross(identity[None], vectors[:, None])
    angle = (vectors.square().sum(1) + 1e-12).sqrt()[:, None, None]  # so that there is a gradient at zero
    return identity + angle.sin() / angle * skew + 2 * ((angle / 2).sin() / angle).square() * (skew @ skew)


def _ascend(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int, step: float, bound: float) -> Tensor:
    """Steps of a fixed length for each cloud's vector, which stays where it is if it has no gradient."""
    vector = start
    for _ in range(steps):
        vector = vector.detach().requires_grad_()
        value = loss(vector)
        gradient = torch.autograd.grad(value, vector, materialize_grads=True)[0] if value.requires_grad else start
        gradient = gradient.nan_to_num(0, 0, 0)
        direction = F.normalize(gradient / gradient.abs().amax(1, keepdim=True).clamp(min=1e-37), dim=1)
        vector = (vector.detach() + step * direction).renorm(2, 0, bound)
    return vector.detach()


def attack(
    network: nn.Module,
    points: Tensor,
    labels: Tensor,
    normals: bool = False,
    rotation: tuple[int, float, float] = (7, math.pi / 10, math.pi / 2),
    translation: tuple[int, float, float] = (3, 0.4, 1.0),
) -> tuple[Tensor, Tensor]:
    """The clouds rotated, and then also translated, so as to raise the loss. Each is (steps, step, bound).

    The network runs in eval mode; its weights, gradients and BatchNorm statistics are untouched.
    """

    def rotated(axis_angle: Tensor) -> Tensor:
        with torch.autocast(points.device.type, enabled=False):
            return _rotate(points, rotations_about(axis_angle), normals)

    def loss(clouds: Tensor) -> Tensor:
        # The log-odds against the class has the direction of the cross-entropy's gradient, but never saturates.
        logits = network(clouds).float()
        return (
            logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]
        ).sum()

    zero = torch.zeros(len(points), 3, device=points.device)
    with eval_mode(network), torch.enable_grad():
        turned = rotated(_ascend(lambda vector: loss(rotated(vector)), zero, *rotation))
        return turned, _shift(turned, _ascend(lambda vector: loss(_shift(turned, vector)), zero, *translation))
