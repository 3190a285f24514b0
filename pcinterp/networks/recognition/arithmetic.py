"""Reads the ops that treat each row alone: layers, normalisation, activations, and the use of a T-Net."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.networks.recognition.labels import Labels, Part, along, compress, varying
from pcinterp.networks.recognition.moves import mask_out
from pcinterp.networks.recognition.refusals import Unrecognised, no_kernel
from pcinterp.networks.recognition.steps import Step, Traced
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import Groups, Level, Mapped, Pooled, Stage, Transformed

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reader, Reading

_RECTIFIERS = {"relu", "leaky_relu", "prelu_kernel"}
_ACTIVATIONS = {"gelu", "silu", "elu", "celu", "mish", "softplus", "hardswish"} | _RECTIFIERS
_BATCH_NORMS = {"native_batch_norm", "native_batch_norm_legit_no_training", "cudnn_batch_norm", "miopen_batch_norm"}
_NORM_DEFAULTS = ("weight", 1.0), ("bias", 0.0)
_WITH_BIAS = ("addmm", "baddbmm")


def by_row(reading: "Reading", labels: Labels, axes: Sequence[int], change: Callable[[Stage], Stage]) -> Labels:
    stage, rows = reading.columns.matrix(labels, axes)
    return reading.columns.label(Part(change(stage), rows), labels.shape, axes, labels.indices)


def _mapped(function: Callable[..., Tensor], *stages: Stage) -> Stage:
    return Mapped(stages[0].domain, stages[0].width, function, stages)


def _constant(value: Any) -> Tensor:
    if isinstance(value, Traced):
        raise Unrecognised("some of its weights depend on the cloud")
    return torch.as_tensor(value).cpu().float()


def _rescale(reading: "Reading", labels: Labels, weight: Any = 1.0, bias: Any = 0.0) -> Labels:
    """``labels * weight + bias``, for constants that broadcast."""
    shape = np.broadcast_shapes(labels.shape, _constant(weight).shape, _constant(bias).shape)
    weight, bias = (compress(_constant(value).expand(shape)) for value in (weight, bias))
    labels, changing = labels.expand(shape), varying(weight) | varying(bias)
    if changing & varying(labels.row) - varying(labels.column):
        raise Unrecognised("it treats points differently by their place in the list")
    axes = sorted(changing | varying(labels.column))
    return by_row(reading, labels, axes, lambda x: folding.rescale(x, along(weight, axes), along(bias, axes)))


def combine(reading: "Reading", operands: Sequence[Labels], merge: Callable[..., Stage]) -> Labels:
    shape = np.broadcast_shapes(*(labels.shape for labels in operands))
    operands = [labels.expand(shape) for labels in operands]
    axes = sorted({axis for labels in operands for axis in labels.channel_axes})
    stages, rows = reading.columns.matrices(operands, axes)
    indices = frozenset().union(*(labels.indices for labels in operands))
    return reading.columns.label(Part(merge(*stages), rows), shape, axes, indices)


def _plus(reading: "Reading", labels: Labels, other: Any, factor: float = 1.0) -> Labels:
    if isinstance(other, Traced):
        return combine(reading, [labels, reading.labels(other)], partial(folding.add, factor=factor))
    return _rescale(reading, labels, bias=factor * _constant(other))


def add(reading: "Reading", step: Step) -> Labels:
    first, second = (step["other"], step["self"]) if step.name == "rsub" else (step["self"], step["other"])
    factor = step["alpha"] * (1 if step.name == "add" else -1)
    if isinstance(first, Traced):
        return _plus(reading, reading.labels(first), second, factor)
    return _rescale(reading, reading.labels(second), factor, first)


def negate(reading: "Reading", step: Step) -> Labels:
    return _rescale(reading, reading.labels(step["self"]), -1.0)


def multiply(reading: "Reading", step: Step) -> Labels:
    first, second = step.args if _holds_values(step.args[0]) else step.args[::-1]
    if not isinstance(second, Traced):
        return _rescale(reading, reading.labels(first), second)
    if not _holds_values(second) and ((factors := reading.index(second)) == factors.bool()).all():
        return mask_out(reading, reading.labels(first), factors == 0, second, 0)
    return elementwise(reading, step)


def divide(reading: "Reading", step: Step) -> Labels:
    first, second = step.args[:2]
    if step.named.get("rounding_mode") or _holds_values(second):
        return elementwise(reading, step)
    labels = reading.labels(first)
    if not isinstance(second, Traced):
        return _rescale(reading, labels, 1 / _constant(second))
    # A sum over groups, divided by a count of their members that the network made itself.
    stage, rows = reading.columns.matrix(labels, axes := labels.channel_axes)
    summed = isinstance(stage, Pooled) and stage.kind == "sum" and isinstance(stage.source.domain, Groups)
    counts = reading.index(second).expand(labels.shape).movedim(axes, list(range(len(axes)))).reshape(stage.width, -1)
    if not (summed and (counts == reading.group_sizes[stage][rows]).all()):
        raise no_kernel(step.name)
    return by_row(reading, labels, axes, lambda total: replace(total, kind="mean"))  # type: ignore[call-arg]


def _holds_values(argument: Any) -> bool:
    return isinstance(argument, Traced) and argument.step.holds_values


def batch_norm(reading: "Reading", step: Step) -> Labels:
    if step.named.get("training"):
        raise no_kernel("batch_norm")
    weight, bias = (_constant(default if step[name] is None else step[name]) for name, default in _NORM_DEFAULTS)
    scale = weight * torch.rsqrt(_constant(step["running_var"]) + step["eps" if "eps" in step.named else "epsilon"])
    shape = (-1, *[1] * (len(step.shape) - 2))
    shift = bias - _constant(step["running_mean"]) * scale
    return _rescale(reading, reading.labels(step["input"]), scale.view(shape), shift.view(shape))


def layer_norm(reading: "Reading", step: Step) -> Labels:
    labels, count = reading.labels(step["input"]), len(step["normalized_shape"])
    axes = [axis for axis in range(len(step.shape) - count, len(step.shape)) if step.shape[axis] > 1]
    if axes != labels.channel_axes:
        raise no_kernel("batch_norm")
    epsilon = step["eps"]
    labels = by_row(reading, labels, axes, partial(_mapped, lambda x: F.layer_norm(x, x.shape[1:], eps=epsilon)))
    return _rescale(
        reading, labels, *(default if step[name] is None else step[name] for name, default in _NORM_DEFAULTS)
    )


def _slope(step: Step) -> float | None:
    """The slope of a ReLU, however it is written."""
    named = step.named
    if step.name == "leaky_relu":
        return named["negative_slope"]
    if step.name == "prelu_kernel":
        return float(named["weight"]) if _constant(named["weight"]).numel() == 1 else None
    if step.name in ("clamp", "clamp_min"):
        return 0.0 if isinstance(named["min"], int | float) and named["min"] == 0 and named.get("max") is None else None
    return 0.0


def rectify(reading: "Reading", step: Step) -> Labels:
    labels, slope = reading.labels(step["self"]), _slope(step)
    if slope is None or not 0 <= slope <= 1:
        return elementwise(reading, step)
    return by_row(reading, labels, labels.channel_axes, partial(folding.activate, slope=slope))


def elementwise(reading: "Reading", step: Step) -> Labels:
    """The op itself is run again: any op on a cloud's own features, and the usual activations on those of points."""
    name = step.op.overloadpacket.__name__.removesuffix("_")
    op, arguments = getattr(getattr(torch.ops, step.op.namespace), name), [*step.args, *step.kwargs.values()]
    places = [place for place, argument in enumerate(arguments) if isinstance(argument, Traced | Tensor)]
    settings, keywords = [None if place in places else x for place, x in enumerate(arguments)], list(step.kwargs)

    def function(*tensors: Tensor) -> Tensor:
        given = [tensors[places.index(place)] if place in places else x for place, x in enumerate(settings)]
        positional = len(given) - len(keywords)
        return op(*given[:positional], **dict(zip(keywords, given[positional:], strict=True)))

    def mapped(*stages: Stage) -> Stage:
        if stages[0].domain is not None and step.name not in _ACTIVATIONS:
            raise no_kernel(step.name)
        return _mapped(function, *stages)

    return combine(reading, [reading.labels(arguments[place]) for place in places], mapped)


