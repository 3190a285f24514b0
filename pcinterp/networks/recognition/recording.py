"""Records a forward pass below the level of modules, where every way of writing a layer looks the same."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from math import prod
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pcinterp.networks.recognition.steps import Decision, Layout, Step, Traced, compact

_HUGE = 1e9  # distances past this only mark entries as out of bounds
COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}
PAIRINGS = {"mm", "bmm", "addmm", "baddbmm", "sub", "cdist_forward", "euclidean_dist"}  # where distances begin
GATHERS = {"index", "index_select", "gather"}
_SHAPE_ONLY = {"new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided"}
_REPLACING = {"copy", "fill", "zero"}
_READ_BY_PYTHON = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__}
_WIDEST_SEARCH = 1024


class _Traits(NamedTuple):
    name: str
    writes: bool
    shape_only: bool
    shape_depends_on_data: bool
    gives_python_value: bool


@cache
def _traits(op: Any) -> _Traits:
    name = op.overloadpacket.__name__.strip("_")
    return _Traits(
        name,
        op._schema.is_mutable and torch.Tag.inplace_view not in op.tags,
        name in _SHAPE_ONLY or name.endswith("_like"),
        torch.Tag.dynamic_output_shape in op.tags,
        torch.Tag.data_dependent_output in op.tags,
    )


@dataclass
class _Memory:
    """What a storage holds: the step that last defined all of it, and the views of that which have been seen."""

    whole: Step
    views: dict[Layout, Step] = field(default_factory=dict)


def _copy(tensor: Tensor) -> Tensor:
    """Safe from later writes."""
    kept = compact(tensor).clone()
    return kept if kept.shape == tensor.shape else kept.expand(tensor.shape)


def _tensors(args: Any) -> list[Tensor]:
    nested = (argument if isinstance(argument, list | tuple) else (argument,) for argument in args)
    return [item for items in nested for item in items if isinstance(item, Tensor)]


class Recorder(TorchDispatchMode):
    """Follows what depends on ``cloud`` by storage, so that views and writes in place cannot hide it."""

    def __init__(self, cloud: Tensor) -> None:
        super().__init__()
        self._memories, self._numbers = WeakKeyDictionary[Any, _Memory](), count()
        self._largest_kept = cloud.shape[1] * _WIDEST_SEARCH
        self.choices: list[Step] = []
        self.read_by_python: list[Step] = []
        self.set_shapes: list[Step] = []  # masks and counts, which Python can see in the length of a result
        self.input = self._own_step("input", (), Layout.of(cloud), holds_values=True)
        self._memories[cloud.untyped_storage()] = _Memory(self.input, {self.input.layout: self.input})

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import the compiler, and that takes seconds

    def step_of(self, tensor: Tensor) -> Step | None:
        memory = self._memories.get(tensor.untyped_storage())
        if memory is None:
            return None
        if (layout := Layout.of(tensor)) not in memory.views:
            memory.views[layout] = self._own_step("reread", (Traced(memory.whole),), layout)
        return memory.views[layout]

    def _own_step(self, name: str, args: tuple[Any, ...], layout: Layout, holds_values: bool = False) -> Step:
        inputs = [argument.step for argument in args if isinstance(argument, Traced)]
        holds_values = holds_values or any(step.holds_values for step in inputs)
        return Step(next(self._numbers), name, None, args, {}, inputs, layout, holds_values)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, traits = kwargs or {}, _traits(op)
        if torch.is_inference_mode_enabled() and op._can_decompose():  # as autograd does otherwise
            with self:
                return op.decompose(*args, **kwargs)
        steps = {id(x): step for x in _tensors((*args, *kwargs.values())) if (step := self.step_of(x))}
        if not steps or traits.shape_only or self._reads_one_constant(traits.name, args, steps):
            return op(*args, **kwargs)
        if traits.gives_python_value:
            self.read_by_python += steps.values()
            return op(*args, **kwargs)
        if traits.shape_depends_on_data:
            self.set_shapes += [step for step in steps.values() if traits.name != "index" or not _is_number(step)]

        describe = self._describer(traits.name, steps)
        recorded = tuple(map(describe, args)), {key: describe(value) for key, value in kwargs.items() if key != "out"}
        result = op(*args, **kwargs)
        if traits.writes and traits.name in _REPLACING:
            source = recorded[0][1] if len(args) > 1 else None
            self._write(result, source if isinstance(source, Traced) else _copy(result))
            return result
        for output, tensor in enumerate(_tensors([result])):
            step = self._step(op, args, recorded, list(steps.values()), tensor, output)
            if traits.writes:
                self._write(tensor, Traced(step))
            else:
                memory = self._memories.setdefault(tensor.untyped_storage(), _Memory(step))
                memory.views.setdefault(step.layout, step)
        return result

    @staticmethod
    def _reads_one_constant(name: str, args: Any, steps: dict[int, Step]) -> bool:
        """As ``batch[picks]`` does for a single cloud, which gives the same whatever the picks."""
        if name not in GATHERS or id(args[0]) in steps or not all(map(_is_number, steps.values())):
            return False
        return bool((args[0] == args[0].flatten()[0]).all())

    def _describer(self, name: str, steps: dict[int, Step]) -> Callable[[Any], Any]:
        values = sum(step.holds_values for step in steps.values())

        def describe(argument: Any) -> Any:
            if isinstance(argument, list | tuple):
                return list(map(describe, argument))
            if not isinstance(argument, Tensor):
                return argument
            if (step := steps.get(id(argument))) is None:
                return _copy(argument)
            if step.holds_values:
                wanted = name in PAIRINGS and compact(argument).numel() <= self._largest_kept
            else:
                wanted = values > 0
            return Traced(step, _copy(argument) if wanted else None)

        return describe

    def _step(self, op: Any, args: Any, recorded: Any, inputs: list[Step], result: Tensor, output: int) -> Step:
        name, values = _traits(op).name, sum(step.holds_values for step in inputs)
        holds_values = values > 0 and result.is_floating_point()
        given, named = recorded
        step = Step(next(self._numbers), name, op, given, named, inputs, Layout.of(result), holds_values, output)
        if values and not holds_values:
            step.decision = _decision(step, result)
        if step.decision == "choice":
            step.notes = {"index": result.flatten().clone(), "least": args[0].min()}
            self.choices.append(step)
        elif step.decision == "threshold":
            sizes = args[0 if isinstance(step.args[0], Traced) else 1].abs()
            largest = sizes.masked_fill_(sizes >= _HUGE, 0).max() if sizes.numel() else sizes.sum()
            step.notes = {"threshold": _constant_of(step).max(), "largest": largest}
        return step

    def _write(self, target: Tensor, value: Traced | Tensor) -> None:
        storage, layout = target.untyped_storage(), Layout.of(target)
        size = storage.nbytes() // target.element_size()
        if prod(layout.shape) == size and isinstance(value, Traced) and value.step.layout == layout:
            self._memories[storage] = _Memory(value.step, {layout: value.step})
            return
        flat, memory = Layout((size,), (1,), 0, layout.dtype), self._memories.get(storage)
        before = Traced(memory.whole) if memory else flat.within(target).clone()
        self._memories[storage] = _Memory(self._own_step("overwrite", (before, value, layout), flat))


def _is_number(step: Step) -> bool:
    return step.layout.dtype in (torch.int32, torch.int64)


def _decision(step: Step, result: Tensor) -> Decision | None:
    """None for a test of finiteness, which says the same of every cloud or else only finds marked entries."""
    name, traced = step.name, [x.step for x in step.args if isinstance(x, Traced)]
    if name in ("argmax", "argmin", "max", "min", "topk") and result.numel() == 1:
        return "choice"
    if name in ("argmax", "argmin", "max", "min"):
        return "extremes"
    if name in ("sort", "topk"):
        return "ranking"
    if name in ("isnan", "isinf") or (name in ("eq", "ne") and len(traced) == 2 and traced[0] is traced[1]):
        return None
    if name in COMPARISONS and len(traced) == 2:
        return "comparison"
    if name in COMPARISONS and len(sizes := _constant_of(step).unique()) <= 1:
        return None if (sizes >= _HUGE).all() else "threshold"
    return "other"


def _constant_of(comparison: Step) -> Tensor:
    constant = next(x for x in comparison.args if not isinstance(x, Traced))
    return torch.as_tensor(constant.cpu() if isinstance(constant, Tensor) else constant, dtype=torch.float64).abs()


class PythonReads(TorchFunctionMode):
    """Tells ``recorder`` of the ways out of torch that ATen does not see."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _READ_BY_PYTHON and (step := self.recorder.step_of(args[0])):
            self.recorder.read_by_python.append(step)
        return function(*args, **(kwargs or {}))
