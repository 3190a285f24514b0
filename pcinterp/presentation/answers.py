"""Answers to the questions that head a report's sections, in words, from its numbers."""

import numpy as np

from pcinterp.presentation.findings import MINOR, WEAK, graded
from pcinterp.presentation.published import yardsticks
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.wording import coefficient, listed, number, percent, quantity, ranged, shortened
from pcinterp.report.intervals import excludes_zero, interval
from pcinterp.report.summary import Entry, pool_faithfulness

SHAPES = ("edge", "surface", "mass")  # in the order of a cloud's descriptors
_ONE_CLOUD = "One cloud gives no interval, so this cannot be told."


def _sign(entry: Entry) -> int:
    """0 unless the interval lies on one side of zero."""
    return int(np.sign(entry["mean"])) if excludes_zero(entry["interval"]) else 0


def costly(runs: Runs) -> list[str]:
    """The transforms that change predictions, in the order of their cost."""
    changing = graded(runs, WEAK) or graded(runs, MINOR)
    return sorted(changing, key=lambda name: runs.pooled("mean_accuracy", name)["mean"])


def strength(runs: Runs, transforms: list[str]) -> str:
    sentences, word = [], "accuracy" if runs.labelled else "the share of unchanged predictions"
    for name in transforms:
        curve, (what, unit) = runs.accuracy_by_strength(name), runs.first.description["transforms"][name]["strength"]
        best, worst = (
            f"{percent(curve['mean'][place])} at {what} {quantity(curve['strength'][place], unit)}"
            for place in (np.argmax(curve["mean"]), np.argmin(curve["mean"]))
        )
        sentences.append(
            f"Under {name}, {word} " + (f"is {best}." if best == worst else f"goes from {best} to {worst}.")
        )
    return " ".join(sentences)


def worst_clouds(runs: Runs, transform: str) -> str:
    values = runs.by_cloud("sensitivity", transform)
    places = [place for place in np.argsort(-values)[:3] if np.isfinite(values[place])]
    named = (f"{shortened(runs.clouds[place].name)} ({number(values[place])})" for place in places)
    return f"Sensitivity under {transform} is highest for {listed(named)}."


def correlation(runs: Runs, transform: str) -> str:
    entry = runs.pooled("correlation", transform)
    if entry["mean"] is None:
        return f"Under {transform} this is undefined, as {entry['reason']}."
    lead = ("These clouds do not tell.", "Yes.", "No, they are the little used ones.")[_sign(entry)]
    return f"{lead if entry['interval'] else _ONE_CLOUD} Under {transform}, r is {ranged(entry, coefficient)}."


def _shape_correlation(runs: Runs, transform: str, descriptor: int) -> Entry:
    pairs = [(own.descriptors[:, descriptor], own.measures[transform]["sensitivity"][0]) for own in runs.clouds]
    values = [np.corrcoef(x, y)[0, 1] for x, y in pairs if x.std() > 1e-9 and y.std() > 1e-12]
    return {"mean": float(np.mean(values)) if values else None, "interval": interval(values, bounds=(-1, 1))}


def shape(runs: Runs, transform: str) -> str:
    entries = {name: _shape_correlation(runs, transform, place) for place, name in enumerate(SHAPES)}
    if rising := [f"{name}-like" for name, entry in entries.items() if _sign(entry) > 0]:
        lead = f"Regions that are more {listed(rising, 'or')} are more sensitive."
    else:
        lead = "These clouds show no shape to be more sensitive." if entries["edge"]["interval"] else _ONE_CLOUD
    figures = listed(f"{ranged(entry, coefficient)} for {name}-like" for name, entry in entries.items())
    return f"{lead} Under {transform}, r is {figures} regions."


def smoothness(runs: Runs, transform: str) -> str:
    entry = runs.pooled("non_smoothness", transform)
    if entry["mean"] is None:
        return f"Under {transform} this is undefined, as {entry['reason']}."
    text = f"Under {transform}, neighbours differ by {ranged(entry)} of the sum of the attributions."
    if entry["unstable_clouds"]:
        text += f" That sum is near zero for some clouds, so prefer the median, {number(entry['median'])}."
    if paper := yardsticks(runs.first, "non_smoothness").get(transform):
        text += f" The paper's normally trained networks have {number(paper.usual[0])} to {number(paper.usual[-1])}."
    return text


def faithfulness(runs: Runs) -> str:
    gains = pool_faithfulness(runs.clouds)
    beaten = [name for name, entry in gains.items() if _sign(entry) > 0]
    lead = ("These clouds do not show it.", f"Only {listed(beaten)} shows it.", "Yes.")[len(beaten)]
    figures = listed(f"{ranged(entry)} for {name}" for name, entry in gains.items())
    return f"{lead if len(runs.clouds) > 1 else _ONE_CLOUD} The gain over a random order is {figures}."


def interactions(curve: Entry) -> str:
    def at(place: int) -> str:
        figure = ranged({key: curve[key][place] for key in ("mean", "interval")})
        return str(figure) if curve["resolved"][place] else "not told from zero"

    if not any(curve["resolved"]):
        return "No interaction can be told from zero."
    places = {"with no other region present": 0, "with about half of them": len(curve["mean"]) // 2, "with all": -1}
    if len(curve["mean"]) < 3:
        del places["with about half of them"]
    return f"The strength of interactions is {listed(f'{at(place)} {where}' for where, place in places.items())}."
