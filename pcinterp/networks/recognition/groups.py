"""Recognises how a network finds neighbours, by holding the ones that it found to each kind of search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pcinterp.networks.recognition.evidence import Evidence, Space, squared_distances
from pcinterp.networks.recognition.labels import Part, deepest
from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.recognition.steps import Step
from pcinterp.networks.staged.stages import Groups, Level

if TYPE_CHECKING:
    from pcinterp.networks.recognition.reading import Reading

_CENTRES_CHECKED = 128
_NOBODY = -1
_NO_SEARCH = "its neighbours are neither the nearest nor those in a ball"


@dataclass(frozen=True)
class _Found:
    """The groups of the recorded pass, by slot."""

    centres: Tensor  # (Q,)
    members: Tensor  # (Q, K), filled up with _NOBODY
    as_sets: bool  # a maximum does not see repeats


def find_groups(
    reading: "Reading",
    centres: list[Part],
    neighbours: list[Part],
    sizes: Tensor,
    as_sets: bool,
    indices: frozenset[Step],
) -> Groups:
    """``centres`` have a row for each group; ``neighbours`` have ``sizes`` rows for each, group after group."""
    evidence, levels = Evidence(reading, indices), reading.levels
    if not (evidence.decisions("ranking") or evidence.decisions("threshold")):
        raise Unrecognised("it pools along the list of points, or over neighbours that are found outside torch")
    spaces = list(evidence.spaces())
    members_from = deepest([end.stage.domain for end in neighbours])
    centres_from = deepest([end.stage.domain for end in (*centres, *neighbours)])
    # A layer that never looks at the centre leaves only the search to tell where the centres were.
    places = [end.rows for end in centres] or [space.slots for space in spaces if len(space.slots) == len(sizes)]
    if members_from is None or centres_from is None or not places:
        raise Unrecognised(_NO_SEARCH)
    real = torch.arange(int(sizes.max())) < sizes[:, None]
    found = _Found(places[0], torch.full(real.shape, _NOBODY).masked_scatter_(real, neighbours[0].rows), as_sets)
    centre_level = levels.find(found.centres, centres_from)
    for members in (level for level in reversed(centre_level.lineage()) if members_from in level.lineage()):
        for space in (space for space in spaces if space.covers(members, levels[members])):
            for groups in _candidates(evidence, found, centre_level, members, levels[members], space):
                if _agrees(groups, found, levels[members], space):
                    reading.explained.update(evidence.decisions("extremes", "ranking", "threshold"))
                    return groups
    raise Unrecognised(_NO_SEARCH)


def _candidates(
    evidence: Evidence, found: _Found, centres: Level, members: Level, slots: Tensor, space: Space
) -> Iterator[Groups]:
    most, ragged = found.members.shape[1], bool((found.members == _NOBODY).any())
    by_distance = bool(evidence.decisions("ranking"))
    groups = Groups(centres, members, space.stage, most, by_distance=by_distance)
    if not evidence.decisions("threshold"):
        yield from (groups, replace(groups, with_self=False))
        return
    if space.stage.width != 3:
        return
    # Groups of uneven size may all fall short of the most that they can hold.
    rankings = [step["k"] for step in evidence.decisions("ranking") if step.name == "topk"]
    k = (
        min(limit for limit in (*evidence.limits(), *rankings, max(len(slots), most)) if limit >= most)
        if ragged
        else most
    )
    for size in dict.fromkeys((k, most)):
        if (radius := _radius(evidence, space.values[found.centres], space.values[slots], size)) is not None:
            for padded in (False,) if ragged else (True, False):
                yield replace(groups, k=size, radius=radius, padded=padded)


def _radius(evidence: Evidence, centres: Tensor, points: Tensor, k: int) -> float | None:
    """The threshold is a radius or its square. The largest value that was held to it tells which, if either."""
    thresholds = {float(step.notes["threshold"]) for step in evidence.decisions("threshold")}
    if len(thresholds) != 1:
        return None
    threshold, largest = thresholds.pop(), max(float(step.notes["largest"]) for step in evidence.decisions("threshold"))
    of_all = of_nearest = 0.0
    for block in centres.split(_CENTRES_CHECKED):
        distances, _ = squared_distances(block, points)
        of_all = max(of_all, float(distances.max()))
        if evidence.decisions("ranking"):
            of_nearest = max(of_nearest, float(distances.kthvalue(min(k, len(points))).values.max()))
    for squared in (of_all, of_nearest):
        for distance, radius in ((squared, threshold**0.5), (squared**0.5, threshold)):
            if abs(largest - distance) < 1e-3 * distance:
                return radius
    return None


def _agrees(groups: Groups, found: _Found, slots: Tensor, space: Space) -> bool:
    """Groups are compared by their members' distances, so that ties and rounding make no difference."""
    checked = torch.linspace(0, len(found.centres) - 1, min(_CENTRES_CHECKED, len(found.centres))).long()
    distances, rounding = squared_distances(space.values[found.centres[checked]], space.values[slots])
    by_slot = torch.full((len(checked), len(space.values) + 1), torch.nan, dtype=torch.float64)
    by_slot[:, slots], by_slot[:, _NOBODY] = distances, -1.0
    width = max(groups.k, found.members.shape[1])

    def profile(members: Tensor) -> Tensor:
        members = torch.nn.functional.pad(members, (0, width - members.shape[1]), value=_NOBODY).sort().values
        if found.as_sets:
            members[:, 1:].masked_fill_(members[:, 1:] == members[:, :-1], _NOBODY)
        return by_slot.gather(1, members % by_slot.shape[1]).sort().values

    seen, agreeing = profile(found.members[checked]), torch.zeros(len(checked), dtype=torch.bool)
    for margin in (0, -rounding, rounding) if groups.radius else (0,):
        agreeing |= ((profile(_search(groups, distances + margin, slots)) - seen).abs() <= rounding).all(1)
    return bool(agreeing.float().mean() > 0.98)  # a group may have two members at the very edge of its ball


def _search(groups: Groups, distances: Tensor, slots: Tensor) -> Tensor:
    """The slots that ``groups`` stands for, from the squared distances (Q, n) of its members."""
    inside = distances <= (torch.inf if groups.radius is None else groups.radius**2)
    skipped = int(not groups.with_self)
    keys = distances if groups.by_distance else torch.where(inside, torch.arange(len(slots)), len(slots))
    places = keys.topk(min(groups.k + skipped, len(slots)), largest=False).indices[:, skipped:]
    members = slots[places]
    return torch.where(inside.gather(1, places), members, members[:, :1] if groups.padded else _NOBODY)
