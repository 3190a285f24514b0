"""Plans an analysis, runs it, and gathers the report."""

import io
import json
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import torch
from tqdm.auto import tqdm

from pcinterp.errors import InputError, blaming, require_range
from pcinterp.games.evaluator import Evaluator, log_odds
from pcinterp.geometry.deformation import DESCRIPTORS, describe
from pcinterp.pipeline.settings import Settings
from pcinterp.pipeline.stages import REGION_SHARE, PoseJob, attribution_plan, curve_jobs, curve_plan
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.workers import Ranks, complete
from pcinterp.report import Report, fingerprint
from pcinterp.report.folder import ResultFolder
from pcinterp.report.records import Attributions, CloudResult, Curve


def _interacting(subjects: Sequence[Subject], settings: Settings) -> list[Subject]:
    if not settings.interactions:
        return []
    firsts = {subject.label: subject for subject in reversed(subjects)}
    return [s for s in subjects if settings.workload.every_cloud_interacts or firsts[s.label] is s]


def _curve_coalitions(subject: Subject) -> int:
    """The regions' curves count at their budget, as the regions are not known yet."""
    rings = len(curve_plan(subject).coalitions)
    return 2 * rings + 2 * (rings // REGION_SHARE) if "rotation" in subject.poses else rings


def planned_coalitions(subjects: Sequence[Subject], settings: Settings) -> int:
    by_pose = sum(len(attribution_plan(s).coalitions) * sum(map(len, s.poses.values())) for s in subjects)
    return by_pose + sum(map(_curve_coalitions, _interacting(subjects, settings)))


def _describe_network(evaluator: Evaluator) -> dict[str, Any]:
    network = evaluator.network
    tensors = (
        tensor.detach().cpu().flatten().view(torch.uint8).numpy()
        for tensor in chain(network.parameters(), network.buffers())
    )
    form = [network.input, network.output or "logits", network.select, *(m.extra_repr() for m in network.modules())]
    return {
        "arch": type(network.model).__name__.lower(),
        "weights": fingerprint(*tensors),
        "options": {"form": fingerprint(form)},
    }


class Analysis:
    """Everything that can be checked is checked here, before the long work of :meth:`run`.

    ``network`` and ``data`` add what the caller knows to the report's description.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        subjects: Sequence[Subject],
        settings: Settings,
        network: dict[str, Any] | None = None,
        data: dict[str, Any] | None = None,
    ) -> None:
        names = [subject.name for subject in subjects]
        if not names:
            raise InputError("there are no clouds to analyse")
        if len(set(names)) < len(names):
            raise InputError(f"two clouds have the name {next(name for name in names if names.count(name) > 1)!r}")
        self.evaluator, self.subjects, self.settings = evaluator, subjects, settings
        self.correct, self._clouds = 0, {}
        for subject in subjects:
            with blaming(f"cloud {subject.name}", "cannot be scored"):
                logits = evaluator.whole_logits(subject.cloud[None])[0]
                require_range("the label", subject.label, 0, len(logits) - 1)
            self.correct += int(logits.argmax()) == subject.label
            self._clouds[subject.name] = subject.fingerprint, float(log_odds(logits, subject.label).nan_to_num())
        self.coalitions = planned_coalitions(subjects, settings)
        description = {
            "network": _describe_network(evaluator) | {"route": evaluator.route} | (network or {}),
            "data": data or {},
            "settings": settings.describe(),
        }
        self.description = json.loads(json.dumps(description, default=lambda value: value.item()))

    def claim(self, folder: ResultFolder, ranks: Ranks, in_source: Callable[[str], str | None] | None = None) -> None:
        ranks.first(lambda: folder.claim(self.description, self._clouds, in_source))

    def run(self, ranks: Ranks, folder: ResultFolder | None = None, progress: bool = False) -> Report:
        """Every rank gets the whole report. A claimed ``folder`` keeps the pieces and gets the result files."""
        evaluator, shown = self.evaluator, progress and ranks.rank == 0
        with tqdm(
            total=self.coalitions,
            unit=" coalitions",
            unit_scale=True,
            smoothing=0,
            file=None if shown else io.StringIO(),
        ) as bar:
            pose_jobs = {s: {name: PoseJob(evaluator, s, name) for name in s.poses} for s in self.subjects}
            pieces = [piece for jobs in pose_jobs.values() for job in jobs.values() for piece in job.pieces]
            done = complete(pieces, ranks, folder, bar)
            found = {s: {name: job.result(done) for name, job in jobs.items()} for s, jobs in pose_jobs.items()}

            interacting = _interacting(self.subjects, self.settings)
            jobs = [job for s in interacting for job in curve_jobs(evaluator, s, found[s].get("rotation"))]
            pieces = [piece for job in jobs for piece in job.pieces]
            bar.total = bar.n + sum(piece.coalitions for piece in pieces)
            done = complete(pieces, ranks, folder, bar)
        curves: dict[Subject, dict[str, Curve]] = {subject: {} for subject in self.subjects}
        for job in jobs:
            curves[job.subject] |= job.result(done)
        report = Report(self.description, [_cloud_result(s, found[s], curves[s]) for s in self.subjects])
        if folder:
            ranks.first(lambda: report.write(folder.path))
        return report


def _cloud_result(subject: Subject, found: dict[str, Attributions], curves: dict[str, Curve]) -> CloudResult:
    transforms = {name: attributions for name, attributions in found.items() if name != "original"}
    places = {
        name: [a.parameters.argmax(), a.parameters.argmin()] for name, a in transforms.items() if name in DESCRIPTORS
    }
    if "rotation" in transforms:
        places["rotation"] = [transforms["rotation"].worst]  # type: ignore[list-item]
    shown = {
        name: torch.cat([subject.poses[name][i : i + 1] for i in chosen])[..., :3].numpy()
        for name, chosen in places.items()
    }
    geometry = subject.cloud, subject.regions, subject.adjacency, describe(subject.cloud, subject.regions)
    points, regions, adjacency, descriptors = (part.numpy() for part in geometry)
    return CloudResult(
        subject.name,
        subject.label,
        points,
        regions,
        adjacency,
        descriptors,
        found["original"],
        transforms,
        curves,
        shown,
    )
