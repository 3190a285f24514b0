"""The processes that share an analysis."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.distributed as dist

from pcinterp.errors import InputError

T = TypeVar("T")


# A group has to end with its world. One that lasts until Python exits may abort the process there.
_groups = WeakKeyDictionary[Any, Any]()


def _patient_group() -> Any:
    """Ranks may finish hours apart, and only exchange host objects, so they meet in a gloo group of their own."""
    if dist.group.WORLD not in _groups:
        _groups[dist.group.WORLD] = dist.new_group(backend="gloo", timeout=timedelta(days=7))
    return _groups[dist.group.WORLD]


class Ranks:
    """The processes of the default process group, or this one alone."""

    def __init__(self, distributed: bool = False) -> None:
        active = distributed and dist.is_available() and dist.is_initialized()
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if active else (0, 1)
        if self.size > 1:
            _patient_group()  # now, while the ranks are still together

    def each(self, work: Callable[[], T]) -> list[T]:
        """Every rank's result. A failure on one rank is raised on all, so that none is left waiting."""
        if self.size == 1:
            return [work()]
        failure: Exception | None = None
        try:
            outcome: tuple[Any, Exception | None] = work(), None
        except Exception as error:
            failure = error
            told = (
                InputError(str(error))
                if isinstance(error, InputError)
                else RuntimeError(f"rank {self.rank}: {error!r}")
            )
            outcome = None, told
        outcomes: list[Any] = [None] * self.size
        with torch.inference_mode(False):
            dist.all_gather_object(outcomes, outcome, _patient_group())
        if failure := failure or next((error for _, error in outcomes if error), None):
            raise failure
        return [result for result, _ in outcomes]

    def own(self, work: Callable[[], T]) -> T:
        """This rank's result, once ``work`` has succeeded on all."""
        results: list[T] = []
        self.each(lambda: results.append(work()))
        return results[0]

    def first(self, work: Callable[[], T]) -> T:
        """The result of ``work`` on rank 0, which alone runs it."""
        return self.each(lambda: work() if self.rank == 0 else None)[0]  # type: ignore[return-value]

    def map(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """The results of all ``jobs``, on every rank; each rank runs some of them."""
        own = jobs[share_out([1] * len(jobs), self.size)[self.rank]]
        return [result for results in self.each(lambda: [job() for job in own]) for result in results]


def share_out(costs: Sequence[int], ranks: int) -> list[slice]:
    """Runs of about equal cost. Neighbours stay together, as they share their poses."""
    middles = np.cumsum(costs) - np.asarray(costs) / 2
    cuts = np.searchsorted(middles, np.linspace(0, sum(costs), ranks + 1))
    return [slice(int(start), int(stop)) for start, stop in pairwise(cuts)]
