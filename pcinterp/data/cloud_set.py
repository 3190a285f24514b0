"""A named, labelled list of clouds that are read only when asked for."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from pcinterp.data.conversion import Converted, Converter, Item
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.errors import require_range

UNLABELLED = -1

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class CloudSet:
    origin: str  # where it came from, for messages
    names: Sequence[str]
    labels: np.ndarray
    items: Sequence[Item]
    classes: Sequence[str] | None = None
    up: str | None = None
    ordered: bool = False  # every prefix of a cloud is an even sample of it
    dataset: str | None = None  # the public data set that this is, if known
    variant: str | None = None  # which of the source's variants, where they have names
    _told: set[str] = field(default_factory=set, repr=False)  # what has been logged; subsets share it

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, indices: Sequence[int] | np.ndarray) -> "CloudSet":
        names, items = [self.names[i] for i in indices], [self.items[i] for i in indices]
        return replace(self, names=names, labels=self.labels[np.asarray(indices, int)], items=items)

    def in_turn(self) -> list[int]:
        """All indices, class by class in turn, each class in the data's order."""
        return classes_in_turn(self.labels)

    def split(self, fraction: float, seed: int) -> tuple["CloudSet", "CloudSet"]:
        """The training and validation parts. Each class of two or more clouds has some in both."""
        require_range("val_fraction", fraction, 1e-6, 0.9)
        rng, held = np.random.RandomState(seed), np.zeros(len(self), bool)
        for label in np.unique(self.labels):
            members = rng.permutation(np.flatnonzero(self.labels == label))
            held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def relabelled(self, classes: Sequence[str]) -> "CloudSet":
        """The clouds of these classes, numbered in their order."""
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([numbers.get(name, UNLABELLED) for name in self.classes or ()], int)[self.labels]
        return replace(self, labels=labels, classes=list(classes)).subset(np.flatnonzero(labels != UNLABELLED))

    def load(self, preprocessing: Preprocessing) -> list[np.ndarray]:
        """Every cloud, (N, channels) float32. Files are converted once, in parallel, into the cache."""
        subjects = [f"{self.origin}, cloud {name}" for name in self.names]
        converted = Converter(preprocessing, self.up, self.ordered)(self.items, subjects)
        for name, one in zip(self.names, converted, strict=True):
            self._tell(name, one)
        return [one.cloud for one in converted]

    def _tell(self, name: str, converted: Converted) -> None:
        """Each kind of change to the clouds is logged once, with the first cloud that it met."""
        size, own = len(converted.cloud), converted.own_points
        for happened, message, count in (
            (own < size, f"Clouds of fewer than {size:,} points are padded with repeats", own),
            (converted.dropped, "Points with no return, at NaN or (0, 0, 0), are dropped", converted.dropped),
            (converted.zeros, "Many points lie at (0, 0, 0), and are kept as padding", converted.zeros),
        ):
            if happened and message not in self._told:
                self._told.add(message)
                log.warning("%s: %s, for one, has %s.", message, name, f"{count:,}")


def unique_names(names: Iterable[str]) -> list[str]:
    """Repeats of a name are numbered."""
    counts: dict[str, int] = {}
    unique = []
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        unique.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return unique


def classes_in_turn(labels: np.ndarray) -> list[int]:
    by_class = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return [index for turn in zip_longest(*by_class) for index in turn if index is not None]
