"""Runs the wide layers of someone's network in float16, and notices if any entry of theirs overflows."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from pcinterp.ops.affine import NARROW

_LAYERS = {F.linear, F.conv1d, F.conv2d}
_OTHER_PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "baddbmm", "einsum"}


class _WideLayersOnly(TorchFunctionMode):
    """Narrows autocast as the fast paths do: layers on coordinates, the head, and distances stay in float32."""

    def __init__(self, clouds: Tensor) -> None:
        super().__init__()
        self.clouds, self.device, self.sums = len(clouds), clouds.device.type, list[Tensor]()

    def _is_wide(self, args: Any) -> bool:
        if len(args) < 2 or args[1].dim() < 2:
            return False
        x, inputs = args[0], args[1].shape[1]
        return inputs >= NARROW and x.numel() > self.clouds * inputs

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _LAYERS and self._is_wide(args):
            result = func(*args, **kwargs)
            self.sums.append(result.sum(dtype=torch.float32))
            return result
        if func in _LAYERS or getattr(func, "__name__", None) in _OTHER_PRODUCTS:
            args, kwargs = tree_map_only(Tensor, lambda x: x.float() if x.dtype == torch.float16 else x, (args, kwargs))
            with torch.autocast(self.device, enabled=False):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def in_half_precision(network: Callable[[Tensor], Tensor], clouds: Tensor) -> Tensor:
    """The logits, or NaN after an overflow, which an activation or a pooling might otherwise have hidden."""
    with torch.autocast(clouds.device.type, torch.float16), _WideLayersOnly(clouds) as layers:
        logits = network(clouds).float()
    return logits + 0 * torch.stack(layers.sums).sum() if layers.sums else logits
