"""Builds stages, folding as it goes: a chain of affine maps becomes one, and takes the activation after it in."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pcinterp.networks.staged.stages import (
    Carried,
    Domain,
    Groups,
    Input,
    Joined,
    Linear,
    Pooled,
    Pooling,
    Stage,
    Term,
)


def _compose(first: Term, second: Term) -> Term:
    """The term that applies ``second`` to the result of ``first``."""
    if first.dense:
        assert first.weight is not None
        return Term(first.source, second.apply(first.weight))
    if second.dense:
        assert second.weight is not None
        weight = second.weight if first.weight is None else first.weight.to(second.weight)[:, None] * second.weight
        if first.columns is not None:
            spread = weight.new_zeros(first.source.width, weight.shape[1])
            weight = spread.index_add_(0, first.columns.to(weight.device), weight)
        return Term(first.source, weight)
    columns = second.columns if first.columns is None else replace(second, weight=None).apply(first.columns)
    return Term(first.source, second.weight if first.weight is None else second.apply(first.weight), columns)


def combine(domain: Domain | None, terms: Iterable[Term], bias: Tensor, slope: float = 1.0) -> Linear:
    """The sum of ``terms``, written in sources that are not affine themselves, with one matrix for each."""
    waiting, matrices, others = list(terms), dict[Stage, Tensor](), []
    while waiting:
        term = waiting.pop(0)
        source, weight = term.source, term.weight
        if isinstance(source, Linear) and source.slope == 1:
            bias = bias + term.apply(source.bias.to(bias.device))
            waiting += [_compose(inner, term) for inner in source.terms]
        elif weight is None or not term.dense:
            others.append(term)
        elif isinstance(source, Joined):
            waiting += map(Term, source.parts, weight.split([part.width for part in source.parts]))
        else:
            matrices[source] = matrices[source] + weight if source in matrices else weight
    return Linear(domain, len(bias), (*(Term(*item) for item in matrices.items()), *others), bias, slope)


def constant(values: Tensor) -> Linear:
    return Linear(None, len(values), (), values)


def project(stage: Stage, weight: Tensor, bias: Tensor | None = None, slope: float = 1.0) -> Linear:
    """``leaky_relu(stage @ weight + bias, slope)``."""
    bias = weight.new_zeros(weight.shape[1]) if bias is None else bias
    return combine(stage.domain, [Term(stage, weight)], bias, slope)


def rescale(stage: Stage, weight: Tensor | None, bias: Tensor | None = None) -> Stage:
    """``stage * weight + bias``, column by column."""
    bias = torch.zeros(stage.width) if bias is None else bias
    if isinstance(stage, Joined):
        widths = [part.width for part in stage.parts]
        weights = [None] * len(widths) if weight is None else weight.split(widths)
        return join(list(map(rescale, stage.parts, weights, bias.split(widths))))
    return combine(stage.domain, [Term(stage, weight)], bias)


def add(first: Stage, second: Stage, factor: float = 1.0) -> Linear:
    """``first + factor * second``."""
    terms = Term(first), Term(second, torch.full((second.width,), float(factor)))
    return combine(first.domain, terms, torch.zeros(first.width))


def select(stage: Stage, columns: Tensor) -> Stage:
    if torch.equal(columns, torch.arange(stage.width)):
        return stage
    if isinstance(stage, Linear):
        chosen = Term(replace(stage, slope=1.0), columns=columns)
        return combine(stage.domain, [chosen], stage.bias.new_zeros(len(columns)), stage.slope)
    return Linear(stage.domain, len(columns), (Term(stage, columns=columns),), torch.zeros(len(columns)))


def coordinates(points: Input) -> Stage:
    return select(points, torch.arange(3))


def other_channels(points: Input) -> list[Stage]:
    """The channels past xyz as one stage, or none."""
    return [select(points, torch.arange(3, points.width))] if points.width > 3 else []


def is_coordinates(stage: Stage) -> bool:
    """Whether ``stage`` is the input's xyz, unchanged."""
    if isinstance(stage, Linear) and len(stage.terms) == 1 and stage.slope == 1:
        (term,) = stage.terms
        chosen = term.weight is None and term.columns is not None and term.columns.tolist() == [0, 1, 2]
        return chosen and isinstance(term.source, Input) and not stage.bias.any()
    return isinstance(stage, Input) and stage.width == 3


