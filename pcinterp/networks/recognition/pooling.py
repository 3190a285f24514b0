"""Works out what a pooling was over: a level of the cloud, or groups of neighbours around centres."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from pcinterp.networks.recognition.groups import find_groups
from pcinterp.networks.recognition.labels import LOWEST, ZERO, Listed, Listing, Part
from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.steps import Step
from pcinterp.networks.staged import folding
from pcinterp.networks.staged.stages import Groups, Joined, Level, Linear, Mapped, Pooling, Stage, Term

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reading

_NO_GROUPS = "it pools points that are not a centre's neighbours"


def pool(reading: "Reading", part: Part, segments: Tensor, count: int, kind: str, indices: frozenset[Step]) -> Part:
    """``kind`` (max, min, mean or sum) of the lines of ``part`` in each of ``count`` segments."""
    stage, (rows, segments) = part.stage, _unmasked(part, segments, kind)
    sizes = segments.bincount(minlength=count)
    if not sizes.all():
        raise Unrecognised("some of its groups are empty")
    order = segments.argsort(stable=True)
    rows, firsts = rows[order], sizes.cumsum(0) - sizes

    def shared(slots: Tensor) -> bool:
        return torch.equal(slots[firsts].repeat_interleave(sizes), slots)

    if shared(rows) and kind != "sum":  # each segment repeats one row
        return Part(stage, rows[firsts])
    if count == 1:
        return _over_cloud(reading, stage, rows, kind)

    ends = list(_ends(stage, rows))
    centres, neighbours = ([end for end in ends if shared(end.rows) == wanted] for wanted in (True, False))
    if not neighbours or any(not torch.equal(end.rows, side[0].rows) for side in (centres, neighbours) for end in side):
        raise Unrecognised(_NO_GROUPS)
    centres = [Part(end.stage, end.rows[firsts]) for end in centres]
    groups = find_groups(reading, centres, neighbours, sizes, kind in ("max", "min"), indices)
    pooled, slots = (
        _pooled(_on_groups(stage, rows, groups, neighbours[0].rows, {}), kind),
        reading.levels[groups.centres],
    )
    reading.group_sizes[pooled] = sizes.new_zeros(reading.points).index_put_((slots,), sizes)
    return Part(pooled, slots)


def _unmasked(part: Part, segments: Tensor, kind: str) -> tuple[Tensor, Tensor]:
    """Masked lines can be left out where what they hold cannot change the result."""
    never_negative = isinstance(part.stage, Linear) and part.stage.slope == 0
    harmless = {"max": [LOWEST, ZERO] if never_negative else [LOWEST], "sum": [ZERO]}.get(kind, [])
    kept = part.rows >= 0
    if not set(part.rows[~kept].tolist()) <= set(harmless):
        raise Unrecognised("it pools features together with the values that mask them")
    return part.rows[kept], segments[kept]


def _pooled(stage: Stage, kind: str) -> Stage:
    if kind == "min":
        return folding.extreme(stage, -torch.ones(stage.width))
    return folding.pool(stage, cast(Pooling, kind))


def _over_cloud(reading: "Reading", stage: Stage, slots: Tensor, kind: str) -> Part:
    if not isinstance(stage.domain, Level):
        raise Unrecognised("it mixes the features of different points other than by pooling")
    stage = folding.carry(stage, reading.levels.find(slots, stage.domain))
    if kind == "sum":
        return Part(
            folding.rescale(_pooled(stage, "mean"), torch.full((stage.width,), float(len(slots)))), slots[:1] * 0
        )
    return Part(_pooled(stage, kind), slots[:1] * 0)


def _ends(stage: Stage, rows: Tensor) -> Iterator[Part]:
    """The stages on points that ``rows`` of ``stage`` are computed from, and the slots of those points."""
    waiting, seen = [stage], set[Stage]()
    while waiting:
        if (stage := waiting.pop()) in seen:
            continue
        seen.add(stage)
        if isinstance(stage, Listed):
            yield from _ends(stage.source, stage.rows[rows])
        elif isinstance(stage.domain, Listing):
            waiting += stage.sources
        elif stage.domain is not None:
            yield Part(stage, rows)


def _on_groups(stage: Stage, rows: Tensor, groups: Groups, neighbours: Tensor, done: dict[Stage, Stage]) -> Stage:
    """``stage`` built again on ``groups``, now that each of its ends is known as the neighbour or the centre."""

    def rebuilt(source: Stage) -> Stage:
        if source not in done:
            done[source] = _on_groups(source, rows, groups, neighbours, done)
        return done[source]

    if isinstance(stage, Listed):
        return _on_groups(stage.source, stage.rows[rows], groups, neighbours, {})
    if not isinstance(stage.domain, Listing):
        return folding.carry(stage, groups, from_centre=not torch.equal(rows, neighbours))
    if isinstance(stage, Linear):
        terms = [Term(rebuilt(term.source), term.weight, term.columns) for term in stage.terms]
        return folding.combine(groups, terms, stage.bias, stage.slope)
    if isinstance(stage, Joined):
        return folding.join(list(map(rebuilt, stage.parts)))
    assert isinstance(stage, Mapped)
    return replace(stage, domain=groups, arguments=tuple(map(rebuilt, stage.arguments)))
