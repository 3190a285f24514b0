"""Lines several results up on the same clouds, and refuses those that measure different things."""

from collections.abc import Iterator, Sequence

import numpy as np

from pcinterp.data.class_matching import find_class
from pcinterp.fingerprints import fingerprint
from pcinterp.report.identity import differing
from pcinterp.report.records import Attributions, CloudResult
from pcinterp.report.result import Result

# How far a preset's mean may lie from that of the full table.
_PRESET_BIAS = {"monitor": 0.15, "quick": 0.05, "paper": 0.03}


def by_content(result: Result) -> dict[str, CloudResult]:
    """A cloud is known by its coordinates, whatever it is called."""
    return {fingerprint(cloud.points[:, :3]): cloud for cloud in result.clouds}


def shared_transforms(results: Sequence[Result]) -> list[str]:
    return [name for name in results[0].transforms if all(name in result.transforms for result in results)]


def mismatches(first: Result, second: Result) -> Iterator[str]:
    """Why the figures of the two cannot be set side by side."""
    transforms = shared_transforms([first, second])
    for name in transforms:
        ours, theirs = (result.description["transforms"][name]["settings"] for result in (first, second))
        yield from (f"their poses under {name} differ ({difference})" for difference in differing(ours, theirs))
    sizes = [sorted({len(cloud.adjacency) for cloud in result.clouds}) for result in (first, second)]
    if not set(sizes[0]) & set(sizes[1]):
        yield f"they have {sizes[0][0]} and {sizes[1][0]} regions a cloud"
    enumerated = all(
        result.settings["budget"] >= 2 ** own[-1] for result, own in zip((first, second), sizes, strict=True)
    )
    for key in () if enumerated else ("estimator", "budget"):
        if (before := first.settings.get(key)) != (after := second.settings.get(key)):
            yield f"noise widens a range, and theirs differs ({key} {before} and {after})"

    others = by_content(second)
    pairs = [(cloud, others[key]) for key, cloud in by_content(first).items() if key in others]
    for one, other in pairs:
        if not _same_partition(one.regions, other.regions):
            yield f"they split the cloud {one.name!r} into other regions"
        if (first.labelled or second.labelled) and not _same_class(first, one.label, second, other.label):
            classes = first.class_name(one.label), second.class_name(other.label)
            yield f"they score the cloud {one.name!r} for other classes ({classes[0]} and {classes[1]})"
        for name in transforms:
            if not _same_poses(one.transforms[name], other.transforms[name], one.points.shape == other.points.shape):
                yield f"their poses under {name} differ"


def _same_partition(one: np.ndarray, other: np.ndarray) -> bool:
    return len(np.unique(np.stack([one, other]), axis=1).T) == one.max() + 1 == other.max() + 1


def _same_class(first: Result, one: int, second: Result, other: int) -> bool:
    if first.description["data"]["classes"] and second.description["data"]["classes"]:
        return find_class(first.class_name(one), second.description["data"]["classes"]) == other
    return one == other


def _same_poses(one: Attributions, other: Attributions, same_channels: bool) -> bool:
    if one.parameters.shape != other.parameters.shape or not np.allclose(one.parameters, other.parameters):
        return False
    if one.imprint is None or other.imprint is None or not same_channels:
        return True
    return np.allclose(one.imprint, other.imprint, rtol=1e-4, atol=1e-6)


def least_difference(first: Result, second: Result) -> float:
    """The share of a figure by which two results may differ for their presets' precision alone."""
    biases = [0 if r.settings["full_table"] else _PRESET_BIAS[r.settings["preset"]] for r in (first, second)]
    return max(biases) if biases[0] != biases[1] else 0.0