def softmax(reading: "Reading", step: Step) -> Labels:
    labels, axis = reading.labels(step["self"]), step["dim"] % len(step.shape)
    if varying(labels.row) or reading.columns.matrix(labels, labels.channel_axes).stage.domain is not None:
        raise no_kernel("softmax")
    return by_row(reading, labels, [axis], partial(_mapped, partial(getattr(torch, step.name), dim=1)))


def contract(reading: "Reading", labels: Labels, axes: Sequence[int], change: Callable[[Stage], Stage]) -> Labels:
    """Replace ``axes`` by a last one, which has the columns of ``change(stage)``."""
    stage, rows = reading.columns.matrix(labels, axes)
    result, shape = change(stage), [size for axis, size in enumerate(labels.shape) if axis not in axes]
    return reading.columns.label(Part(result, rows), [*shape, result.width], [len(shape)], labels.indices)


def convolution(reading: "Reading", step: Step) -> Labels:
    labels, weight = reading.labels(step["input"]), _constant(step["weight"])
    spatial = range(weight.dim() - 2)
    if step["transposed"] or any(step["padding"]) or set(step["dilation"]) != {1}:
        raise Unrecognised("it convolves along the list of points")
    for axis in spatial:  # a window that spans the coordinates of one point is a pointwise layer too
        window = 2 + axis, weight.shape[2 + axis], step["stride"][axis % len(step["stride"])]
        labels = Labels(labels.row.unfold(*window), labels.column.unfold(*window), labels.indices)
    matrix = torch.block_diag(*weight.flatten(1).chunk(step["groups"])).T
    bias = None if step["bias"] is None else _constant(step["bias"])
    axes = [1, *(weight.dim() + axis for axis in spatial)]
    product = contract(reading, labels, axes, partial(folding.project, weight=matrix, bias=bias))
    return product.moved(lambda x: x.movedim(-1, 1))


