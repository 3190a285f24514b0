"""Turns stages into calls of the ops, choosing the fused op wherever one fits."""

from collections.abc import Callable
from functools import partial, wraps
from itertools import accumulate, pairwise
from operator import attrgetter, itemgetter
from typing import Any, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from pcinterp.networks.fast import Outlook
from pcinterp.networks.sorted_lists import nearest_in_space, sort_if_worthwhile
from pcinterp.networks.staged import gathering, regional, searching
from pcinterp.networks.staged.folding import activate, carry, combine, is_coordinates, join
from pcinterp.networks.staged.schedule import Result, Schedule
from pcinterp.networks.staged.stages import (
    Carried,
    Domain,
    FarthestSample,
    FixedSample,
    Groups,
    Input,
    Joined,
    Level,
    Linear,
    Mapped,
    Pooled,
    Pooling,
    Stage,
    Term,
    Transformed,
    search_spaces,
    upstream,
)
from pcinterp.ops import Affine, Ops
from pcinterp.ops.affine import NARROW, affine
from pcinterp.ops.rows import keep_slots

Preparation = Callable[[Tensor, Tensor, Outlook], Any]  # from poses and regions
_Method = TypeVar("_Method", bound=Callable[..., Result])


def _once(method: _Method) -> _Method:
    """Schedule the calls for the same arguments only once."""

    @wraps(method)
    def remembered(plan: "Plan", *arguments: Any) -> Result:
        if (key := (method, *arguments)) not in plan.known:
            plan.known[key] = method(plan, *arguments)
        return plan.known[key]

    return cast(_Method, remembered)


