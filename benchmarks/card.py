"""A stand-in for a GPU on the ``meta`` device. It refuses what CUDA refuses, and counts what CUDA would be asked.

Tensors that are moved to it keep their values, so a whole analysis can run. Plain ``meta`` tensors have none, which is
enough for counting, and far quicker.
"""

import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CARD, HOST = torch.device("meta"), torch.device("cpu")

_COPIES = {"_to_copy", "copy_"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # these copy host indices over, and so wait
_GATHERS = {"index", "index_select", "gather"}
_FREE = {"empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "_unsafe_view", "lift_fresh"}


class OnCard(Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = Tensor._make_wrapper_subclass(cls, held.shape, **layout, device=CARD)
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise RuntimeError("a tensor of the card is used after the card has gone")

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.held.untyped_storage()


def tensors_in(*things) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, Tensor)]


def distinct_bytes(tensor: Tensor) -> int:
    size = tensor.element_size()
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        size *= length if stride else 1
    return size


class Card(TorchDispatchMode):
    """``traffic`` counts each operand of an op once, and of a gather's source no more than is gathered."""

    def __init__(self, with_values: bool) -> None:
        super().__init__()
        self.with_values, self.calls, self.traffic, self.waits = with_values, Counter(), Counter(), list[str]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        given = tensors_in(args, kwargs)
        if not (any(x.is_meta for x in given) or kwargs.get("device") == CARD):
            return op(*args, **kwargs)
        self._inspect(op, name, args, kwargs, given)
        result = self._run(op, name, args, kwargs, given) if self.with_values else op(*args, **kwargs)
        if not (op.is_view or name in _FREE):
            read, written = ([distinct_bytes(x) for x in own if x.is_meta] for own in (given, tensors_in(result)))
            if name in _GATHERS and read:
                read[0] = min(read[0], sum(written))
            self.count(name, sum(read[name == "copy_" :]) + sum(written))
        return result

    def count(self, name: str, size: int) -> None:
        self.calls[name] += 1
        self.traffic[name] += size

    def _inspect(self, op, name, args, kwargs, given) -> None:
        on_host = [x for x in given if not x.is_meta and x.dim()]
        if name in _COPIES:
            source, target = (args[1], args[0].device) if name == "copy_" else (args[0], kwargs.get("device", CARD))
            queued = kwargs.get("non_blocking") or (name == "copy_" and args[2:] == (True,))
            waits = source.device != target and not (queued and target == CARD) and bool(source.dim() or target == HOST)
        elif name in _INDEXING:
            if not args[0].is_meta or any(value is x for value in args[2:3] for x in on_host):
                raise RuntimeError(f"{op} mixes the host and the device")
            waits = bool(on_host) or any(x.dtype == torch.bool for x in tensors_in(args[1]))
        elif on_host and not (name.startswith("new_") or name.endswith("_like")):
            raise RuntimeError(f"{op} mixes the host and the device")
        else:
            reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags)
            waits = bool(reads) or name == "_linalg_check_errors"
        if waits:
            self.note_wait(name)

    def note_wait(self, name: str) -> None:
        ours = [frame for frame in traceback.extract_stack(limit=12) if "/pcinterp/" in frame.filename]
        self.waits.append(f"{name} in {ours[-1].name}" if ours else name)

    def _run(self, op, name, args, kwargs, given):
        target, known = kwargs.get("device") or CARD, {id(getattr(x, "held", x)): x for x in given}
        args, kwargs = tree_map_only(OnCard, lambda x: x.held, (args, kwargs))
        result = op(*args, **kwargs | ({"device": HOST} if "device" in kwargs else {}))
        if torch.Tag.inplace_view in op.tags:
            with torch.utils._mode_utils.no_dispatch():
                Tensor.as_strided_(given[0], result.shape, result.stride(), result.storage_offset())
        if op._schema.is_mutable:
            return tree_map_only(Tensor, lambda x: known[id(x)] if id(x) in known else OnCard(x), result)
        return result if target == HOST else tree_map_only(Tensor, OnCard, result)


class _Literals(TorchFunctionMode):
    """torch would make these on ``meta`` without their values."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is Tensor.new_tensor and args[0].is_meta:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(CARD)
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == CARD:
            return func(*args, **kwargs | {"device": None}).to(CARD)
        if func is Tensor.__setitem__ and args[0].is_meta and not isinstance(args[2], Tensor):
            args = *args[:2], torch.tensor(args[2], dtype=args[0].dtype)
        if func in (Tensor.__getitem__, Tensor.__setitem__) and args[0].is_meta:
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(torch.tensor(x) if isinstance(x, list) else x for x in parts), *args[2:]
        return func(*args, **kwargs)


def kernel_class() -> type:
    """It is another in Triton's interpreter."""
    from pcinterp.ops.cuda.products import multiply

    return type(multiply)


@contextmanager
def pretend_card(with_values: bool = True) -> Iterator[Card]:
    """In here, ``CARD`` is a device. With values it runs the plain ops; without, Triton's launches are only counted."""
    card, real, autocast = Card(with_values), torch.get_device_module, torch.autocast
    generators = SimpleNamespace(manual_seed=lambda seed: None, get_rng_state=lambda device: torch.zeros(1))

    def launcher(kernel, grid):
        def launch(*arguments, **sizes):
            operands = {id(x): x for x in tensors_in(arguments)}.values()
            if not all(x.is_meta for x in operands):
                raise RuntimeError(f"{kernel.__name__} is given a tensor of the host")
            card.count(f"Triton's {kernel.__name__}", sum(map(distinct_bytes, operands)))

        return launch

    with ExitStack() as stack:
        stack.enter_context(patch("torch.get_device_module", lambda kind: generators if kind == CARD else real(kind)))
        stack.enter_context(patch("torch.autocast", lambda kind, *rest, **named: autocast("cpu", *rest, **named)))
        if with_values:
            stack.enter_context(_Literals())
        else:
            stack.enter_context(patch.object(kernel_class(), "__getitem__", launcher))
        yield stack.enter_context(card)