def _times(reading: "Reading", left: Labels, right: Labels | Tensor) -> Labels:
    """``left @ right``, where ``right`` is one matrix for the whole cloud."""
    last = len(left.shape) - 1
    if isinstance(right, Tensor):
        if varying(weight := compress(_constant(right))) - {last - 1, last}:
            raise Unrecognised("it treats points differently by their place in the list")
        return contract(reading, left, [last], partial(folding.project, weight=weight[(0,) * (last - 1)]))
    matrix = reading.columns.matrix(right, [last - 1, last]).stage

    def transform(stage: Stage) -> Stage:
        if not isinstance(stage.domain, Level):
            raise Unrecognised("it multiplies features by features, as attention does")
        return Transformed(stage.domain, right.shape[-1], stage, matrix)

    return contract(reading, left, [last], transform)


def product(reading: "Reading", step: Step) -> Labels:
    first, second = (
        reading.labels(x) if isinstance(x, Traced) else x for x in step.args[step.name in _WITH_BIAS :][:2]
    )
    if isinstance(first, Labels) and _one_for_the_cloud(reading, second):
        result = _times(reading, first, second)
    elif isinstance(second, Labels) and _one_for_the_cloud(reading, first):
        result = _times(
            reading, second.moved(_transposed), first.mT if isinstance(first, Tensor) else first.moved(_transposed)
        )
        result = result.moved(_transposed)
    else:
        raise Unrecognised("it multiplies features by features, as attention does")
    if step.name not in _WITH_BIAS:
        return result
    result = result if step["alpha"] == 1 else _rescale(reading, result, step["alpha"])
    return _plus(reading, result, step["self"], step["beta"]) if step["beta"] else result


def _transposed(x: Tensor) -> Tensor:
    return x.mT


def _one_for_the_cloud(reading: "Reading", operand: Labels | Tensor) -> bool:
    if isinstance(operand, Tensor):
        return True
    parts = [] if varying(operand.row) else reading.columns.parts(operand, operand.channel_axes)
    return bool(parts) and all(part.stage.domain is None for part in parts)


READERS: dict[str, "Reader"] = (
    dict.fromkeys(("add", "sub", "rsub"), add)
    | dict.fromkeys(("mm", "bmm", *_WITH_BIAS), product)
    | dict.fromkeys(_BATCH_NORMS, batch_norm)
    | dict.fromkeys(_ACTIVATIONS, elementwise)
    | dict.fromkeys((*_RECTIFIERS, "clamp", "clamp_min"), rectify)
    | dict.fromkeys(("softmax", "log_softmax"), softmax)
    | {"mul": multiply, "div": divide, "neg": negate, "convolution": convolution, "native_layer_norm": layer_norm}
)
