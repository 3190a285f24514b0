"""The second stage, which needs the attributions: interaction curves, and the check of faithfulness."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pcinterp.estimators.interaction import InteractionPlan, interaction_plan
from pcinterp.estimators.orders import Pairs, means_by_size
from pcinterp.estimators.plans import sizes_of
from pcinterp.metrics.functional import sensitivity
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.tables import Done, Original, pieces_at, values_of
from pcinterp.pipeline.workers import Piece
from pcinterp.report.records import Attributions, Curve, Faithfulness
from pcinterp.transforms.poses import Poses

REGION_SHARE = 3  # a region's curve has few pairs, and gets this fraction of the interaction budget


def curve_plan(subject: Subject, pairs: Pairs | None = None) -> InteractionPlan:
    settings = subject.settings
    budget = settings.interaction_budget_for(subject.players)
    if pairs and budget < 2**subject.players:
        budget //= REGION_SHARE
    return interaction_plan(subject.players, budget, settings.seed, pairs, settings.workload.middle_bands)


def curve_coalitions(subject: Subject) -> int:
    """The regions' curves count at their budget, as the regions are not known yet."""
    rings = len(curve_plan(subject).coalitions)
    rotated = any(transform.name == "rotation" for transform in subject.settings.transforms)
    return 2 * rings + 2 * (rings // REGION_SHARE) if rotated else rings


@dataclass
class CurveJob:
    """Interaction curves of one pose, one for each label."""

    subject: Subject
    pose: Tensor  # (1, N, C)
    labels: dict[str, int]  # by curve
    plan: InteractionPlan

    @cached_property
    def _order(self) -> Tensor:
        """Plans are ordered by size, so a stride makes the pieces cost the same."""
        return (torch.arange(len(self.plan.coalitions)) % 127).argsort(stable=True)

    @cached_property
    def pieces(self) -> list[Piece]:
        return pieces_at(self.subject, self.pose, self.plan.coalitions[self._order], list(self.labels.values()))

    def result(self, done: Done) -> dict[str, Curve]:
        estimate = self.plan.estimate(values_of(self.pieces, done).double()[:, self._order.argsort()])
        bands = np.array(self.plan.pooling.bands)
        return {
            name: Curve(bands, estimate.values[i].numpy(), estimate.stderr[i].numpy())
            for i, name in enumerate(self.labels)
        }


def curve_jobs(subject: Subject, rotation: Attributions | None, poses: Poses | None) -> list[CurveJob]:
    original, all_pairs = subject.points[None], curve_plan(subject)
    jobs = [CurveJob(subject, original, {"original": subject.label}, all_pairs)]
    if rotation and poses:
        labels = {"adversarial": subject.label, "adversarial_predicted": int(rotation.predicted[rotation.worst])}
        jobs.append(CurveJob(subject, poses.at([rotation.worst]), labels, all_pairs))
        by_region = sensitivity(rotation.with_draws()[0])
        if by_region.isfinite().all():
            for name, region in (("most", by_region.argmax()), ("least", by_region.argmin())):
                plan = curve_plan(subject, subject.pairs_of(int(region)))
                jobs.append(CurveJob(subject, original, {f"{name}_sensitive_region": subject.label}, plan))
    return jobs


class FaithfulnessJob:
    """Inserts and deletes the regions in the order of their attribution."""

    def __init__(self, subject: Subject, original: Original, shapley: np.ndarray) -> None:
        ranks = torch.from_numpy((-shapley).argsort(kind="stable").argsort())
        inserted = ranks < torch.arange(1, subject.players)[:, None]
        self.original = original
        self.pieces = pieces_at(subject, subject.points[None], torch.cat([inserted, ~inserted]), [subject.label])

    def result(self, done: Done) -> Faithfulness:
        """After k regions of a random order, the coalition is a random one of its size, and those are known."""
        values = self.original.values(done).double()
        empty, full = values[:1], values[-1:]
        inserted, deleted = values_of(self.pieces, done)[0].double().chunk(2)
        at_random = means_by_size(values[None], sizes_of(self.original.plan.coalitions))[0]
        curves = torch.cat([full, deleted, empty]), torch.cat([empty, inserted, full]), at_random
        return Faithfulness(*(curve.numpy() for curve in curves))
