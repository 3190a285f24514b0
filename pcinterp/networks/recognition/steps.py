"""The record of a forward pass: a step for each tensor that depends on the cloud."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

# The ways in which values become indices or masks. Each one has to be accounted for by a sampling or a search.
#   choice: an argmax or argmin that gives one index     extremes: one that gives many     ranking: a sort or top-k
#   threshold: a comparison with a constant              comparison: of two sets of values
Decision = Literal["choice", "extremes", "ranking", "threshold", "comparison", "other"]


class Layout(NamedTuple):
    """Where a tensor's elements are in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int | torch.SymInt
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype)

    def within(self, flat: Tensor) -> Tensor:
        return flat.as_strided(self.shape, self.strides, self.offset)


class Traced(NamedTuple):
    """An argument that depends on the cloud. Its ``value`` is kept if it is an index, or what distances come from."""

    step: "Step"
    value: Tensor | None = None


@dataclass(eq=False)
class Step:
    """One result of an ATen op. Among its arguments, tensors that do not depend on the cloud are plain copies.

    Besides ATen's ops there are three of our own: ``input``; ``reread``, another view of a storage; and ``overwrite``,
    a storage after a write to part of it.
    """

    number: int
    name: str  # with no underscore at either end, so that an op and its in-place form are one
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list["Step"]
    layout: Layout
    holds_values: bool  # as against indices, masks, and what is made from them alone
    output: int = 0  # which of the op's results it is
    decision: Decision | None = None
    notes: dict[str, Tensor] = field(default_factory=dict)  # a choice's index, and so on

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @cached_property
    def named(self) -> dict[str, Any]:
        """The arguments by the names that ATen gives them, with its defaults."""
        arguments = self.op._schema.arguments
        defaults = {argument.name: argument.default_value for argument in arguments}
        return defaults | dict(zip(defaults, self.args, strict=False)) | self.kwargs

    def __getitem__(self, name: str) -> Any:
        return self.named[name]


def ancestry(steps: Iterable[Step], stop: Container[Step] = (), values_only: bool = False) -> list[Step]:
    """These steps and those that they need, in the order in which they ran."""
    found, waiting = set[Step](), list(steps)
    while waiting:
        step = waiting.pop()
        if step not in found and step not in stop and (step.holds_values or not values_only):
            found.add(step)
            waiting += step.inputs
    return sorted(found, key=lambda step: step.number)


def compact(tensor: Tensor) -> Tensor:
    """``tensor`` with each axis that is only expanded cut to length 1."""
    strides = tensor.stride()
    return tensor[tuple(slice(None) if stride else slice(1) for stride in strides)] if 0 in strides else tensor
