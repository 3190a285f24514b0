"""The tables of a comparison: with a column for each network to read, and as rows for CSV files and frames."""

from collections.abc import Iterator

from pcinterp.presentation.about import accuracy_word, clouds_phrase, data_name, network_name
from pcinterp.presentation.lineup import Lineup
from pcinterp.presentation.published import yardsticks
from pcinterp.presentation.runs import ACCURACIES, Runs
from pcinterp.presentation.table import Table
from pcinterp.presentation.tables import PAPER_NOTE, TITLES, caveats, form_of, interaction_table
from pcinterp.presentation.wording import (
    Cell,
    extent,
    interval_note,
    listed,
    number,
    percent,
    percentage_points,
    ranged,
)
from pcinterp.report.records import MEASURES
from pcinterp.report.sheets import Row
from pcinterp.report.summary import Entry

_EVERY_MEASURE = (*MEASURES, *ACCURACIES)


def title_of(lineup: Lineup, measure: str) -> str:
    where = "over a transform's poses" if measure == "mean_accuracy" else "at each cloud's worst pose"
    return TITLES.get(measure) or f"{accuracy_word(lineup.labelled).capitalize()} {where}"


def evidence(lineup: Lineup) -> str:
    """The clouds and seeds that the figures rest on, and what their ranges mean."""
    phrases = [clouds_phrase(runs) for runs in lineup.runs]
    each = (f"{phrase} for {runs.name}" for phrase, runs in zip(phrases, lineup.runs, strict=True))
    seeds = f", with {extent((len(runs.seeds) for runs in lineup.runs), 'training seed')} a network" * lineup.has_seeds
    note = interval_note(max(len(runs.clouds) for runs in lineup.runs), lineup.has_seeds)
    return f"On {phrases[0] if len(set(phrases)) == 1 else listed(each)}{seeds}. {note}"


def _cell(runs: Runs, measure: str, transform: str, labelled: bool) -> Cell:
    cell = ranged(runs.pooled(measure, transform), form_of(measure))
    mixed = measure in ACCURACIES and runs.labelled and not labelled  # under a title that does not say accuracy
    return cell._replace(text=f"accuracy {cell.text}") if mixed else cell


def _clean(runs: Runs) -> Cell | str:
    return ranged(runs.pooled("clean_accuracy"), percent) if runs.labelled else "no labels"


def _header(lineup: Lineup, first: str) -> list[str]:
    return [first, *(runs.name for runs in lineup.runs)]


def results_table(lineup: Lineup) -> Table:
    def row(runs: Runs) -> list[Cell | str]:
        networks = listed(dict.fromkeys(map(network_name, runs.results)), most=3)
        counts = str(len(runs.seeds)), str(len(runs.clouds))
        return [runs.name, _clean(runs), *counts, networks, data_name(runs.first) or "", runs.first.settings["preset"]]

    rows = list(map(row, lineup.runs))
    return Table("The results", ["name", "accuracy", "seeds", "clouds", "network", "data", "preset"], rows)


def short_table(lineup: Lineup) -> Table:
    """Accuracy and sensitivity together."""
    word = accuracy_word(lineup.labelled)
    rows: list[list[Cell | str]] = [["none", "accuracy", *map(_clean, lineup.runs)]] * lineup.labelled
    for transform in lineup.transforms:
        for first, name, measure in ((transform, word, "mean_accuracy"), ("", "sensitivity", "sensitivity")):
            cells = [_cell(runs, measure, transform, lineup.labelled) for runs in lineup.runs]
            clear = [False, *(lineup.difference(runs.name, measure, transform)["clear"] for runs in lineup.others)]
            rows.append([first, name, *(cell._replace(starred=own) for cell, own in zip(cells, clear, strict=True))])
    star = f" A star marks a clear paired difference from {lineup.base.name}." * bool(lineup.others)
    note = f"{evidence(lineup)} {word.capitalize()} is the share over a transform's poses.{star}"
    return Table(f"Sensitivity and {word} by transform", ["transform", *_header(lineup, "measure")], rows, note)


def measure_table(lineup: Lineup, measure: str) -> Table:
    entries = [runs.pooled(measure, transform) for runs in lineup.runs for transform in lineup.transforms]
    unstable = any(entry.get("unstable_clouds") for entry in entries)
    papers = [yardsticks(runs.first, measure) for runs in lineup.runs]
    rows: list[list[Cell | str]] = []
    if measure in ACCURACIES and lineup.labelled:
        rows.append(["none", *map(_clean, lineup.runs)])
    cited = False
    for transform in lineup.transforms:
        rows.append([transform, *(_cell(runs, measure, transform, lineup.labelled) for runs in lineup.runs)])
        if unstable:
            medians = (runs.pooled(measure, transform).get("median") for runs in lineup.runs)
            rows.append([f"{transform}, median", *("undefined" if own is None else number(own) for own in medians)])
        same = [
            paper.by_network.get(paper.same_network or "") if (paper := own.get(transform)) else None for own in papers
        ]
        if any(same):
            cited = True
            rows.append([f"{transform}, paper", *("" if mean is None else form_of(measure)(mean) for mean in same)])
    note = " ".join(filter(None, [evidence(lineup), PAPER_NOTE * cited, caveats(entries)]))
    return Table(title_of(lineup, measure), _header(lineup, "transform"), rows, note)


