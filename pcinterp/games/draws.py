"""Gives every cloud of a batch the random numbers that a cloud meets when it is alone."""

from collections import Counter, defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

# What these give depends on nothing but their plain arguments and a shape. Other random ops are left to run.
_DRAWING = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"}
_DRAWING_IN_PLACE = {"uniform_", "normal_", "random_", "exponential_", "bernoulli_"}

Draws = dict[Any, list[Tensor]]  # by kind, in their order


def _kind(op: Any, args: Any) -> tuple[Any, ...] | None:
    """The op and its bounds, without its size."""
    if op.overloadpacket.__name__ not in _DRAWING | _DRAWING_IN_PLACE or any(isinstance(x, Tensor) for x in args[1:]):
        return None
    return op, *(x for x in args if isinstance(x, int | float))


class OpWatcher(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import the compiler, and that takes seconds


class Recording(OpWatcher):
    def __init__(self) -> None:
        super().__init__()
        self.draws: Draws = defaultdict(list)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if kind := _kind(op, args):
            self.draws[kind].append(result.clone())
        return result


class Replaying(OpWatcher):
    """For a batch of ``clouds``, from the ``draws`` of a batch of ``recorded``, whose first cloud counts.

    A loop over the clouds goes round the recorded draws again. Whether the result is right is for the preflight to say.
    """

    def __init__(self, draws: Draws, recorded: int, clouds: int) -> None:
        super().__init__()
        self.draws, self.recorded, self.clouds, self._used = draws, recorded, clouds, Counter[Any]()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if kind := _kind(op, args):
            if not (own := self.draws.get(kind)):
                raise RuntimeError("it draws other random numbers in a batch than alone")
            result.copy_(self._tiled(own[self._used[kind] % len(own)], result.shape))
            self._used[kind] += 1
        return result

    def _tiled(self, draw: Tensor, shape: torch.Size) -> Tensor:
        """The axis that has grown with the batch is that of the clouds."""
        for axis, (before, now) in enumerate(zip(draw.shape, shape, strict=True)):
            if before != now and before * self.clouds == now * self.recorded:
                first = draw.narrow(axis, 0, before // self.recorded)
                return first.repeat([self.clouds if own == axis else 1 for own in range(len(shape))])
        return draw
