"""Plans an analysis of chosen clouds, runs it, and gathers the result."""

import io
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pcinterp.errors import InputError, first_line
from pcinterp.fingerprints import fingerprint
from pcinterp.games.evaluator import Evaluator
from pcinterp.games.isolation import isolated
from pcinterp.games.play import Play
from pcinterp.geometry.deformation import describe
from pcinterp.logs import duration, log
from pcinterp.pipeline.curves import FaithfulnessJob, curve_coalitions, curve_jobs
from pcinterp.pipeline.probes import Posed
from pcinterp.pipeline.ranks import Ranks
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.tables import Done, Found, Original, Table, alike, estimates
from pcinterp.pipeline.workers import Piece, Workers
from pcinterp.presentation.report import Report, write_report
from pcinterp.report.description import Description
from pcinterp.report.folder import claimed
from pcinterp.report.pieces import PieceStore
from pcinterp.report.records import Attributions, CloudResult, Curve
from pcinterp.transforms.poses import Block, LatestPoses, Poses

_TIMED_SECONDS = 0.4
_SECONDS_A_TABLE = 0.05  # to fill it in on the host
_HOST = torch.device("cpu")


class Analysis:
    """Made by :func:`pcinterp.pipeline.builder.prepare`, once everything that can be checked has been."""

    def __init__(self, evaluator: Evaluator, posed: Posed, description: Description) -> None:
        self.evaluator, self.posed, self.description = evaluator, posed, description
        self.subjects = list(posed)
        self.settings = self.subjects[0].settings
        latest_poses = LatestPoses()
        self.originals = {s: Original(s, self.settings.budget_for(s.players)) for s in self.subjects}
        self.tables = {
            block: Table(subject, block, latest_poses)
            for subject, own in posed.items()
            for poses in own
            for block in poses.blocks
        }
        self.interacting = self._interacting()
        self._estimating_on = _HOST if evaluator.device.type == "mps" else evaluator.device  # it needs float64
        self._later = sum(map(curve_coalitions, self.interacting)) + sum(2 * s.players - 2 for s in self.subjects)

    def _interacting(self) -> list[Subject]:
        most = self.settings.workload.interacting_clouds
        if not self.settings.interactions or most is None:
            return self.subjects * bool(self.settings.interactions)
        firsts = {subject.label: subject for subject in reversed(self.subjects)}
        return [subject for subject in self.subjects if firsts[subject.label] is subject][:most]

    def _first_pieces(self) -> list[Piece]:
        """Cloud by cloud, so that a call of the network can join them."""
        by_subject = {subject: list(original.pieces) for subject, original in self.originals.items()}
        for table in self.tables.values():
            by_subject[table.subject] += table.pieces
        return list({piece.key: piece for pieces in by_subject.values() for piece in pieces}.values())

    @property
    def coalitions(self) -> int:
        """About how many forward passes it takes."""
        return sum(piece.size for piece in self._first_pieces()) + self._later

    def seconds(self, coalitions: int, ranks: int = 1) -> float:
        """About how long so many passes take, from timing a few of them, with their share of new poses."""
        subject = self.subjects[0]
        usual, count, rates = self.originals[subject].plan.coalitions, 8, list[float]()
        poses_a_pass = sum(table.games for table in self.tables.values()) / self.coalitions
        while not rates or (count <= coalitions / 300 and count / rates[-1] < 2 * _TIMED_SECONDS):
            numbers, poses = torch.arange(count), subject.points.expand(1 + int(count * poses_a_pass), -1, -1)
            columns = ((numbers + 0.5) * len(usual) / count).long()
            start = time.perf_counter()
            self.evaluator.logits([Play(poses, subject.regions, usual, numbers % len(poses), columns)])
            rates.append(count / (time.perf_counter() - start))
            count *= 4
        filling = _SECONDS_A_TABLE * len(self.tables) * (self._estimating_on == _HOST)
        return (coalitions / max(rates) + filling) / ranks

    def run(self, ranks: Ranks, out: Path | None = None, progress: bool = False, announce: bool = True) -> Report:
        """Every rank gets the whole report. ``out`` keeps the finished pieces, and gets the result files."""
        pieces = self._first_pieces()
        if len(set(ranks.each(lambda: fingerprint([piece.key for piece in pieces])))) > 1:
            raise InputError("the ranks have different clouds or poses; give all the same data, and seed any transform")
        with ExitStack() as stack:
            store = None
            if out:
                owner = ranks.first(lambda: stack.enter_context(claimed(out, self.description)).owner)
                store = PieceStore(out, owner)
            workers = Workers(self.evaluator, ranks, store)
            left = workers.missing(pieces)
            to_do = sum(piece.size for piece in left) + self._later
            if announce and ranks.rank == 0:
                self._announce(to_do, workers.reused, ranks.size)
            with _bar(to_do, progress and ranks.rank == 0) as bar:
                workers.complete(left, bar)
                clouds = self._finish(workers, self._attributions(workers, bar), bar)
            if workers.reused and ranks.rank == 0:
                share = workers.reused / (workers.reused + workers.scored)
                log.info("Reused %s stored coalitions, %.0f%% of the work.", f"{workers.reused:,}", 100 * share)
            description = self.description | {"coalitions": workers.reused + workers.scored}
            description["network"] = description["network"] | {"route": self.evaluator.route}
            report = Report(description, clouds)
            if out:
                ranks.first(lambda: write_report(report, out, list(workers.done)))
        return report

    def _announce(self, to_do: int, stored: int, ranks: int) -> None:
        for warning in self.description["warnings"]:
            log.warning("%s", warning)
        clouds = f"{len(self.subjects)} cloud{'s' * (len(self.subjects) > 1)}"
        growth = sum(table.growth for table in self.tables.values())
        log.info(
            "Preset %s on %s plans about %s coalitions%s, by %s, on %d × %s. That takes %s.%s",
            *(self.settings.preset, clouds, f"{to_do:,}", f" beyond {stored:,} that are stored" * bool(stored)),
            *(self.evaluator.describe_route(), ranks, self.evaluator.device.type, duration(self.seconds(to_do, ranks))),
            f" Transforms with poses of your own may need up to {growth:,} more." * bool(growth),
        )

    def _attributions(self, workers: Workers, bar: tqdm) -> dict[Block, Found]:
        """A table that is not yet precise enough asks for more, and is estimated again."""
        found: dict[Block, Found] = {}
        waiting = list(self.tables.values())
        while waiting:
            own = waiting[workers.ranks.rank :: workers.ranks.size]
            for rank, results in enumerate(workers.ranks.each(partial(self._estimates, own, workers.done))):
                found |= zip((table.block for table in waiting[rank :: workers.ranks.size]), results, strict=True)
            waiting = [table for table in waiting if found[table.block].wanted_passes]
            for table in waiting:
                table.extend(found[table.block].wanted_passes or 0)
            if waiting:
                workers.complete(workers.missing([piece for table in waiting for piece in table.pieces]), bar)
        return found

    def _estimates(self, tables: list[Table], done: Done) -> list[Found]:
        """On the network's device if it can, and otherwise on the host."""
        device = self._estimating_on
        try:
            with isolated(torch.nn.Module(), device):
                found = {
                    table: own
                    for group in alike(tables, device)
                    for table, own in zip(group, estimates(group, done, device), strict=True)
                }
            return [found[table] for table in tables]
        except RuntimeError as error:
            if device.type == "cpu":
                raise
            log.warning("Estimating on %s failed (%s), so the CPU does it.", device.type, first_line(error))
        self._estimating_on = _HOST
        return self._estimates(tables, done)

    def _finish(self, workers: Workers, found: dict[Block, Found], bar: tqdm) -> list[CloudResult]:
        originals = {s: _original(original.estimate(workers.done)) for s, original in self.originals.items()}
        transforms = {
            s: {poses.transform.name: _attributions(poses, found, s.label) for poses in own}
            for s, own in self.posed.items()
        }
        checks = {s: FaithfulnessJob(s, self.originals[s], originals[s].shapley[0]) for s in self.subjects}
        rotations = {s: poses for s, own in self.posed.items() for poses in own if poses.transform.name == "rotation"}
        jobs = [job for s in self.interacting for job in curve_jobs(s, transforms[s].get("rotation"), rotations.get(s))]
        workers.complete(workers.missing([piece for job in [*jobs, *checks.values()] for piece in job.pieces]), bar)  # type: ignore[attr-defined]

        curves: dict[Subject, dict[str, Curve]] = {subject: {} for subject in self.subjects}
        for job, result in zip(
            jobs, workers.ranks.map([partial(job.result, workers.done) for job in jobs]), strict=True
        ):
            curves[job.subject] |= result
        return [
            CloudResult(
                s.name,
                s.label,
                points=s.points.numpy(),
                regions=s.regions.numpy(),
                adjacency=s.adjacency.numpy(),
                descriptors=describe(s.points, s.regions).numpy(),
                original=originals[s],
                transforms=transforms[s],
                curves=curves[s],
                shown=_shown(self.posed[s], transforms[s]),
                faithfulness=checks[s].result(workers.done),
            )
            for s in self.subjects
        ]


