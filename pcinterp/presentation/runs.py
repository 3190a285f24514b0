"""One network's figures, from one result or from the results of several training seeds."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np
from scipy.special import stdtrit

from pcinterp.errors import InputError
from pcinterp.fingerprints import fingerprint
from pcinterp.report.intervals import Interval, interval, share_interval
from pcinterp.report.pairing import by_content
from pcinterp.report.records import CloudResult
from pcinterp.report.result import Result
from pcinterp.report.summary import Entry, figures_by_cloud, measure_interval, pool, pool_accuracy, pool_curve

# On the clouds as they are, over a transform's poses, and at each cloud's worst pose.
ACCURACIES = ("clean_accuracy", "mean_accuracy", "worst_accuracy")

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)
_BOUNDS: dict[str, Bounds] = dict.fromkeys(ACCURACIES, (0, 1)) | {"correlation": (-1, 1)}


def seed_margin(*groups: Sequence[float] | np.ndarray) -> float:
    """The 95% margin that training seeds leave in the mean of a group of them, or in the difference of two (Welch)."""
    parts = [(np.var(group, ddof=1) / len(group), len(group) - 1) for group in groups if len(group) > 1]
    if not (variance := sum(part for part, _ in parts)):
        return 0.0
    freedom = 1 / sum((part / variance) ** 2 / own for part, own in parts)
    return float(stdtrit(freedom, 0.975) * math.sqrt(variance))


def widened(mean: float, span: Interval, margin: float, bounds: Bounds = UNBOUNDED) -> Interval:
    """Clouds and seeds are chosen independently, so their margins add as squares."""
    if span is None or not margin:
        return span
    low, high = mean - math.hypot(mean - span[0], margin), mean + math.hypot(span[1] - mean, margin)
    return [max(low, bounds[0]), min(high, bounds[1])]


class Runs:
    """``seeds[s][c]`` is cloud c under seed s. Several seeds are pooled on the clouds that they all hold."""

    def __init__(self, name: str, results: Sequence[Result], seeds: list[list[CloudResult]] | None = None) -> None:
        self.name, self.results, self.first = name, list(results), results[0]
        self.seeds = seeds or ([self.first.clouds] if len(results) == 1 else self._lined_up())
        self.clouds = self.seeds[0]
        self.labelled = all(result.labelled for result in results)
        self._pooled: dict[tuple[str, str], Entry] = {}

    def _lined_up(self) -> list[list[CloudResult]]:
        held = [by_content(result) for result in self.results]
        if not (keys := [key for key in held[0] if all(key in own for own in held)]):
            raise InputError(f"the results of {self.name} have no cloud in common, so they cannot be pooled")
        seeds = [[own[key] for key in keys] for own in held]
        if len({fingerprint(*(cloud.original.full for cloud in clouds)) for clouds in seeds}) < len(seeds):
            raise InputError(f"two results of {self.name} are of the same network, so they are not training seeds")
        return seeds

    @cached_property
    def places(self) -> dict[str, int]:
        """Each cloud's number, by its content."""
        numbers = {cloud: place for place, cloud in enumerate(self.clouds)}
        return {key: numbers[cloud] for key, cloud in by_content(Result(self.first.description, self.clouds)).items()}

    def only(self, places: Sequence[int]) -> "Runs":
        return Runs(self.name, self.results, [[clouds[place] for place in places] for clouds in self.seeds])

    def by_class(self) -> dict[str, "Runs"]:
        labels = np.array([cloud.label for cloud in self.clouds])
        return {self.first.class_name(k): self.only(np.flatnonzero(labels == k).tolist()) for k in np.unique(labels)}

    def values(self, measure: str, transform: str = "") -> np.ndarray:
        """(seeds, clouds, 1 + draws) each figure, followed by that under each error draw. NaN where undefined."""
        if measure not in ACCURACIES:
            return np.array([figures_by_cloud(clouds, measure, transform) for clouds in self.seeds])
        return np.array([[[_accuracy(cloud, measure, transform)] for cloud in clouds] for clouds in self.seeds])

    def by_cloud(self, measure: str, transform: str = "") -> np.ndarray:
        return self.values(measure, transform)[..., 0].mean(0)

    def pooled(self, measure: str, transform: str = "") -> Entry:
        """With one seed, the entry of ``summary.json``."""
        if (measure, transform) not in self._pooled:
            self._pooled[measure, transform] = self._pool(measure, transform)
        return self._pooled[measure, transform]

    def _pool(self, measure: str, transform: str) -> Entry:
        accuracy = measure in ACCURACIES
        everything = {} if accuracy else pool([cloud for own in self.seeds for cloud in own], measure, transform)
        if len(self.seeds) == 1 and not accuracy:
            return everything
        values = self.values(measure, transform)[..., 0]
        values = values[:, np.isfinite(values).all(0)]
        entry = everything | {"mean": None, "interval": None, "clouds": values.shape[1]}
        if values.size:
            mean, by_cloud = float(values.mean()), values.mean(0)
            span = share_interval(by_cloud) if accuracy else measure_interval(measure, by_cloud)
            bounds = _BOUNDS.get(measure, (0, math.inf))
            entry |= {"mean": mean, "interval": widened(mean, span, seed_margin(values.mean(1)), bounds)}
        return entry

    @cached_property
    def barely_classifies(self) -> bool:
        """Whether it does so badly on the clean clouds that steady attributions or predictions are no merit."""
        labels, predicted = ({getattr(cloud, key) for cloud in self.clouds} for key in ("label", "predicted"))
        classes = len(self.first.description["data"]["classes"] or ()) or max(labels | predicted | {1}) + 1
        near_chance = 1 / classes + (1 - 1 / classes) / 4
        return self.labelled and (
            self.pooled("clean_accuracy")["mean"] <= near_chance or len(predicted) == 1 < len(labels)
        )

    def interactions(self, name: str) -> Entry | None:
        """The curve as in ``summary.json``, or None if it was not measured."""
        curves = [pool_curve(clouds, name) for clouds in self.seeds]
        if not all(curve["clouds"] and curve["bands"] == curves[0]["bands"] for curve in curves):
            return None
        resolved = np.all([curve["resolved"] for curve in curves], 0).tolist()
        return curves[0] | _over_seeds(curves, "mean", (0, math.inf)) | {"resolved": resolved}

    def accuracy_by_strength(self, transform: str) -> Entry:
        curves = [pool_accuracy(clouds, transform)["by_strength"] for clouds in self.seeds]
        return {"strength": curves[0]["strength"]} | _over_seeds(curves, "accuracy", (0, 1))

    def faithfulness(self, name: str) -> Entry | None:
        """One of the curves of ``Faithfulness``, pooled. None for results that do not have them."""
        if not all(cloud.faithfulness for clouds in self.seeds for cloud in clouds):
            return None
        sizes = [len(cloud.adjacency) for cloud in self.clouds]
        shares, curves = np.linspace(0, 1, mode(sizes) + 1), []
        for clouds in self.seeds:  # users' partitions may differ in size
            own = [getattr(cloud.faithfulness, name) for cloud in clouds]
            rows = np.array([np.interp(shares, np.linspace(0, 1, len(curve)), curve) for curve in own])
            curves.append({"mean": rows.mean(0), "interval": [interval(column) for column in rows.T]})
        return {"share": shares} | _over_seeds(curves, "mean", UNBOUNDED)


def _accuracy(cloud: CloudResult, measure: str, transform: str) -> float:
    right = (cloud.original if measure == "clean_accuracy" else cloud.transforms[transform]).predicted == cloud.label
    return float(right.all() if measure == "worst_accuracy" else right.mean())


def _over_seeds(curves: Sequence[Entry], key: str, bounds: Bounds) -> dict[str, Any]:
    """At each point of a curve: the seeds' mean, and their mean interval, widened by their scatter."""
    means = np.array([curve[key] for curve in curves], float)
    spans = [
        None if None in own else np.mean(own, 0).tolist() for own in zip(*(c["interval"] for c in curves), strict=True)
    ]
    return {
        "mean": means.mean(0).tolist(),
        "interval": [
            widened(own.mean(), span, seed_margin(own), bounds) for own, span in zip(means.T, spans, strict=True)
        ],
    }
