"""Several networks' results, checked to measure the same thing and lined up against the first."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

from pcinterp.errors import InputError
from pcinterp.presentation.differences import between_networks, on_shared_clouds
from pcinterp.presentation.runs import Runs
from pcinterp.report.pairing import by_content, mismatches, shared_transforms
from pcinterp.report.result import Result
from pcinterp.report.summary import Entry


class Lineup:
    """The numbers of a comparison. :class:`pcinterp.Comparison` adds the showing and saving."""

    def __init__(self, results: Mapping[str, Sequence[Result]]) -> None:
        named = [
            (name if len(own) == 1 else f"{name} (result {place})", result)
            for name, own in results.items()
            for place, result in enumerate(own, 1)
        ]
        _require_alike(named)
        self.transforms = shared_transforms([result for _, result in named])
        if not self.transforms:
            raise InputError("these results have no transform in common")
        self.runs = [Runs(name, own) for name, own in results.items()]
        self.base, *self.others = self.runs
        self.pairs = {other.name: on_shared_clouds(self.base, other) for other in self.others}
        self.labelled = all(runs.labelled for runs in self.runs)
        self.has_seeds = any(len(runs.seeds) > 1 for runs in self.runs)
        self._differences: dict[tuple[str, str, str], Entry] = {}

    def difference(self, name: str, measure: str, transform: str = "") -> Entry:
        """The figure of ``name`` minus that of the first network, on the clouds that both hold."""
        if (key := (name, measure, transform)) not in self._differences:
            self._differences[key] = between_networks(self.pairs[name], measure, transform)
        return self._differences[key]


def _require_alike(named: Sequence[tuple[str, Result]]) -> None:
    """Where the first result holds every cloud that two others share, it stands for both."""
    first, clouds = named[0][1], cache(lambda result: by_content(result).keys())
    for (name, one), (other_name, other) in combinations(named, 2):
        settled = one is not first and clouds(one) & clouds(other) <= clouds(first)
        if not settled and (mismatch := next(mismatches(one, other), None)):
            raise InputError(f"{name} and {other_name} cannot be ranked, as {mismatch}")


def runs_of(subject: Result | Lineup) -> list[Runs]:
    return subject.runs if isinstance(subject, Lineup) else [Runs("", [subject])]
