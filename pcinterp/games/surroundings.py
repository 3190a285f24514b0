"""What a network does outside the part of it that offers a fast path.

A few scores cannot rule out a clamp or a branch there that only some coalitions reach, so none is allowed.
"""

import inspect
from types import CodeType
from typing import Any

from torch import Tensor, nn

from pcinterp.games.dense import DenseScorer
from pcinterp.games.draws import OpWatcher

# Besides views. What is made of these and changes nothing at some clouds changes nothing at any.
_WITHOUT_CASES = {"clone", "_to_copy", "cat", "stack", "add", "sub", "mul", "div", "mean", "sum", "exp", "log"}
_WITHOUT_CASES |= {"_softmax", "_log_softmax", "sigmoid", "_unsafe_view", "empty", "zeros", "ones", "arange"}


def _described_forward(provider: nn.Module) -> Any:
    """The ``forward`` that the fast path was written for."""
    author: Any = next(kind for kind in type(provider).__mro__ if vars(kind).keys() & {"fast_path", "stages"})
    return getattr(author, "forward", type(provider).forward)


def is_whole_network(provider: nn.Module, dense: DenseScorer) -> bool:
    forward = getattr(provider.forward, "__func__", None)
    return provider is dense.network.model and forward is _described_forward(provider)


class _Outside(OpWatcher):
    def __init__(self, inside: CodeType) -> None:
        super().__init__()
        self.inside, self.ops = inside, list[str]()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not op.is_view and (name := op.overloadpacket.__name__.removesuffix("_")) not in _WITHOUT_CASES:
            frame = inspect.currentframe()
            while frame and frame.f_code is not self.inside:
                frame = frame.f_back
            self.ops += [name] * (frame is None)
        return op(*args, **(kwargs or {}))


def doubtful_op(provider: nn.Module, dense: DenseScorer, cloud: Tensor) -> str | None:
    """The first op around the ``provider`` that may treat some clouds otherwise than others."""
    if is_whole_network(provider, dense):
        return None
    batch = cloud.to(dense.device, dense.dtype).repeat(dense.least, 1, 1)
    with _Outside(_described_forward(provider).__code__) as outside:
        dense.network.call_model(batch)
    return next(iter(outside.ops), None)
