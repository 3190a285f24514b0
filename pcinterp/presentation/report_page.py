"""``report.html``: the verdict, the 3D view, and then one section for each of a reader's questions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pcinterp import plot
from pcinterp.presentation import about, answers, tables
from pcinterp.presentation.about import MEANINGS
from pcinterp.presentation.differences import by_sensitivity
from pcinterp.presentation.findings import NEGLIGIBLE, findings, next_steps
from pcinterp.presentation.html import Chart, Section, page
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.views import viewer
from pcinterp.presentation.wording import interval_note, number, percent
from pcinterp.report.records import CURVES
from pcinterp.report.result import Result

_MOST_STRENGTH_CHARTS = 3


def report_page(report: Result) -> str:
    runs = Runs("", [report])
    focus = next(iter(by_sensitivity(runs, report.transforms)), None)
    view = viewer([runs], report.transforms, focus)
    assert view
    return page(
        "report.html",
        title=f"{about.network_name(report)} on {about.clouds_phrase(runs)}",
        weights=report.description["network"]["weights"][:8],
        facts=about.facts(runs),
        warnings=report.warnings,
        findings=findings(runs),
        next_steps=next_steps(runs),
        verdict=tables.verdict_table(runs, explained=True) if report.transforms else None,
        transforms=tables.transform_table(runs, report.transforms),
        overview=_overview(report) if focus else [],
        view=view,
        worst=_worst(runs, focus, view["shown"]) if focus and len(report.clouds) > 1 else None,
        sections=[*_about_poses(runs, focus), *_about_the_original(runs)],
    )


def _overview(report: Result) -> list[Chart]:
    word = about.accuracy_word(report.labelled)
    return [
        Chart(plot.by_transform(report, "mean_accuracy"), f"What each transform costs: {word} over its poses."),
        Chart(plot.by_transform(report), "How far attributions move. Lower is steadier."),
    ]


def _worst(runs: Runs, focus: str, shown: list[int]) -> dict[str, Any]:
    """The clouds of the 3D view, the most sensitive first."""
    sensitivity, kept = (runs.by_cloud(measure, focus) for measure in ("sensitivity", "mean_accuracy"))
    rows = []
    for place in sorted(shown, key=lambda place: -np.nan_to_num(sensitivity[place])):
        cloud = runs.clouds[place]
        classes = [runs.first.class_name(label) for label in [cloud.label] * runs.labelled + [cloud.predicted]]
        figures = percent(kept[place]), number(sensitivity[place]) if np.isfinite(sensitivity[place]) else "undefined"
        rows.append((shown.index(place), cloud.name, [*classes, *figures]))
    header = ["cloud", *["class"] * runs.labelled, "predicted", f"{about.accuracy_word(runs.labelled)} over poses"]
    return {
        "answer": answers.worst_clouds(runs, focus),
        "transform": focus,
        "header": [*header, "sensitivity"],
        "rows": rows,
        "classes": tables.class_table(runs, focus),
    }


def _about_poses(runs: Runs, focus: str | None) -> Iterator[Section]:
    report = runs.first
    if costly := answers.costly(runs)[:_MOST_STRENGTH_CHARTS]:
        explanations = {name: report.description["transforms"][name]["explanation"] for name in costly}
        charts = [
            Chart(plot.accuracy_by_strength(report, name), f"{name}: {text[:1].lower()}{text[1:]}".rstrip(": "))
            for name, text in explanations.items()
        ]
        yield Section("How strong a change does it take?", answers.strength(runs, costly), charts=charts)
    if not focus or runs.pooled("sensitivity", focus)["mean"] < NEGLIGIBLE:
        return
    yield Section(
        "Are the sensitive regions the heavily used ones?",
        answers.correlation(runs, focus),
        MEANINGS["correlation"],
        [
            Chart(
                plot.against_attribution(report, focus),
                "A line that rises means that the heavily used regions move most.",
            )
        ],
        [tables.measure_table(runs, "correlation")],
    )
    yield Section(
        "Are edges, surfaces or masses the sensitive regions?",
        answers.shape(runs, focus),
        MEANINGS["shape"],
        [Chart(plot.against_shape(report, focus), "A line that rises marks a shape that is read less steadily.")],
    )
    yield Section(
        "How much do neighbouring regions differ?",
        answers.smoothness(runs, focus),
        MEANINGS["non_smoothness"],
        tables=[tables.measure_table(runs, "non_smoothness")],
    )


def _about_the_original(runs: Runs) -> Iterator[Section]:
    report = runs.first
    if all(cloud.faithfulness for cloud in report.clouds):
        captions = {"deletion": "Deletion: lower is more faithful.", "insertion": "Insertion: higher is more faithful."}
        yield Section(
            "Do the attributions find what the network relies on?",
            answers.faithfulness(runs),
            MEANINGS["faithfulness"],
            [Chart(plot.faithfulness(report, name), caption) for name, caption in captions.items()],
        )
    if curves := {name: curve for name in CURVES if (curve := runs.interactions(name))}:
        groups = {
            "All pairs of regions.": [name for name in curves if "region" not in name],
            "One region with its neighbours.": [name for name in curves if "region" in name],
        }
        hollow = "Hollow marks cannot be told from zero, and the scale is logarithmic above 0.01."
        named = {tables.curve_name(name, runs.labelled): curve for name, curve in curves.items()}
        yield Section(
            "How much do regions work together?",
            answers.interactions(curves["original"]),
            MEANINGS["interaction"],
            [Chart(plot.interactions(report, own), f"{caption} {hollow}") for caption, own in groups.items() if own],
            [tables.interaction_table(named, interval_note(curves["original"]["clouds"]))],
        )