class Plan:
    """The calls that give the value of ``output`` from a batch and from the results of ``preparations``.

    Args:
        dtype: the precision of wide products over points. Those that a search depends on stay in float32.
        by_region: move pooling into the preparations where that is possible.
    """

    def __init__(self, output: Stage, ops: Ops, dtype: torch.dtype, device: torch.device, by_region: bool = True):
        self.ops, self.dtype, self.device, self.by_region = ops, dtype, device, by_region
        self.stages = upstream(output)
        self.searched = upstream(*(space for stage in self.stages for space in search_spaces(stage.domain)))
        self.schedule, self.known = Schedule(inputs=2), dict[Any, Result]()
        self.batch, self.prepared = self.schedule.inputs
        self.preparations: list[Preparation] = []
        self.places: dict[tuple[Stage, torch.dtype], Result] = {}  # columns of a Joined that a kernel may write to
        self.floats_per_row = 0  # stays 0 if no call needs the packed rows
        self.output = self.value(output)

    def run(self, batch: Any, prepared: list[Any]) -> Tensor:
        return self.schedule.run(self.output, batch, prepared)

    def _prepare(self, preparation: Preparation) -> Result:
        self.preparations.append(preparation)
        return self.schedule.add(itemgetter(len(self.preparations) - 1), self.prepared)

    # Levels and groups

    @_once
    def _sample(self, level: Level) -> Result:
        """The level's rows, and the row of its parent that each came from."""
        if isinstance(level, FixedSample):
            return self.schedule.add(partial(keep_slots, slots=level.slots.to(self.device)), self._rows(level.parent))
        assert isinstance(level, FarthestSample)
        inputs = self._rows(level.parent), self._space(level.space, level.parent)
        return self.schedule.add(partial(searching.sample_farthest, self.ops, level), *inputs)

    @_once
    def _rows(self, level: Level) -> Result:
        if level.parent is None:
            return self.schedule.add(attrgetter("rows"), self.batch)
        return self.schedule.add(itemgetter(0), self._sample(level))

    @_once
    def _origins(self, level: Level, above: Level | None) -> Result:
        """The row of ``above``, or the cloud, that each row of ``level`` came from."""
        if above is None or above is level:
            return self.schedule.add(attrgetter("index" if above else "owner"), self._rows(level))
        in_parent = self.schedule.add(itemgetter(1), self._sample(level))
        if above is level.parent:
            return in_parent
        assert level.parent is not None
        return self.schedule.add(gathering.take, self._origins(level.parent, above), in_parent)

    def _space(self, space: Stage, level: Level) -> Result:
        if is_coordinates(space):
            return self.schedule.add(attrgetter("points"), self._rows(level))
        return self.value(carry(space, level))

    @_once
    def _sorted_lists(self) -> Result:
        return self._prepare(sort_if_worthwhile)

    @_once
    def _members(self, groups: Groups) -> Result:
        """Each group's members (Q, k), and how many of them are real."""
        ops, add = self.ops, self.schedule.add
        rows, centres = self._rows(groups.members), self._rows(groups.centres)
        own, space = self._origins(groups.centres, groups.members), self._space(groups.space, groups.members)
        if not groups.by_distance:
            pools = (stage for stage in self.stages if isinstance(stage, Pooled) and stage.source.domain == groups)
            repeats = any(pool.kind != "max" for pool in pools)
            return add(partial(searching.ball_members, ops, groups, repeats), rows, centres, own, space)
        k = add(lambda rows: min(groups.k + (not groups.with_self), rows.slots), rows)
        if groups.members.parent is None and is_coordinates(groups.space):
            nearest = add(partial(nearest_in_space, ops), self._sorted_lists(), self.batch, own, centres, k)
        else:
            nearest = add(ops.nearest, space, rows, own, centres, k)
        return add(partial(searching.trim_nearest, groups), nearest, own, space)

    # Stages

    @_once
    def value(self, stage: Stage) -> Result:
        add, domain = self.schedule.add, stage.domain
        self.floats_per_row += stage.width * (domain.k if isinstance(domain, Groups) else domain is not None)
        match stage:
            case Input():
                return add(attrgetter("channels"), self.batch)
            case Linear(domain=Groups() as groups) if _mixes_two_points(stage):
                ends = self._ends(stage, self._precision(stage))
                return add(partial(gathering.pair_layer, stage.slope), *ends, self._members(groups))
            case Linear():
                return self._linear(stage, self._precision(stage))
            case Joined():
                return self._joined(stage, self._precision(stage))
            case Mapped():
                return add(lambda *xs: stage.function(*(x.float() for x in xs)), *map(self.value, stage.arguments))
            case Transformed():
                dtype = self._precision(stage) if stage.source.width >= NARROW else torch.float32
                matrices = add(lambda x: x.to(dtype).unflatten(1, (-1, stage.width)), self.value(stage.matrix))
                return add(self.ops.transform, self.value(stage.source), matrices, self._rows(stage.domain))
            case Carried(domain=Groups() as groups):
                return add(
                    partial(gathering.on_pairs, stage.from_centre), self.value(stage.source), self._members(groups)
                )
            case Carried(domain=Level() as level, source=Stage(domain=Level() | None as above)):
                return add(gathering.take, self.value(stage.source), self._origins(level, above))
            case Pooled(source=Stage(domain=Groups() as groups)):
                return self._pool_groups(stage, groups)
            case Pooled():
                return self._pool_clouds(stage)
        raise NotImplementedError(type(stage).__name__)

    def _precision(self, stage: Stage) -> torch.dtype:
        return torch.float32 if stage.domain is None or stage in self.searched else self.dtype

    @_once
    def _joined(self, stage: Stage, dtype: torch.dtype) -> Result:
        if not isinstance(stage, Joined):
            return self.value(stage)
        add, dtype = self.schedule.add, dtype if stage.width >= NARROW else torch.float32
        whole = add(partial(gathering.empty, stage.width, dtype, self.device), self._count(stage.domain))
        edges = [0, *accumulate(part.width for part in stage.parts)]
        for part, (start, stop) in zip(stage.parts, pairwise(edges), strict=True):
            place = add(itemgetter((slice(None), slice(start, stop))), whole)
            self.places[part, dtype] = place
            add(gathering.put, self.value(part), place)
        return whole

    def _affine(self, terms: tuple[Term, ...], bias: Tensor, slope: float, dtype: torch.dtype) -> Affine:
        weight = torch.cat([cast(Tensor, term.weight) for term in terms])
        return affine(weight.to(self.device), bias.to(self.device), slope, dtype)

    def _product(self, stage: Linear, dtype: torch.dtype) -> tuple[Result, Affine]:
        """The operands of a layer whose terms are all matrices."""
        return self._joined(join(stage.sources), dtype), self._affine(stage.terms, stage.bias, stage.slope, dtype)

    def _linear(self, stage: Linear, dtype: torch.dtype) -> Result:
        add, ops = self.schedule.add, self.ops
        if _is_product(stage):
            x, layer = self._product(stage, dtype)
            return add(lambda x: ops.linear(x, layer), x)
        bias, terms = stage.bias.to(self.device, copy=True), [_moved(term, self.device) for term in stage.terms]
        if not terms:
            return add(lambda count: bias.repeat(count, 1), self._count(stage.domain))
        parts = [add(term.apply, self.value(term.source)) for term in terms if not term.dense]
        if dense := tuple(term for term in stage.terms if term.dense):
            parts.append(self._linear(Linear(stage.domain, stage.width, dense, torch.zeros_like(stage.bias)), dtype))
        return add(lambda *xs: F.leaky_relu_(sum(xs, bias), stage.slope), *parts)

    def _count(self, domain: Domain | None) -> Result:
        if isinstance(domain, Groups):
            return self.schedule.add(lambda members: members[0].numel(), self._members(domain))
        if isinstance(domain, Level):
            return self.schedule.add(lambda rows: len(rows.owner), self._rows(domain))
        return self.schedule.add(lambda batch: len(batch.pose), self.batch)

    # Pooling

    def _pool_clouds(self, stage: Pooled) -> Result:
        add, source, width = self.schedule.add, stage.source, stage.width
        if self.by_region and regional.sees_points_alone(source):
            if stage.kind == "max":
                return add(partial(regional.maximum_of_regions, self.ops), self._by_region(stage), self.batch)
            return add(regional.mean_of_regions, self._by_region(stage), self.batch)
        assert isinstance(source.domain, Level)
        if not _is_product(source):
            return add(partial(gathering.pool_rows, stage.kind), self.value(source), self._rows(source.domain))
        return add(lambda x: x[:, :width] if stage.kind == "max" else x[:, width:], self._fused_pool(source))

    def _by_region(self, stage: Pooled) -> Result:
        """The pool of each region of each pose."""
        kinds = self._poolings(stage.source)
        return self.schedule.add(itemgetter(kinds.index(stage.kind)), self._region_tables(stage.source))

    def _poolings(self, source: Stage) -> list[Pooling]:
        return sorted(stage.kind for stage in self.stages if isinstance(stage, Pooled) and stage.source == source)

    @_once
    def _region_tables(self, source: Stage) -> Result:
        kinds = self._poolings(source)
        pools = join([Pooled(None, source.width, source, kind) for kind in kinds])
        plan = Plan(pools, self.ops, torch.float32, self.device, by_region=False)

        def tables(poses: Tensor, regions: Tensor, outlook: Outlook) -> list[Tensor]:
            pooled = plan.run(regional.Regions.of(poses, regions, outlook.sizes), [])
            return [table.contiguous() for table in pooled.chunk(len(kinds), 1)]

        return self._prepare(tables)

    @_once
    def _fused_pool(self, source: Stage) -> Result:
        """The layer's maximum, and beside it the mean if that is used too."""
        assert isinstance(source, Linear) and isinstance(source.domain, Level)
        x, layer = self._product(source, self._precision(source))
        with_mean = "mean" in self._poolings(source)
        return self.schedule.add(
            lambda x, rows: self.ops.linear_pool(x, layer, rows, with_mean), x, self._rows(source.domain)
        )

    def _pool_groups(self, stage: Pooled, groups: Groups) -> Result:
        add, ops, dtype = self.schedule.add, self.ops, self._precision(stage)
        first, layers = cast(Linear, activate(stage.source, 1.0)), list[Affine]()
        while _is_product(first) and len(first.terms) == 1 and isinstance(before := first.sources[0], Linear):
            first, layers = before, [self._affine(first.terms, first.bias, first.slope, dtype), *layers]
        if stage.kind != "max" or not _mixes_two_points(first):
            return add(
                partial(gathering.pool_pairs, stage.kind, groups.padded),
                self.value(stage.source),
                self._members(groups),
            )
        inputs = *self._ends(first, dtype), self._members(groups)
        if not layers:
            if (out := self.places.get((stage, dtype))) is None:
                out = add(partial(gathering.empty, stage.width, dtype, self.device), self._count(groups.centres))
            return add(partial(gathering.edge_max, ops, first.slope), *inputs, out)
        return add(lambda a, b, members: ops.group_max(a, -b, *members, *layers, slope=first.slope), *inputs)

    def _ends(self, stage: Linear, dtype: torch.dtype) -> tuple[Result, Result]:
        """A layer on pairs as a term of the neighbour plus a term of the centre: one product a point, not a pair."""
        groups, sums = cast(Groups, stage.domain), []
        self.floats_per_row += 2 * stage.width
        for level, from_centre in ((groups.members, False), (groups.centres, True)):
            ends = [(term, cast(Carried, term.source)) for term in stage.terms]
            terms = [
                Term(end.source, term.weight, term.columns) for term, end in ends if end.from_centre == from_centre
            ]
            bias = stage.bias if from_centre else torch.zeros_like(stage.bias)
            sums.append(self._with_exact_positions(combine(level, terms, bias), dtype))
        return sums[0], sums[1]

    def _with_exact_positions(self, stage: Linear, dtype: torch.dtype) -> Result:
        """Differences of products with coordinates stand for differences of coordinates, so they keep every bit."""
        narrow = tuple(term for term in stage.terms if term.source.width < NARROW)
        wide = tuple(term for term in stage.terms if term.source.width >= NARROW)
        if not (narrow and wide):
            return self._linear(stage, dtype)
        positions = self._linear(Linear(stage.domain, stage.width, narrow, stage.bias), torch.float32)
        features = self._linear(Linear(stage.domain, stage.width, wide, torch.zeros_like(stage.bias)), dtype)
        return self.schedule.add(Tensor.add_, positions, features)


def _is_product(stage: Stage) -> bool:
    return isinstance(stage, Linear) and bool(stage.terms) and all(term.dense for term in stage.terms)


def _mixes_two_points(stage: Stage) -> bool:
    """Whether ``stage`` is a first layer on pairs: all that it takes comes from the neighbour or from the centre."""
    return isinstance(stage, Linear) and all(isinstance(source, Carried) for source in stage.sources)


def _moved(term: Term, device: torch.device) -> Term:
    weight, columns = (None if x is None else x.to(device, copy=True) for x in (term.weight, term.columns))
    return Term(term.source, weight, columns)
