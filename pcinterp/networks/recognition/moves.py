"""Reads the ops that only move values about, by doing the same to their labels."""

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.networks.recognition.labels import LOWEST, ZERO, Labels, compress, varying
from pcinterp.networks.recognition.recording import GATHERS
from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.steps import Layout, Step, Traced, compact

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reader, Reading

COPIES = {"clone", "alias", "detach", "to_copy", "contiguous"}
RESHAPES = {"view", "unsafe_view", "reshape_alias", "squeeze", "unsqueeze"}
REARRANGEMENTS = {"permute", "transpose", "t", "expand", "slice", "select", "repeat", "flip", "roll", "unfold"}
SPLITS = {"split", "split_with_sizes", "unbind", "unsafe_split"}
JOINS = {"cat", "stack"}
_VERY_LOW = -1e4  # a value that is filled in so as to lose every maximum


def _replay(step: Step, *args: Any) -> Tensor:
    result = getattr(torch.ops.aten, step.name)(*args, **step.kwargs)
    return result[step.output] if step.name in SPLITS else result


def copy(reading: "Reading", step: Step) -> Labels:
    return reading.labels(step.args[0])


def reshape(reading: "Reading", step: Step) -> Labels:
    return reading.labels(step.args[0]).moved(lambda labels: labels.reshape(step.shape))


def rearrange(reading: "Reading", step: Step) -> Labels:
    return reading.labels(step.args[0]).moved(lambda labels: _replay(step, labels, *step.args[1:]))


def join(reading: "Reading", step: Step) -> Labels:
    pieces = [reading.labels(piece) for piece in step.args[0]]
    row = _replay(step, [piece.row for piece in pieces], *step.args[1:])
    column = _replay(step, [piece.column for piece in pieces], *step.args[1:])
    return Labels(compress(row), compress(column), frozenset().union(*(piece.indices for piece in pieces)))


def gather(reading: "Reading", step: Step) -> Labels:
    source = reading.labels(step.args[0])
    if step.name == "index":
        given, axes = step["indices"], []
        for index in given:  # a mask spans as many axes as it has
            masks = index is not None and reading.index(index).dtype == torch.bool
            axes += [isinstance(index, Traced)] * (reading.index(index).dim() if masks else 1)
        searched = {axis for axis, traced in enumerate(axes) if traced}
        arguments: list[Any] = [[None if index is None else reading.index(index) for index in given]]
    else:
        given, arguments = [step["index"]], [step["dim"], reading.index(step["index"])]
        searched = {step["dim"] % len(source.shape)} if isinstance(step["index"], Traced) else set()
    if searched & varying(source.column):
        raise Unrecognised("it picks channels by their values")
    moved = source.moved(lambda labels: _replay(step, labels, *arguments))
    return Labels(moved.row, moved.column, moved.indices | reading.use_as_indices(given))


def mask_out(reading: "Reading", labels: Labels, dropped: Tensor, mask: Any, fill: Any) -> Labels:
    """``labels`` with ``fill`` where ``dropped`` is set. A pooling then leaves those places out of its groups."""
    fills = [] if isinstance(fill, Traced) else compact(compress(torch.as_tensor(fill))).flatten().tolist()
    if len(fills) != 1 or not (fills[0] == 0 or fills[0] <= _VERY_LOW) or not isinstance(mask, Traced):
        raise Unrecognised("it replaces some of its values, as a clamp does")
    shape = np.broadcast_shapes(labels.shape, dropped.shape)
    row = torch.where(compact(compress(dropped)), LOWEST if fills[0] else ZERO, compact(labels.row))
    return Labels(compress(row), labels.column, labels.indices | reading.use_as_indices([mask])).expand(shape)


def masked_fill(reading: "Reading", step: Step) -> Labels:
    return mask_out(reading, reading.labels(step["self"]), reading.index(step["mask"]), step["mask"], step["value"])


def where(reading: "Reading", step: Step) -> Labels:
    condition, chosen, other = step.args
    if isinstance(chosen, Traced):
        return mask_out(reading, reading.labels(chosen), ~reading.index(condition), condition, other)
    return mask_out(reading, reading.labels(other), reading.index(condition), condition, chosen)


def pad(reading: "Reading", step: Step) -> Labels:
    labels, fill = reading.labels(step["self"]), reading.labels(torch.tensor(step["value"]))
    row, column = F.pad(labels.row, step["pad"]), F.pad(labels.column, step["pad"], value=int(fill.column))
    return Labels(compress(row), compress(column), labels.indices)


def index_put(reading: "Reading", step: Step) -> Labels:
    """Either ``x[fixed places] = values`` or ``x[mask] = fill``."""
    labels, (mask, *others) = reading.labels(step["self"]), step["indices"]
    if not step["accumulate"] and not any(isinstance(index, Traced) for index in step["indices"]):
        places, values = (
            [index if index is None else index.cpu() for index in step["indices"]],
            reading.labels(step["values"]),
        )
        row, column = (
            _replay(step, old.clone(), places, new)
            for old, new in ((labels.row, values.row), (labels.column, values.column))
        )
        return Labels(compress(row), compress(column), labels.indices | values.indices)
    if others or step["accumulate"] or mask is None or (dropped := reading.index(mask)).dtype != torch.bool:
        raise Unrecognised("it writes features to places that it computes")
    dropped = dropped.reshape(*dropped.shape, *[1] * (len(labels.shape) - dropped.dim()))
    return mask_out(reading, labels, dropped, mask, step["values"])


def _stored(labels: Tensor, layout: Layout) -> Tensor:
    flat = labels.new_empty(prod(layout.shape))
    layout.within(flat).copy_(labels)
    return flat


def _storage(reading: "Reading", whole: Traced | Tensor) -> Labels:
    """The labels of a storage, in the order of its memory."""
    labels, layout = reading.labels(whole), whole.step.layout if isinstance(whole, Traced) else Layout.of(whole)
    return Labels(_stored(labels.row, layout), _stored(labels.column, layout), labels.indices)


def reread(reading: "Reading", step: Step) -> Labels:
    return _storage(reading, step.args[0]).moved(step.layout.within)


def overwrite(reading: "Reading", step: Step) -> Labels:
    before, value, layout = step.args
    whole, written = _storage(reading, before), reading.labels(value)
    layout.within(whole.row).copy_(written.row)
    layout.within(whole.column).copy_(written.column)
    return Labels(whole.row, whole.column, whole.indices | written.indices)


READERS: dict[str, "Reader"] = (
    dict.fromkeys(COPIES, copy)
    | dict.fromkeys(RESHAPES, reshape)
    | dict.fromkeys(REARRANGEMENTS | SPLITS, rearrange)
    | dict.fromkeys(JOINS, join)
    | dict.fromkeys(GATHERS, gather)
    | {reader.__name__: reader for reader in (masked_fill, where, index_put, reread, overwrite)}
    | {"constant_pad_nd": pad}
)
