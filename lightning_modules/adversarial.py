"""Adversarial training against rotations and translations (Shen et al., 2021)."""

import math
from typing import Any

import torch
from torch import Tensor

from .checkpoints import plain
from .classifier import Classifier
from .motions import attack


class AdversarialClassifier(Classifier):
    """Trains on each batch at its most damaging rotation, and at the most damaging translation of that.

    Args:
        rotation_attack: steps, radians a step, and the largest angle.
        translation_attack: steps, length a step, and the longest shift.
    """

    adversarial = True

    def __init__(
        self,
        rotation_attack: tuple[int, float, float] = (7, math.pi / 10, math.pi / 2),
        translation_attack: tuple[int, float, float] = (3, 0.4, 1.0),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.rotation_attack, self.translation_attack = rotation_attack, translation_attack
        self.hparams.update(plain({"rotation_attack": rotation_attack, "translation_attack": translation_attack}))

    def adjustable(self) -> set[str]:
        return super().adjustable() | {"rotation_attack", "translation_attack"}

    def training_batch(self, points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        points, labels = super().training_batch(points, labels)
        attacked = attack(
            self.network, points, labels, self.normals(points), self.rotation_attack, self.translation_attack
        )
        return torch.cat(attacked), labels.repeat(2)
