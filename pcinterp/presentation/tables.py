"""The tables of one report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pcinterp.presentation.about import accuracy_word, clouds_phrase
from pcinterp.presentation.findings import HOLDS, MINOR, NO_MERIT, WEAK, WEAK_SHARE, grade
from pcinterp.presentation.published import Yardstick, yardsticks
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.table import Table
from pcinterp.presentation.wording import (
    Cell,
    Form,
    coefficient,
    extent,
    interval_note,
    listed,
    number,
    percent,
    ranged,
    shortened,
)
from pcinterp.report.summary import Entry

TITLES = {
    "sensitivity": "Sensitivity",
    "correlation": "Correlation of sensitivity and attribution",
    "non_smoothness": "Non-smoothness",
}
CURVE_NAMES = {
    "original": "original pose",
    "adversarial": "worst rotation, true class",
    "adversarial_predicted": "worst rotation, predicted class",
    "most_sensitive_region": "most sensitive region",
    "least_sensitive_region": "least sensitive region",
}
PAPER_NOTE = "The paper's figures are means from Shen et al. (NeurIPS 2021), on the same data set, regions and poses."


def form_of(measure: str) -> Form:
    return percent if measure.endswith("accuracy") else coefficient if measure == "correlation" else number


def curve_name(key: str, labelled: bool) -> str:
    return CURVE_NAMES[key] if labelled else CURVE_NAMES[key].replace("true class", "original class")


def _note(runs: Runs, *more: str) -> str:
    return " ".join(filter(None, [f"On {clouds_phrase(runs)}.", interval_note(len(runs.clouds)), *more]))


def caveats(entries: Iterable[Entry]) -> str:
    """The clouds that are left out of these figures, or that distort them."""
    entries, sentences = list(entries), []
    for reason in sorted({entry["reason"] for entry in entries if "reason" in entry}):
        names = sorted(
            {shortened(name) for entry in entries if entry.get("reason") == reason for name in entry["undefined"]}
        )
        sentences.append(f"Undefined for {listed(names, most=4)}: {reason.replace('v(N) - v(∅)', 'their sum')}.")
    if unstable := sorted({shortened(name) for entry in entries for name in entry.get("unstable_clouds", ())}):
        sentences.append(f"The attributions sum to nearly zero for {listed(unstable, most=4)}, so prefer the median.")
    return " ".join(sentences)


def _paper_column(papers: Mapping[str, Yardstick], measure: str) -> tuple[str, dict[str, str]]:
    """The paper's figure for this very network if it has one, and else its lowest and highest."""
    form, what = form_of(measure), measure.replace("_", "-")
    if name := next(iter(papers.values())).same_network:
        return f"paper's {what} ({name})", {key: form(paper.by_network[name]) for key, paper in papers.items()}
    return f"paper's {what} (5 networks)", {
        key: f"{form(p.usual[0])} to {form(p.usual[-1])}" for key, p in papers.items()
    }


def _by_transform(runs: Runs, title: str, measure: str, columns: dict[str, list[Cell | str]], note: str = "") -> Table:
    transforms = runs.first.transforms
    if papers := yardsticks(runs.first, measure):
        heading, cells = _paper_column(papers, measure)
        columns = columns | {heading: [cells.get(name, "") for name in transforms]}
    notes = note, PAPER_NOTE * bool(papers), caveats(runs.pooled(measure, name) for name in transforms)
    rows = list(zip(transforms, *columns.values(), strict=True))
    return Table(title, ["transform", *columns], rows, _note(runs, *notes))


def _column(runs: Runs, measure: str) -> list[Cell | str]:
    return [ranged(runs.pooled(measure, name), form_of(measure)) for name in runs.first.transforms]


def verdict_table(runs: Runs, explained: bool = False) -> Table:
    """``explained`` says under each transform's name what it does."""
    word, grades = accuracy_word(runs.labelled), [grade(runs, name) for name in runs.first.transforms]
    columns = {
        "verdict": list[Cell | str](Cell(own, alarming=own == WEAK) for own in grades),
        "sensitivity": _column(runs, "sensitivity"),
        f"{word} over poses": _column(runs, "mean_accuracy"),
        f"{word} at worst pose": _column(runs, "worst_accuracy"),
    }
    key = (
        f"A transform is a {WEAK} if at least {percent(WEAK_SHARE)} of its poses change a "
        f"{'correct ' * runs.labelled}prediction, gives {MINOR} if fewer do, and {HOLDS} if none does."
    )
    if runs.barely_classifies:
        key = f"The network barely classifies these clouds, so there is no verdict: {NO_MERIT}."
    table = _by_transform(runs, f"Sensitivity and {word} by transform", "sensitivity", columns, key)
    descriptions = runs.first.description["transforms"]
    rows: list[list[Cell | str]] = [
        [Cell(str(name), remark=descriptions[str(name)]["explanation"] * explained), *rest]
        for name, *rest in table.rows
    ]
    clean: list[Cell | str] = [
        "none",
        "",
        "",
        ranged(runs.pooled("clean_accuracy"), percent),
        *[""] * (len(table.header) - 4),
    ]
    return replace(table, rows=[*[clean] * runs.labelled, *rows])


def measure_table(runs: Runs, measure: str) -> Table:
    columns = {"mean": _column(runs, measure)}
    if measure == "non_smoothness":
        medians = (runs.pooled(measure, name).get("median") for name in runs.first.transforms)
        columns["median"] = ["undefined" if median is None else number(median) for median in medians]
    return _by_transform(runs, TITLES[measure], measure, columns)


def transform_table(runs: Runs, transforms: list[str]) -> Table:
    rows = []
    for name in transforms:
        own = runs.first.description["transforms"][name]
        settings = (
            f"{key}={f'{value:.4g}' if isinstance(value, float) else value}" for key, value in own["settings"].items()
        )
        poses = extent((len(cloud.transforms[name].full) for cloud in runs.clouds), "pose")
        rows.append([name, own["explanation"], poses, ", ".join(settings)])
    return Table("The transforms", ["transform", "what it does", "a cloud", "settings"], rows)


def class_table(runs: Runs, transform: str) -> Table:
    word = accuracy_word(runs.labelled)
    measures = {"accuracy as they are": "clean_accuracy"} if runs.labelled else {}
    measures |= {f"{word} over poses": "mean_accuracy", "sensitivity": "sensitivity"}
    rows: list[list[Cell | str]] = [
        [name, str(len(own.clouds)), *(ranged(own.pooled(key, transform), form_of(key)) for key in measures.values())]
        for name, own in runs.by_class().items()
    ]
    header = ["class" if runs.labelled else "predicted class", "clouds", *measures]
    return Table(f"By class, under {transform}", header, rows, _note(runs, "A class with one cloud has none."))


def interaction_table(curves: Mapping[str, Entry], note: str) -> Table:
    """A column for each of the named ``curves``."""
    columns = [
        {
            tuple(band): ranged({"mean": mean, "interval": span}) if resolved else Cell(f"[{number(mean)}]")
            for band, mean, span, resolved in zip(
                *(curve[key] for key in ("bands", "mean", "interval", "resolved")), strict=True
            )
        }
        for curve in curves.values()
    ]
    rows = [
        [" to ".join(map(str, dict.fromkeys(band))), *(column.get(band, "") for column in columns)]
        for band in sorted({band for column in columns for band in column})
    ]
    clouds = extent((curve["clouds"] for curve in curves.values()), "cloud")
    note = f"On {clouds}. {note} A figure in square brackets cannot be told from zero."
    return Table("Interaction strength by order", ["order", *curves], rows, note)
