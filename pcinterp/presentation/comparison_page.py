"""``comparison.html``, and the tables and figures that are written beside it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from matplotlib.figure import Figure

from pcinterp import plot
from pcinterp.errors import InputError, blaming
from pcinterp.files import atomic, write_text
from pcinterp.presentation import about, contrasts, latex
from pcinterp.presentation import comparison_tables as tables
from pcinterp.presentation.about import MEANINGS
from pcinterp.presentation.figures.drawing import chosen_transform
from pcinterp.presentation.html import Chart, Section, page
from pcinterp.presentation.lineup import Lineup
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.table import Table
from pcinterp.presentation.tables import curve_name, transform_table
from pcinterp.presentation.views import viewer
from pcinterp.presentation.wording import counted, extent, interval_note, listed, number, percent, shortened
from pcinterp.report.sheets import to_csv
from pcinterp.report.summary import pool_faithfulness

PAGE = "comparison.html"
_FILES = {
    "tables.md": "every table, in Markdown",
    "tables.tex": "every table, in LaTeX that needs no package",
    "figures.tex": "every figure with its caption, in LaTeX",
    "tables.csv": "each network's figures",
    "by_class.csv": "the same for each class",
    "differences.csv": "the paired differences",
}
_DOTS = "Faint dots are single clouds."


def write_comparison(lineup: Lineup, folder: Path, sources: Mapping[str, Sequence[Path]]) -> Path:
    """``sources`` has the folders of the results that came from disk."""
    focus, short = chosen_transform(lineup, None), tables.short_table(lineup)
    overview, sections = _overview(lineup, focus), list(_sections(lineup, focus))
    charts = [*overview, *(chart for section in sections for chart in section.charts)]
    every_table = [short, *(table for section in sections for table in section.tables)]
    sheets = {"tables": tables.pooled_rows, "by_class": tables.class_rows, "differences": tables.difference_rows}
    texts = {
        "tables.md": "\n".join(table.to_markdown() for table in every_table),
        "tables.tex": "\n".join(table.to_latex() for table in every_table),
        "figures.tex": "\n".join(latex.figure(f"{chart.file}.pdf", chart.caption) for chart in charts),
    } | {f"{name}.csv": to_csv(rows) for name, make in sheets.items() if (rows := make(lineup))}
    images = {f"{chart.file}.{kind}": chart.figure for chart in charts for kind in ("png", "pdf")}
    if not (folder / PAGE).exists() and (taken := [name for name in (*texts, *images) if (folder / name).exists()]):
        raise InputError(f"{folder}: already holds a {taken[0]} that is no comparison's; choose another folder")

    html = page(
        "comparison.html",
        title=names
        if len(names := listed(runs.name for runs in lineup.runs)) < 60
        else counted(len(lineup.runs), "network"),
        clouds=about.clouds_phrase(lineup.base),
        each_cloud=about.each_cloud(lineup.base.first),
        base=lineup.base.name,
        has_seeds=lineup.has_seeds,
        results=tables.results_table(lineup),
        transforms=transform_table(lineup.base, lineup.transforms),
        reports=_links(sources, folder),
        warnings=contrasts.warnings(lineup),
        verdicts=contrasts.verdicts(lineup),
        short=short,
        overview=overview,
        view=viewer(lineup.runs, lineup.transforms, focus),
        sections=sections,
        files={name: _FILES[name] for name in texts},
    )
    with blaming(folder, "cannot be written"):
        for name, text in {PAGE: html, **texts}.items():  # the page first, as it marks the files as ours
            write_text(folder / name, text)
        _write_images(images, folder)
    return folder / PAGE


def _write_images(images: Mapping[str, Figure], folder: Path) -> None:
    for name, figure in images.items():
        with atomic(folder / name) as partial:
            figure.savefig(partial)


def _links(sources: Mapping[str, Sequence[Path]], folder: Path) -> list[tuple[str, str]]:
    return [
        (
            name if len(paths) == 1 else f"{shortened(name, 24)} ({path.name})",
            quote(Path(os.path.relpath(file, folder.resolve())).as_posix()),
        )
        for name, paths in sources.items()
        for path in paths
        if (file := path / "report.html").exists()
    ]


def _caption(lineup: Lineup, text: str) -> str:
    return f"{text} {tables.evidence(lineup).replace('Ranges', 'Bars and bands')}"


def _overview(lineup: Lineup, focus: str) -> list[Chart]:
    word = about.accuracy_word(lineup.labelled).capitalize()
    joined = " Thin lines join the same cloud." * (len(lineup.runs) == 2 and any(lineup.pairs.values()))
    together = f"{word} against sensitivity under {focus}; the top left is best. {_DOTS}{joined}"
    by_strength = f"{word} by the strength of {focus}."
    return [
        Chart(plot.robustness(lineup, focus), _caption(lineup, together), "robustness"),
        Chart(plot.accuracy_by_strength(lineup, focus), _caption(lineup, by_strength), "accuracy_by_strength"),
    ]


def _measure(lineup: Lineup, measure: str, file: str, paired: bool = False) -> tuple[list[Chart], list[Table]]:
    title, own = tables.title_of(lineup, measure), tables.measure_table(lineup, measure)
    median = " A few clouds dominate the means, so prefer the table's medians." * ("prefer the median" in own.note)
    charts = [Chart(plot.by_transform(lineup, measure), _caption(lineup, f"{title}. {_DOTS}{median}"), file)]
    if paired and (counts := [len(pair[0].clouds) for pair in lineup.pairs.values() if pair]):
        caption = (
            f"{title}: each network minus {lineup.base.name}, paired on {extent(counts, 'shared cloud')}. {_DOTS} "
            f"{interval_note(max(counts), lineup.has_seeds).replace('Ranges', 'Bars')} "
            "A hollow mark is no clear difference."
        )
        charts.append(Chart(plot.differences(lineup, measure), caption, f"{file}_differences"))
    return charts, [own, *tables.difference_tables(lineup, measure)]


def _sections(lineup: Lineup, focus: str) -> Iterator[Section]:
    charts, own = _measure(lineup, "mean_accuracy", "accuracy", paired=True)
    word = about.accuracy_word(lineup.labelled)
    yield Section(
        f"How does {'accuracy' if lineup.labelled else 'the share of unchanged predictions'} over the poses differ?",
        contrasts.in_short(lineup, "mean_accuracy"),
        f"Every pose of every cloud is classified. The tables also give {word} at each cloud's worst pose.",
        charts,
        [*own, tables.measure_table(lineup, "worst_accuracy")],
    )
    questions = {
        "sensitivity": "How does sensitivity differ?",
        "correlation": "How does the link between sensitivity and use differ?",
        "non_smoothness": "How does non-smoothness differ?",
    }
    for measure, question in questions.items():
        charts, own = _measure(lineup, measure, measure, paired=measure == "sensitivity")
        yield Section(question, contrasts.in_short(lineup, measure), MEANINGS[measure], charts, own)
    yield Section(
        "Which classes suffer most?",
        " ".join(_worst_class(runs, focus) for runs in lineup.runs),
        "A class has few clouds, so take these as leads to follow rather than as a ranking.",
        tables=[tables.class_table(lineup, measure, focus) for measure in ("mean_accuracy", "sensitivity")],
    )
    yield from _faithfulness(lineup)
    yield from _interactions(lineup)


def _worst_class(runs: Runs, transform: str) -> str:
    shares = {name: own.pooled("mean_accuracy", transform)["mean"] for name, own in runs.by_class().items()}
    worst, word = min(shares, key=lambda name: shares[name]), "accuracy" if runs.labelled else "the unchanged share"
    if len(set(shares.values())) == 1:
        return f"For {runs.name}, {word} under {transform} is {percent(shares[worst])} in every class."
    return f"For {runs.name}, {word} under {transform} is lowest for {worst} ({percent(shares[worst])})."


def _faithfulness(lineup: Lineup) -> Iterator[Section]:
    if measured := [runs for runs in lineup.runs if runs.faithfulness("deletion")]:
        captions = {
            "deletion": "The score as regions are deleted, highest attribution first; lower is more faithful.",
            "insertion": "The score as regions are inserted, highest attribution first; higher is more faithful.",
        }
        beats = {
            runs.name: all(
                (gain["interval"] or [0])[0] > 0 for clouds in runs.seeds for gain in pool_faithfulness(clouds).values()
            )
            for runs in measured
        }
        leads = {True: "Both curves clearly beat a random order for", False: "These clouds do not show that for"}
        groups = {lead: [name for name in beats if beats[name] == outcome] for outcome, lead in leads.items()}
        yield Section(
            "Do the attributions find what each network relies on?",
            " ".join(f"{lead} {listed(names)}." for lead, names in groups.items() if names),
            MEANINGS["faithfulness"],
            [Chart(plot.faithfulness(lineup, name), _caption(lineup, text), name) for name, text in captions.items()],
        )


def _interactions(lineup: Lineup) -> Iterator[Section]:
    charts: list[Chart] = []
    for name in ("original", "adversarial_predicted", "most_sensitive_region"):
        if counts := [curve["clouds"] for runs in lineup.runs if (curve := runs.interactions(name))]:
            caption = (
                f"Interaction strength by order ({curve_name(name, lineup.labelled)}), on {extent(counts, 'cloud')}. "
                f"{interval_note(max(counts), lineup.has_seeds).replace('Ranges', 'Bands')} Hollow marks cannot be "
                "told from zero, and the scale is logarithmic above 0.01."
            )
            charts.append(Chart(plot.interactions(lineup, name), caption, "interactions" + f"_{name}" * bool(charts)))
    if charts:
        curves = {runs.name: curve for runs in lineup.runs if (curve := runs.interactions("original"))}
        ends = (f"{number(own['mean'][0])} and {number(own['mean'][-1])} for {name}" for name, own in curves.items())
        answer = f"At the lowest and the highest order, the mean strength is {'; '.join(ends)}."
        own_tables = list(tables.interaction_tables(lineup))
        yield Section("How much do regions work together?", answer, MEANINGS["interaction"], charts, own_tables)