def activate(stage: Stage, slope: float) -> Stage:
    """A leaky ReLU with a slope from 0 to 1."""
    if isinstance(stage, Joined):
        return join([activate(part, slope) for part in stage.parts])
    if isinstance(stage, Linear):
        return replace(stage, slope=stage.slope * slope)
    return Linear(stage.domain, stage.width, (Term(stage),), torch.zeros(stage.width), slope)


def join(parts: Sequence[Stage]) -> Stage:
    flat = tuple(piece for part in parts for piece in (part.parts if isinstance(part, Joined) else [part]))
    return flat[0] if len(flat) == 1 else Joined(flat[0].domain, sum(part.width for part in flat), flat)


def carry(stage: Stage, domain: Domain | None, from_centre: bool = False) -> Stage:
    """``stage`` on the rows of ``domain``, which descends from its own."""
    if stage.domain == domain:
        return stage
    if isinstance(stage, Linear) and not stage.terms:
        return replace(stage, domain=domain)
    if isinstance(stage, Joined):
        return join([carry(part, domain, from_centre) for part in stage.parts])
    if isinstance(domain, Groups):
        stage = carry(stage, domain.centres if from_centre else domain.members)
    return Carried(domain, stage.width, stage, from_centre)


def _pooled(stage: Stage, kind: Pooling) -> Pooled:
    return Pooled(stage.domain.centres if isinstance(stage.domain, Groups) else None, stage.width, stage, kind)


def _rescaled_layer(stage: Stage) -> Stage | None:
    """The activated layer that ``stage`` only scales and shifts, as BatchNorm after a ReLU does."""
    if isinstance(stage, Linear) and len(stage.terms) == 1:
        (term,) = stage.terms
        if not term.dense and isinstance(term.source, Linear):
            return term.source if term.columns is None else select(term.source, term.columns)
    return None


def pool(stage: Stage, kind: Pooling) -> Stage:
    """Pool points over their cloud, or pairs over their group."""
    if isinstance(stage, Joined):
        return join([pool(part, kind) for part in stage.parts])
    if kind == "max":
        return extreme(stage, torch.ones(stage.width))
    if kind == "mean" and isinstance(stage, Linear) and stage.slope == 1 and (layer := _rescaled_layer(stage)):
        return rescale(pool(layer, kind), stage.terms[0].weight, stage.bias)
    return _pooled(stage, kind)


def extreme(stage: Stage, signs: Tensor) -> Stage:
    """The maximum of the columns whose sign is 1, and the minimum of those whose sign is -1.

    Scaling a column and activating it keep or reverse the order of its rows, so both can wait until after the pooling.
    What is pooled is then a plain layer, for which there are kernels.
    """
    if isinstance(stage, Joined):
        return join(list(map(extreme, stage.parts, signs.split([part.width for part in stage.parts]))))
    if isinstance(stage, Linear) and (layer := _rescaled_layer(stage)):
        weight = stage.terms[0].weight
        pooled = extreme(layer, signs if weight is None else torch.where(weight < 0, -signs, signs))
        return activate(rescale(pooled, weight, stage.bias), stage.slope)
    if bool((signs > 0).all()):
        return _pooled(stage, "max")
    before, slope = (replace(stage, slope=1.0), stage.slope) if isinstance(stage, Linear) else (stage, 1.0)
    return activate(rescale(_pooled(rescale(before, signs), "max"), signs), slope)
