"""A pointwise layer with its BatchNorm folded in."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Affine:
    """``leaky_relu(x @ weight + bias, slope)``: slope 0 is ReLU and slope 1 is no activation.

    ``weight`` is (inputs, outputs), and its dtype is the precision of the product. ``bias`` is float32.
    """

    weight: Tensor
    bias: Tensor
    slope: float = 1.0
    layouts: dict[str, Any] = field(default_factory=dict, repr=False)  # a backend's own arrangement of the weights

    @property
    def width(self) -> int:
        return self.weight.shape[1]
