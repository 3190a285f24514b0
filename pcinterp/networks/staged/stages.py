"""What a network computes, with nothing left of how it was written.

A stage is a matrix with ``width`` columns. Its ``domain`` says what its rows are: the points of a :class:`Level`, the
(centre, neighbour) pairs of some :class:`Groups`, or, if it is None, the clouds. Build stages with ``folding``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

Pooling = Literal["max", "mean", "sum"]


class Domain:
    """What the rows of a stage stand for."""


class Level(Domain):
    """Some points of each cloud. This class is the input's own points; its subclasses sample a ``parent``."""

    parent: "Level | None" = None

    def lineage(self) -> list["Level"]:
        """This level, its parent, and so on up to the input."""
        return [self, *(self.parent.lineage() if self.parent else [])]


@dataclass(eq=False, kw_only=True)
class FarthestSample(Level):
    """Farthest-point sampling in the three columns of ``space``."""

    parent: Level
    space: "Stage"
    count: int
    start: int | None = 0  # a slot of the parent, or None for the point farthest from the mean
    each_slot_once: bool = False  # once distinct points run out it takes the coincident slots left, and not slot 0


@dataclass(eq=False, kw_only=True)
class FixedSample(Level):
    """The same slots of every cloud."""

    parent: Level
    slots: Tensor


@dataclass(frozen=True)
class Groups(Domain):
    """For each of the ``centres``, up to ``k`` of the ``members`` that are close to it in ``space``."""

    centres: Level
    members: Level
    space: "Stage"
    k: int
    radius: float | None = None
    by_distance: bool = True  # the k nearest, or else the k lowest-numbered within the radius
    with_self: bool = True
    padded: bool = True  # whether a mean or sum counts the first member again for each place left open


@dataclass(frozen=True, eq=False)
class Stage:
    domain: Domain | None
    width: int

    @property
    def sources(self) -> tuple["Stage", ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Input(Stage):
    """Every channel of the masked clouds, xyz first."""

    domain: Level


@dataclass(frozen=True, eq=False)
class Term:
    """``source @ weight`` for a matrix. Otherwise ``source[:, columns] * weight``, where either may be left out."""

    source: Stage
    weight: Tensor | None = None
    columns: Tensor | None = None

    @property
    def dense(self) -> bool:
        return self.weight is not None and self.weight.dim() == 2

    def apply(self, x: Tensor) -> Tensor:
        x = x if self.columns is None else x[..., self.columns]
        if self.weight is None:
            return x
        return x @ self.weight if self.dense else x * self.weight


@dataclass(frozen=True, eq=False)
class Linear(Stage):
    """``leaky_relu(sum of the terms + bias, slope)``, for a slope from 0 (ReLU) to 1 (no activation)."""

    terms: tuple[Term, ...]
    bias: Tensor
    slope: float = 1.0

    @property
    def sources(self) -> tuple[Stage, ...]:
        return tuple(term.source for term in self.terms)


@dataclass(frozen=True)
class Joined(Stage):
    """Its parts side by side."""

    parts: tuple[Stage, ...]

    @property
    def sources(self) -> tuple[Stage, ...]:
        return self.parts


@dataclass(frozen=True, eq=False)
class Mapped(Stage):
    """A torch function of its arguments that treats each row alone."""

    function: Callable[..., Tensor]
    arguments: tuple[Stage, ...]

    @property
    def sources(self) -> tuple[Stage, ...]:
        return self.arguments


@dataclass(frozen=True, eq=False)
class Transformed(Stage):
    """Each point times its cloud's own ``matrix``, which is stored line by line: the use of a T-Net."""

    domain: Level
    source: Stage
    matrix: Stage

    @property
    def sources(self) -> tuple[Stage, ...]:
        return self.source, self.matrix


@dataclass(frozen=True)
class Carried(Stage):
    """Each row takes the value of its cloud or its point. A pair takes its neighbour's, or its centre's."""

    source: Stage
    from_centre: bool = False

    @property
    def sources(self) -> tuple[Stage, ...]:
        return (self.source,)


@dataclass(frozen=True)
class Pooled(Stage):
    """Points pooled over their cloud, or pairs over their group. Only groups have a ``sum``."""

    source: Stage
    kind: Pooling

    @property
    def sources(self) -> tuple[Stage, ...]:
        return (self.source,)


def search_spaces(domain: Domain | None) -> Iterator[Stage]:
    """The stages whose distances decide which rows ``domain`` has."""
    if isinstance(domain, Groups):
        yield domain.space
        domain = domain.centres
    if isinstance(domain, Level):
        yield from (level.space for level in domain.lineage() if isinstance(level, FarthestSample))


def upstream(*stages: Stage) -> set[Stage]:
    """These stages and all that they need."""
    found, waiting = set[Stage](), list(stages)
    while waiting:
        if (stage := waiting.pop()) not in found:
            found.add(stage)
            waiting += [*stage.sources, *search_spaces(stage.domain)]
    return found
