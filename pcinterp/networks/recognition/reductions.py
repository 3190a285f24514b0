"""Reads the ops that pool. Each comes down to lines of a tensor, and the segment of the result that each goes to."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pcinterp.networks.recognition.arithmetic import by_row, combine, contract
from pcinterp.networks.recognition.labels import Labels, along, compress, varying
from pcinterp.networks.recognition.pooling import pool
from pcinterp.networks.recognition.refusals import Unrecognised, no_kernel
from pcinterp.networks.recognition.steps import Step, Traced, compact
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import Mapped, Stage, Term

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reader, Reading

_KINDS = {"max": "max", "amax": "max", "min": "min", "amin": "min", "mean": "mean", "sum": "sum"}
_OVER_CHANNELS = {"max": torch.amax, "min": torch.amin, "logsumexp": torch.logsumexp}
_WINDOWS = {"max_pool2d_with_indices": "max", "avg_pool2d": "mean"}
_ADAPTIVE_WINDOWS = {"adaptive_max_pool2d": "max", "adaptive_avg_pool2d": "mean"}


def _into_segments(
    reading: "Reading", labels: Labels, segments: Tensor, shape: Sequence[int], kind: str, kept: Sequence[int]
) -> Labels:
    """Pool into a tensor of ``shape``, whose channels lie along ``kept``. ``segments`` has the shape of ``labels``."""
    axes = labels.channel_axes
    lines = along(segments, [axis for axis in range(len(labels.shape)) if axis not in axes])
    count = prod(size for axis, size in enumerate(shape) if axis not in kept)
    parts = [pool(reading, part, lines, count, kind, labels.indices) for part in reading.columns.parts(labels, axes)]
    flat = [reading.columns.label(part, (count, part.stage.width), [1], frozenset()) for part in parts]
    order = [*(axis for axis in range(len(shape)) if axis not in kept), *kept]

    def arrange(pieces: list[Tensor]) -> Tensor:
        return compress(
            torch.cat(pieces, 1).view([shape[axis] for axis in order]).movedim(list(range(len(shape))), order)
        )

    return Labels(arrange([piece.row for piece in flat]), arrange([piece.column for piece in flat]))


def _numbered(shape: Sequence[int], skipped: Sequence[int]) -> Tensor:
    """Counts the places along the other axes."""
    sizes = [1 if axis in skipped else size for axis, size in enumerate(shape)]
    return torch.arange(prod(sizes)).view(sizes)


def _over_axes(reading: "Reading", step: Step, labels: Labels, axes: Sequence[int], kind: str) -> Labels:
    axes, channels = [axis for axis in axes if labels.shape[axis] > 1], labels.channel_axes
    if kind in ("sum", "mean") and len(axes) == 1 and set(axes) < set(channels):  # as of a stack of features
        layers = [labels.moved(partial(torch.select, dim=axes[0], index=i)) for i in range(labels.shape[axes[0]])]
        result = combine(reading, layers, partial(_weighted_sum, 1 if kind == "sum" else 1 / len(layers)))
    elif set(axes) & set(channels) or kind not in _KINDS:
        result = contract(reading, labels, axes, partial(_over_channels, step, kind))
    elif axes:
        shape = [1 if axis in axes else size for axis, size in enumerate(labels.shape)]
        segments = _numbered(shape, channels).expand(labels.shape)
        result = _into_segments(reading, labels, segments, shape, kind, channels)
    else:
        result = labels
    return result.moved(lambda x: x.reshape(step.shape))


def _weighted_sum(weight: float, *stages: Stage) -> Stage:
    terms = [Term(stage, torch.full((stage.width,), float(weight))) for stage in stages]
    return folding.combine(stages[0].domain, terms, torch.zeros(stages[0].width))


def _over_channels(step: Step, kind: str, stage: Stage) -> Stage:
    if kind in ("sum", "mean"):
        return folding.project(stage, torch.full((stage.width, 1), 1 if kind == "sum" else 1 / stage.width).float())
    if stage.domain is not None:
        raise no_kernel(step.name)
    function = _OVER_CHANNELS.get(kind) or partial(torch.linalg.vector_norm, ord=step["ord"])
    return Mapped(None, 1, partial(function, dim=1, keepdim=True), (stage,))


def reduce(reading: "Reading", step: Step) -> Labels:
    labels, dim = reading.labels(step["self"]), step.named.get("dim")
    dims = [dim] if isinstance(dim, int) else dim or range(len(labels.shape))
    return _over_axes(
        reading, step, labels, sorted(axis % len(labels.shape) for axis in dims), _KINDS.get(step.name, step.name)
    )


def windows(reading: "Reading", step: Step) -> Labels:
    labels, named = reading.labels(step["self"]), step.named
    if step.name in _ADAPTIVE_WINDOWS:
        sizes = strides = [before // after for before, after in zip(labels.shape[-2:], step.shape[-2:], strict=True)]
        plain = all(before % after == 0 for before, after in zip(labels.shape[-2:], step.shape[-2:], strict=True))
    else:
        sizes, strides = named["kernel_size"], named["stride"] or named["kernel_size"]
        plain = (
            not any(named["padding"]) and set(named.get("dilation", [1])) == {1} and not named.get("divisor_override")
        )
        plain &= not named["ceil_mode"]
    if not plain:
        raise Unrecognised("it pools along the list of points")
    last = len(labels.shape) - 1
    labels = labels.moved(lambda x: x.unfold(last - 1, sizes[0], strides[0]).unfold(last, sizes[-1], strides[-1]))
    return _over_axes(reading, step, labels, [last + 1, last + 2], (_WINDOWS | _ADAPTIVE_WINDOWS)[step.name])


def scatter(reading: "Reading", step: Step) -> Labels:
    """Pooling by an index, as PyG does."""
    named = step.named
    labels, kind = reading.labels(step["src" if "src" in named else "source"]), _KINDS.get(named.get("reduce", "sum"))
    axis, index, channels = named["dim"] % len(step.shape), reading.index(named["index"]), labels.channel_axes
    if step.name.startswith("index"):
        index = index.view([-1 if other == axis else 1 for other in range(len(step.shape))]).expand(labels.shape)
    index = compress(index)
    plain = index.shape == labels.shape and not ({axis} | varying(index)) & set(channels) and named.get("alpha", 1) == 1
    start = _starting_value(named["self"]) if named.get("include_self", True) else None
    neutral = start is None or (kind, start) == ("sum", 0) or (kind == "max" and start <= -1e4)
    if kind is None or not plain or not (neutral or (kind, start) == ("max", 0)):
        raise no_kernel(step.name)
    places = _numbered(step.shape, channels)
    segments = places.narrow(axis, 0, 1) + compact(index) * places.stride(axis)
    labels = Labels(labels.row, labels.column, labels.indices | reading.use_as_indices([named["index"]]))
    result = _into_segments(reading, labels, segments.expand(labels.shape), step.shape, kind, channels)
    if neutral:
        return result
    return by_row(reading, result, channels, partial(folding.activate, slope=0.0))  # the maximum started from 0


def _starting_value(target: Any) -> float:
    if isinstance(target, Traced) or varying(compress(target)):
        raise Unrecognised("it pools into a tensor that already holds values")
    return float(compact(compress(target)))


READERS: dict[str, "Reader"] = (
    dict.fromkeys((*_KINDS, "logsumexp", "linalg_vector_norm"), reduce)
    | dict.fromkeys(_WINDOWS | _ADAPTIVE_WINDOWS, windows)
    | dict.fromkeys(("scatter_reduce", "scatter_add", "index_add", "index_reduce"), scatter)
)
