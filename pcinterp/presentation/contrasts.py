"""A comparison's verdict, in plain sentences. A network is ranked only where the paired interval separates it."""

from collections.abc import Iterator

from pcinterp.presentation.findings import NO_MERIT
from pcinterp.presentation.lineup import Lineup
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.tables import form_of
from pcinterp.presentation.wording import counted, listed, percent, printable


def verdicts(lineup: Lineup) -> dict[str, list[str]]:
    """By the name of each network after the first."""
    return {other.name: list(map(printable, _against_the_first(lineup, other.name))) for other in lineup.others}


def warnings(lineup: Lineup) -> list[str]:
    """Each result's own, and what makes a figure of this comparison easy to misread."""
    found = []
    for runs in lineup.runs:
        own = dict.fromkeys(text for result in runs.results for text in result.warnings)
        if runs.barely_classifies:
            share = percent(runs.pooled("clean_accuracy")["mean"])
            own[f"It gets only {share} of its clouds right, so its low figures do not show robustness: {NO_MERIT}."] = (
                None
            )
        if any(len(result.clouds) > len(runs.clouds) for result in runs.results):
            own[f"Its seeds are pooled on the {counted(len(runs.clouds), 'cloud')} that they all hold."] = None
        found += [printable(f"{runs.name}: {text}") for text in own]
    if any(other.places.keys() != lineup.base.places.keys() for other in lineup.others):
        found.append("The results do not hold the same clouds. Go by the differences, which use only the shared ones.")
    return found


def separated(lineup: Lineup, name: str, measure: str, sign: int) -> list[str]:
    """The transforms under which the figure of ``name`` is clearly above (1) or below (-1) the first network's."""
    entries = {transform: lineup.difference(name, measure, transform) for transform in lineup.transforms}
    return [transform for transform, entry in entries.items() if entry["clear"] and sign * entry["difference"] > 0]


def with_figures(pair: tuple[Runs, Runs], measure: str, transforms: list[str]) -> str:
    """As in "scale (0.020 against 0.054)", with the second network's figure first."""

    def against(transform: str) -> str:
        return " against ".join(form_of(measure)(runs.pooled(measure, transform)["mean"]) for runs in reversed(pair))

    return listed(f"{transform} ({against(transform)})" for transform in transforms)


def _against_the_first(lineup: Lineup, name: str) -> Iterator[str]:
    if not (pair := lineup.pairs[name]):
        yield f"{name} shares no cloud with {lineup.base.name}, so they are not ranked. Analyse both on the same ones."
        return
    base, other = pair
    if base.labelled and other.labelled:
        yield _as_they_are(lineup, pair)
    if len(base.clouds) == 1:
        yield f"With one shared cloud there is no interval, so {name} and {base.name} are not ranked."
        return
    yield from _predictions(lineup, pair)
    yield from _attributions(lineup, pair)
    ranked = {
        t
        for measure in ("mean_accuracy", "sensitivity")
        for sign in (-1, 1)
        for t in separated(lineup, name, measure, sign)
    }
    if unclear := [transform for transform in lineup.transforms if transform not in ranked]:
        evidence = "clouds and seeds" if len(base.seeds) + len(other.seeds) > 2 else "clouds"
        yield f"These {evidence} do not tell {name} from {base.name} under {listed(unclear, 'or')}."


def _as_they_are(lineup: Lineup, pair: tuple[Runs, Runs]) -> str:
    base, other = pair
    ours, theirs = (percent(runs.pooled("clean_accuracy")["mean"]) for runs in (other, base))
    gap = lineup.difference(other.name, "clean_accuracy")
    judgement = "a clear difference" if gap["clear"] else "a gap that could be chance"
    return (
        f"Before any transform, {other.name} gets {ours} of {counted(len(base.clouds), 'shared cloud')} right and "
        f"{base.name} {theirs}{f', {judgement}' * (ours != theirs)}."
    )


def _predictions(lineup: Lineup, pair: tuple[Runs, Runs]) -> Iterator[str]:
    """Robustness is judged on right answers, and never credited to a network that barely classifies."""
    base, other = pair
    for sign, word, winner in ((1, "more", other), (-1, "less", base)):
        if transforms := separated(lineup, other.name, "mean_accuracy", sign):
            figures = with_figures(pair, "mean_accuracy", transforms)
            if not (base.labelled and other.labelled):
                yield (
                    f"{other.name} keeps its prediction {word} often than {base.name} under {figures}. Without "
                    "labels that does not show robustness, as a network that ignores its input always keeps it."
                )
            elif winner.barely_classifies:
                yield (
                    f"{other.name} is right {word} often than {base.name} under {figures}, "
                    f"but {winner.name} barely classifies."
                )
            else:
                yield f"{other.name} is {word} robust than {base.name} to {figures}, by accuracy over the poses."


def _attributions(lineup: Lineup, pair: tuple[Runs, Runs]) -> Iterator[str]:
    base, other = pair
    for sign, word, steadier in ((-1, "less", other), (1, "more", base)):
        if transforms := separated(lineup, other.name, "sensitivity", sign):
            text = (
                f"{other.name} is {word} sensitive than {base.name} to {with_figures(pair, 'sensitivity', transforms)}."
            )
            worse = [own for own in transforms if own in separated(lineup, other.name, "mean_accuracy", sign)]
            if steadier.barely_classifies:
                text += f" That is no merit of {steadier.name}, which barely classifies."
            elif worse and base.labelled and other.labelled:
                text += f" Under {listed(worse)} that is no merit of {steadier.name}, which is less accurate there."
            yield text


def in_short(lineup: Lineup, measure: str) -> str:
    """Where each network's ``measure`` is clearly above or below the first one's."""
    sentences = [
        f"For {name} it is {word} than for {lineup.base.name} under {with_figures(pair, measure, transforms)}."
        for name, pair in lineup.pairs.items()
        for sign, word in ((-1, "lower"), (1, "higher"))
        if pair and (transforms := separated(lineup, name, measure, sign))
    ]
    return printable(" ".join(sentences)) or "No difference is clear on these clouds."
