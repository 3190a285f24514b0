"""Chooses the few masked clouds that a network is checked on, and that bear witness to its behaviour."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from pcinterp.games.evaluator import Evaluator, log_odds
from pcinterp.games.play import Play
from pcinterp.games.preflight import probe_coalitions
from pcinterp.pipeline.subject import Subject
from pcinterp.report.description import Witness
from pcinterp.transforms.poses import Poses

Posed = Mapping[Subject, Sequence[Poses]]

_FARTHEST_MOVED = 0  # the first of a block's ways to be extreme
_MOST_SHAPES = 6


def _extremity(poses: Poses) -> Tensor:
    return torch.cat([block.extremity for block in poses.blocks])


def _probe(subject: Subject, poses: list[Tensor], thorough: bool = True) -> Play:
    """The original and each of ``poses`` at the first two probing coalitions; if ``thorough``, the original at all."""
    everything = Play.every(
        torch.cat([subject.points[None], *poses]), subject.regions, probe_coalitions(subject.players)
    )
    return everything.only((everything.coalition_of < 2) | (everything.pose_of == 0) & thorough)


def preflight_probes(posed: Posed) -> list[Play]:
    """The farthest pose of each transform, and those of any transform that reach farthest along an axis or in size.

    A network that only departs from its look-alike outside some range, as one that clamps does, shows it there.
    """
    entries = [(subject, poses, _extremity(poses).max(0)) for subject, own in posed.items() for poses in own]
    contests: list[tuple[int, str | None]]
    contests = [(_FARTHEST_MOVED, name) for name in dict.fromkeys(poses.transform.name for _, poses, _ in entries)]
    contests += [(way, None) for way in range(1, len(entries[0][2].values))] if entries else []
    chosen: dict[Subject, dict[Poses, set[int]]] = {}
    for way, name in contests:
        rivals = (entry for entry in entries if name in (None, entry[1].transform.name))
        subject, poses, best = max(rivals, key=lambda entry: float(entry[2].values[way]))
        chosen.setdefault(subject, {}).setdefault(poses, set()).add(int(best.indices[way]))

    by_shape = list({subject.points.shape: subject for subject in reversed(list(posed))}.values())[-_MOST_SHAPES:]
    return [
        _probe(subject, [poses.at(sorted(own)) for poses, own in chosen.get(subject, {}).items()], subject in by_shape)
        for subject in posed
        if subject in chosen or subject in by_shape
    ]


def witnesses(evaluator: Evaluator, posed: Posed) -> dict[str, Witness]:
    """For each cloud, v at the poses of each transform that are extreme in some way."""
    numbers = {poses: _extremity(poses).argmax(0).unique().tolist() for own in posed.values() for poses in own}
    plays = [_probe(subject, [poses.at(numbers[poses]) for poses in own]) for subject, own in posed.items()]
    found: dict[str, Witness] = {}
    for (subject, own), logits in zip(posed.items(), evaluator.logits(plays), strict=True):
        names = ["whole", "original", *(poses.transform.name for poses in own)]
        parts = log_odds(logits, subject.label).split([1, 3, *(2 * len(numbers[poses]) for poses in own)])
        found[subject.name] = {
            "cloud": subject.fingerprint,
            "poses": {poses.transform.name: float(poses.imprint.abs().sum()) for poses in own},
            "values": {name: part.tolist() for name, part in zip(names, parts, strict=True)},
        }
    return found
