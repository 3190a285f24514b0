"""The two stages of an analysis, each cut into pieces: attributions at every pose, then interactions."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from pcinterp.estimators.attribution import shapley_plan
from pcinterp.estimators.interaction import InteractionPlan, interaction_plan
from pcinterp.estimators.orders import Pairs
from pcinterp.estimators.plans import Plan
from pcinterp.files import Arrays
from pcinterp.games.evaluator import Evaluator
from pcinterp.metrics.functional import sensitivity
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.workers import Piece
from pcinterp.report import fingerprint
from pcinterp.report.records import Attributions, Curve

REGION_SHARE = 3  # a region's curve has few pairs, and gets this fraction of the interaction budget


def _spans(count: int, least: int, most: int) -> list[slice]:
    """Small jobs are cut finely, to keep many ranks busy; large ones coarsely, to keep each busy for long."""
    step = min(max(count // 8, least), most)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def attribution_plan(subject: Subject) -> Plan:
    settings = subject.settings
    return shapley_plan(subject.players, settings.budget_for(subject.players), settings.seed, settings.estimator)


def curve_plan(subject: Subject, pairs: Pairs | None = None) -> InteractionPlan:
    settings = subject.settings
    budget = settings.interaction_budget_for(subject.players)
    if pairs and budget < 2**subject.players:
        budget //= REGION_SHARE
    return interaction_plan(subject.players, budget, settings.seed, pairs, settings.workload.middle_bands)


class PoseJob:
    """The attributions of one cloud under one transform."""

    def __init__(self, evaluator: Evaluator, subject: Subject, transform: str) -> None:
        self.evaluator, self.subject, self.poses = evaluator, subject, subject.poses[transform]
        self.plan = attribution_plan(subject)
        size, custom = len(self.plan.coalitions), transform in subject.settings.custom_transforms
        self.pieces = [
            Piece(
                fingerprint(subject.fingerprint, transform, span, self.poses[span].numpy() if custom else None),
                size * (span.stop - span.start),
                partial(self._compute, span),
            )
            for span in _spans(len(self.poses), 2, max(1, 12_288 // size))
        ]

    def _compute(self, span: slice) -> Arrays:
        subject = self.subject
        values, predicted = self.evaluator.values(
            self.poses[span], subject.regions, self.plan.coalitions, [subject.label]
        )
        estimate = self.plan.estimate(values[0])
        arrays = {"shapley": estimate.values, "stderr": estimate.stderr, "draws": estimate.draws.float()}
        arrays |= {"full": values[0, :, -1], "empty": values[0, :, 0], "predicted": predicted}
        return {name: array.numpy().copy() for name, array in arrays.items()}

    def result(self, done: dict[str, Arrays]) -> Attributions:
        parts = [done[piece.key] for piece in self.pieces]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Attributions(self.poses.parameters.numpy(), **columns)


@dataclass
class CurveJob:
    """Interaction curves of one pose, one for each label."""

    evaluator: Evaluator
    subject: Subject
    pose: Tensor  # (1, N, C)
    labels: dict[str, int]  # by curve
    pairs: Pairs | None = None
    place: int | None = None  # which rotation the pose is

    @cached_property
    def pieces(self) -> list[Piece]:
        identity = self.subject.fingerprint, self.place, list(self.labels.values()), self.pairs
        spans = _spans(len(curve_plan(self.subject, self.pairs).coalitions), 1024, 16_384)
        return [
            Piece(fingerprint(*identity, span), span.stop - span.start, partial(self._compute, span)) for span in spans
        ]

    def _compute(self, span: slice) -> Arrays:
        coalitions = curve_plan(self.subject, self.pairs).coalitions
        # Plans are ordered by size, so a stride makes the pieces cost the same.
        chosen = coalitions[self._order(len(coalitions))[span]]
        values, _ = self.evaluator.values(self.pose, self.subject.regions, chosen, list(self.labels.values()))
        return {"values": values[:, 0].float().numpy()}

    @staticmethod
    def _order(count: int) -> Tensor:
        return (torch.arange(count) % 127).argsort(stable=True)

    def result(self, done: dict[str, Arrays]) -> dict[str, Curve]:
        plan = curve_plan(self.subject, self.pairs)
        values = torch.from_numpy(np.concatenate([done[piece.key]["values"] for piece in self.pieces], 1)).double()
        estimate = plan.estimate(values[:, self._order(values.shape[1]).argsort()])
        bands = np.array(plan.pooling.bands)
        return {
            name: Curve(bands, estimate.values[i].numpy(), estimate.stderr[i].numpy())
            for i, name in enumerate(self.labels)
        }


def curve_jobs(evaluator: Evaluator, subject: Subject, rotation: Attributions | None) -> list[CurveJob]:
    job, original = partial(CurveJob, evaluator, subject), subject.cloud[None]
    jobs = [job(original, {"original": subject.label})]
    if rotation:
        worst = rotation.worst
        labels = {"adversarial": subject.label, "adversarial_predicted": int(rotation.predicted[worst])}
        jobs.append(job(subject.poses["rotation"][worst : worst + 1], labels, place=worst))
        by_region = sensitivity(rotation.with_draws()[0])
        if by_region.isfinite().all():
            for name, region in (("most", by_region.argmax()), ("least", by_region.argmin())):
                jobs.append(job(original, {f"{name}_sensitive_region": subject.label}, subject.pairs_of(int(region))))
    return jobs
