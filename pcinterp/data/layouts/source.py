"""What every layout gives: its parts, listed only when asked for, and the splits that are made of them."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pcinterp.data.catalogue import MODELNET10, SHAPENET_PART, identify, plain_name
from pcinterp.data.cloud_set import CloudSet
from pcinterp.errors import InputError, blaming

SPLITS = ("train", "val", "test")
WHOLE = "whole"  # the one part of a source that has no splits of its own
POOL = "pool"  # what a seeded share is held out of, where that is more than the "train" part
SPLIT_WORD = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])", re.IGNORECASE)
DEFAULT_VAL_FRACTION = 0.1

Parts = Mapping[str, Callable[[], CloudSet]]

_TEN_OF = {"modelnet40": MODELNET10, "shapenet_part16": SHAPENET_PART}

log = logging.getLogger(__name__)


class MissingSplit(InputError):
    """The data set exists, but has no such split."""


def split_in(name: str) -> str | None:
    """The split that a word of the name stands for: ``val`` for ``X_valid``."""
    found = SPLIT_WORD.search(name)
    return "".join(found.groups("")).lower() if found else None


@dataclass(frozen=True)
class Wish:
    """Which of a source's variants is wanted. Only ``variant`` binds; the others are hints from the network."""

    variant: str | None = None
    trained_variant: str | None = None
    outputs: int | None = None

    @property
    def asked_classes(self) -> int | None:
        asked = re.fullmatch(r"(?:modelnet|shapenet|shapenetpart)?(\d+)", plain_name(self.variant or ""))
        return int(asked[1]) if asked else None

    @property
    def classes(self) -> int | None:
        return self.asked_classes or self.outputs

    def choose(self, offered: Sequence[str], standard: Sequence[str]) -> str:
        """One of the variants ``offered``. Unless told, it is the first ``standard`` one that is there."""
        by_name, listing = {plain_name(name): name for name in offered}, ", ".join(offered)
        if self.variant is not None:
            if plain_name(self.variant) not in by_name:
                raise InputError(f"`variant` must be one of {listing}, got {self.variant!r:.60}")
            return by_name[plain_name(self.variant)]
        if len(offered) == 1:
            return offered[0]
        chosen = next((name for name in (self.trained_variant, *standard) if name in offered), None)
        if chosen is None:
            raise InputError(f"holds several variants; choose one of {listing} with `variant`")
        others = [name for name in offered if name != chosen]
        more = ", ".join(others[:5]) + (f" or {len(others) - 5} more" if len(others) > 5 else "")
        log.warning("Took the variant %s; `variant` chooses %s.", chosen, more)
        return chosen


@dataclass(frozen=True)
class Source:
    parts: Parts
    variant: str | None = None  # the one that was chosen, in a layout whose variants have names
    origin: str = ""
    wish: Wish = field(default_factory=Wish)

    def part(self, *names: str) -> CloudSet | None:
        """The first of these parts that the layout has; None if there is none, or it is empty."""
        if (name := next((name for name in names if name in self.parts), None)) is None:
            return None
        with blaming(self.origin, "damaged, or not in a known layout"):
            if not (clouds := self.parts[name]()):
                return None
            if self.wish.classes == 10 and (ten := _TEN_OF.get(identify(clouds.classes) or "")):
                clouds = clouds.relabelled(ten)
            if self.wish.variant and not self.variant and self.wish.asked_classes != len(clouds.classes or "?"):
                raise InputError(f"has no variant {self.wish.variant!r:.60}; leave out `variant`")
        return replace(clouds, origin=self.origin, dataset=identify(clouds.classes), variant=self.variant) or None

    def required(self, split: str, *names: str) -> CloudSet:
        if not (clouds := self.part(*names)):
            raise MissingSplit(f"{self.origin}: holds no {split} clouds; choose another `split`")
        return clouds

    def test(self) -> CloudSet:
        return self.required("test", "test", WHOLE)

    def pool(self) -> CloudSet:
        return self.required("train", POOL, "train", WHOLE)

    def training(self, val_fraction: float | None, split_seed: int) -> tuple[CloudSet, CloudSet]:
        """``train`` and ``val``: the source's own if it has a validation set, unless a share is asked for."""
        if own := self.own_validation(val_fraction):
            return self.required("train", "train"), own
        if val_fraction is not None and "val" in self.parts:
            log.warning("%s: val is the seeded share that training holds out, not the data's own set.", self.origin)
        return self.pool().split(DEFAULT_VAL_FRACTION if val_fraction is None else val_fraction, split_seed)

    def own_validation(self, val_fraction: float | None) -> CloudSet | None:
        return self.part("val") if val_fraction is None else None