def _bar(total: int, shown: bool) -> tqdm:
    """In a log file, it adds a line only every half minute."""
    pause = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    options = {"unit": " coalitions", "unit_scale": True, "smoothing": 0, "leave": False}
    return tqdm(total=total, file=None if shown else io.StringIO(), mininterval=pause, delay=pause, **options)


def _original(found: Found) -> Attributions:
    return Attributions(np.zeros((1, 1)), np.zeros(1), **found.columns, pictured=np.zeros(0, int))


def _attributions(poses: Poses, found: dict[Block, Found], label: int) -> Attributions:
    parts = [found[block].columns for block in poses.blocks]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    matrices = poses.matrices
    attributions = Attributions(
        poses.parameters.numpy(),
        poses.strength.numpy(),
        **columns,
        pictured=np.zeros(0, int),
        imprint=poses.imprint.numpy(),
        matrices=None if matrices is None else matrices.numpy(),
    )
    worst = attributions.most_damaging(label)
    pictured = [worst] if matrices is not None else poses.transform.pictured(poses.strength, worst)
    return replace(attributions, pictured=np.array(pictured))


def _shown(posed: Sequence[Poses], found: dict[str, Attributions]) -> dict[str, np.ndarray]:
    return {p.transform.name: p.at(found[p.transform.name].pictured.tolist())[..., :3].numpy().copy() for p in posed}
