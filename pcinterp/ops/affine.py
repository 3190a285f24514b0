"""A pointwise layer with its BatchNorm folded in."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

NARROW = 16  # products of fewer inputs than this, such as those with coordinates, stay in float32


@dataclass(frozen=True, eq=False)
class Affine:
    """``leaky_relu(x @ weight + bias, slope)``: slope 0 is ReLU and slope 1 is no activation.

    ``weight`` is (inputs, outputs), and its dtype is the precision of the product. ``bias`` is float32.
    """

    weight: Tensor
    bias: Tensor
    slope: float = 1.0
    layouts: dict[Any, Any] = field(default_factory=dict, repr=False)  # a backend's own arrangement of the weights

    @property
    def width(self) -> int:
        return self.weight.shape[1]


def affine(weight: Tensor, bias: Tensor, slope: float, dtype: torch.dtype) -> Affine:
    """A layer with its own copies of ``weight`` (inputs, outputs) and ``bias``, in ``dtype`` unless it is narrow."""
    dtype = dtype if len(weight) >= NARROW else torch.float32
    return Affine(weight.to(dtype, copy=True, memory_format=torch.contiguous_format), bias.float().clone(), slope)
