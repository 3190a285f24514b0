"""``pcinterp.compare``."""

import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pcinterp.errors import InputError, require_choice
from pcinterp.presentation import comparison_tables, contrasts
from pcinterp.presentation.lineup import Lineup
from pcinterp.presentation.report import Report, warnings_html
from pcinterp.presentation.table import Table
from pcinterp.presentation.wording import counted, listed, shortened
from pcinterp.report import sheets
from pcinterp.report.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

Source = Result | str | PathLike[str]

_POOLED = {
    "transform": comparison_tables.pooled_rows,
    "class": comparison_tables.class_rows,
    "difference": comparison_tables.difference_rows,
}
_OF_EACH_RESULT = ("cloud", "region", "pose", "faithfulness")


class Comparison(Lineup):
    """What :func:`pcinterp.compare` found. Printed, or left at the end of a notebook's cell, it is a short table.

    Example:
        >>> import pcinterp, torch
        >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["scale"])
        >>> comparison = pcinterp.compare({"before": report, "after": report})
        >>> comparison.findings()
        ['These clouds do not tell after from before under scale.']
    """

    def __init__(self, reports: Mapping[str, Sequence[Report]], folders: Mapping[str, Sequence[Path]]) -> None:
        super().__init__(reports)
        self.reports, self._folders = reports, folders

    def __repr__(self) -> str:
        names = listed((shortened(name, 24) for name in self.reports), most=5)
        return f"Comparison({names}; {counted(len(self.transforms), 'transform')})"

    def __str__(self) -> str:
        return "\n".join([*(f"Warning: {text}" for text in self.warnings), str(self.table())])

    def _repr_html_(self) -> str:
        return warnings_html(self.warnings) + self.table()._repr_html_()

    @property
    def warnings(self) -> list[str]:
        return contrasts.warnings(self)

    def table(self) -> Table:
        """Accuracy and sensitivity by transform. The table has ``to_latex()`` and ``to_markdown()``."""
        return comparison_tables.short_table(self)

    def findings(self) -> list[str]:
        """How each network stands against the first, in sentences."""
        return [sentence for sentences in contrasts.verdicts(self).values() for sentence in sentences]

    def to_frame(self, level: str = "cloud") -> "DataFrame":
        """A pandas frame, whose column ``result`` has the names.

        ``cloud``, ``region``, ``pose`` and ``faithfulness`` stack the reports' own frames, with a column ``seed``.
        ``transform`` and ``class`` have a row for each pooled figure, and ``difference`` for each paired difference.
        """
        import pandas as pd

        require_choice("`level`", level, (*_OF_EACH_RESULT, *_POOLED))
        if level in _POOLED:
            return sheets.to_frame(_POOLED[level](self))
        frames = {
            (name, seed): one.to_frame(level) for name, own in self.reports.items() for seed, one in enumerate(own)
        }
        return pd.concat(frames, names=["result", "seed"]).reset_index(["result", "seed"]).reset_index(drop=True)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write ``comparison.html``, the tables and the figures, and return the page's path."""
        from pcinterp.presentation.comparison_page import write_comparison  # matplotlib takes a while to import

        return write_comparison(self, Path(folder), self._folders)


def compare(
    results: Mapping[str, Source | Sequence[Source]] | Sequence[Source], *, names: Sequence[str] | None = None
) -> Comparison:
    """Set several networks side by side. Differences are from the first, paired on the clouds that both hold.

    Results that measure different things, such as other poses, regions or labels, are refused.

    Args:
        results: a dict from names to reports or folders of results. A list of them under one name pools the training
            seeds of one network, and its intervals then allow for seeds as well as clouds. Or just a list.
        names: for a list, a name for each; those that share a name are pooled. By default, the folders' or the
            networks' names.

    Example:
        >>> import pcinterp, torch
        >>> clouds = torch.randn(4, 64, 3)
        >>> def measured(network):
        ...     return pcinterp.analyze(network, clouds, regions=4, transforms=["translation"])
        >>> plain, centred = measured(lambda x: x.amax(1)), measured(lambda x: x.amax(1) - x.mean(1))
        >>> comparison = pcinterp.compare({"plain": plain, "centred": centred})
        >>> comparison
        Comparison(plain and centred; 1 transform)
        >>> bool(comparison.to_frame("difference").difference[0] < 0)
        True
    """
    groups: dict[str, list[Source]] = {}
    if isinstance(results, Mapping):
        if names is not None:
            raise InputError("`names` is for a list of results, as a dict has its own")
        named = [(name, source) for name, own in results.items() for source in _sources(own)]
    else:
        sources = _sources(results)
        names = _default_names(sources) if names is None else [names] if isinstance(names, str) else names
        if len(names) != len(sources):
            raise InputError(f"there are {counted(len(sources), 'result')} but {len(names)} in `names`")
        named = list(zip(names, sources, strict=True))
    for name, source in named:
        groups.setdefault(str(name), []).append(source)
    if not groups or not all(name.strip() for name in groups):
        raise InputError("give the results to compare, each with a name that is not empty")
    return Comparison(
        {name: [_opened(source) for source in own] for name, own in groups.items()},
        {name: [Path(one).resolve() for one in own if not isinstance(one, Result)] for name, own in groups.items()},
    )


def _sources(given: object) -> list[Source]:
    sources = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not sources or not all(isinstance(source, Result | str | PathLike) for source in sources):
        raise InputError(f"a result to compare is a report or a folder, or a list of them, got {given!r:.60}")
    return sources  # type: ignore[return-value]


def _opened(source: Source) -> Report:
    return Report(source.description, source.clouds) if isinstance(source, Result) else Report.load(source)


def _default_names(sources: Sequence[Source]) -> list[str]:
    """No two are the same, so that nothing is pooled unasked."""
    paths = [Path(source).resolve() for source in sources if not isinstance(source, Result)]
    if len(set(paths)) < len(paths):
        raise InputError("a folder is given twice")
    root = os.path.commonpath(paths) if len({path.name for path in paths}) < len(paths) else None
    folders = (path.relative_to(root).as_posix() if root else path.name for path in paths)
    names = [one.description["network"]["arch"] if isinstance(one, Result) else next(folders) for one in sources]
    return names if len(set(names)) == len(names) else [f"{name} {place}" for place, name in enumerate(names, 1)]