def difference_tables(lineup: Lineup, measure: str) -> Iterator[Table]:
    """One, or none if no result shares a cloud with the first."""
    if not (pairs := {name: pair for name, pair in lineup.pairs.items() if pair}):
        return
    form = percentage_points if measure in ACCURACIES else form_of(measure)
    rows: list[list[Cell | str]] = [
        [transform, *(ranged(lineup.difference(name, measure, transform), form, "difference") for name in pairs)]
        for transform in lineup.transforms
    ]
    counts = [len(base.clouds) for base, _ in pairs.values()]
    note = (
        f"Each network's figure minus that of {lineup.base.name}{', in percentage points' * (measure in ACCURACIES)}, "
        f"paired on {extent(counts, 'shared cloud')}. {interval_note(max(counts), lineup.has_seeds)} "
        "A star marks a difference that stands clear of zero and of the estimates' own error."
    )
    yield Table(f"{title_of(lineup, measure)}: difference from {lineup.base.name}", ["transform", *pairs], rows, note)


def class_table(lineup: Lineup, measure: str, transform: str) -> Table:
    columns = [runs.by_class() for runs in lineup.runs]
    rows = [
        [name, *(_cell(own[name], measure, transform, lineup.labelled) if name in own else "" for own in columns)]
        for name in dict.fromkeys(name for own in columns for name in own)
    ]
    sizes = extent((len(runs.clouds) for own in columns for runs in own.values()), "cloud")
    header = _header(lineup, "class" if lineup.labelled else "predicted class")
    title = f"{title_of(lineup, measure)} by class, under {transform}"
    return Table(title, header, rows, f"{evidence(lineup)} A class has {sizes}, and one cloud gives no range.")


def interaction_tables(lineup: Lineup) -> Iterator[Table]:
    if curves := {runs.name: curve for runs in lineup.runs if (curve := runs.interactions("original"))}:
        yield interaction_table(curves, interval_note(max(own["clouds"] for own in curves.values()), lineup.has_seeds))


def _ends(entry: Entry) -> Row:
    return dict(zip(("low", "high"), entry["interval"] or (None, None), strict=True))


def _measured(runs: Runs, transforms: list[str], measure: str) -> Iterator[tuple[Row, Entry]]:
    """An unlabelled result has no accuracy, and says ``unchanged`` for the share that keeps its prediction."""
    if measure == "clean_accuracy":
        transforms = [""] * runs.labelled
    for transform in transforms:
        name = measure if runs.labelled else measure.replace("accuracy", "unchanged")
        yield {"measure": name, "transform": transform}, runs.pooled(measure, transform)


def pooled_rows(lineup: Lineup) -> list[Row]:
    return [
        {"result": runs.name, **names, **{key: entry.get(key) for key in ("mean", "std", "stderr", "clouds")}}
        | _ends(entry)
        | {"median": entry.get("median"), "seeds": len(runs.seeds)}
        for measure in _EVERY_MEASURE
        for runs in lineup.runs
        for names, entry in _measured(runs, lineup.transforms, measure)
    ]


def class_rows(lineup: Lineup) -> list[Row]:
    return [
        {"result": runs.name, "class": name, **names, "mean": entry["mean"], **_ends(entry), "clouds": entry["clouds"]}
        for runs in lineup.runs
        for name, own in runs.by_class().items()
        for measure in _EVERY_MEASURE
        for names, entry in _measured(own, lineup.transforms, measure)
    ]


def difference_rows(lineup: Lineup) -> list[Row]:
    rows = []
    for measure in _EVERY_MEASURE:
        for other in lineup.others:
            if measure in ACCURACIES and other.labelled != lineup.base.labelled:
                continue
            for names, _ in _measured(other, lineup.transforms, measure):
                entry = lineup.difference(other.name, measure, names["transform"])
                row = {"result": other.name, "against": lineup.base.name, **names}
                row |= {key: entry[key] for key in ("clouds", "difference", "stderr")}
                row["margin"] = entry["interval"] and (entry["interval"][1] - entry["interval"][0]) / 2
                rows.append(row | _ends(entry) | {"clear": entry["clear"]})
    return rows
