"""Results that measure different things are not set side by side."""

import pytest
import torch

import pcinterp
from pcinterp.report.pairing import least_difference, mismatches
from tests.support import BRIEF, ROOT, Pooled, cloud

CLOUDS = torch.stack([cloud(seed=seed) for seed in range(2)])


def stretch(factor):
    return {"stretch": lambda points: [points, points * factor]}


def run(**changes):
    arguments = BRIEF | {"labels": [0, 1], "regions": 12, "transforms": stretch(2)} | changes
    return pcinterp.analyze(Pooled(), CLOUDS, **arguments)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"estimator": "permutation"}, "estimator"),
        ({"budget": 128}, {"budget": 1024}, "budget 128 and 1024"),
        ({}, {"labels": [0, 2]}, "other classes"),
        ({"class_names": list("abc")}, {"class_names": list("bac")}, "other classes"),
        ({}, {"transforms": stretch(3)}, "poses under stretch"),
        ({"regions": [torch.arange(96) % 4] * 2}, {"regions": [torch.arange(96) % 16] * 2}, "4 and 16 regions"),
        ({"regions": [torch.arange(96) % 4] * 2}, {"regions": [torch.arange(96) // 24] * 2}, "other regions"),
    ],
)
def test_what_differs_is_named(first, second, reason):
    assert reason in next(mismatches(run(**first), run(**second)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"seed": 1, "fast": False, "names": ["x", "y"]}),
        ({}, {"preset": "monitor"}),
        ({"class_names": list("abc")}, {"class_names": list("BAC"), "labels": [1, 0]}),
    ],
)
def test_what_measures_the_same_is_allowed(first, second):
    assert not list(mismatches(run(**first), run(**second)))


def test_presets_must_differ_by_more_than_their_precision():
    assert least_difference(run(), run(seed=1)) == 0 and least_difference(run(), run(preset="monitor")) == 0.15


def test_a_released_result_compares_with_its_like_but_not_with_the_papers_poses():
    old = pcinterp.Report.load(ROOT / "tests/formats/1")
    (result,) = old.clouds
    grid = {key: value for own in old.description["transforms"].values() for key, value in own["settings"].items()}

    def again(poses):
        settings = {"regions": len(result.adjacency), "transforms": old.transforms, "interactions": False}
        return pcinterp.analyze(
            ROOT / "tests/formats/1/network.ckpt", result.points, result.label, poses=poses, **settings
        )

    new = again(grid)
    new.description["transforms"]["rotation"]["settings"]["a_later_setting"] = 1
    assert not list(mismatches(old, new)) and not list(mismatches(new, old))
    assert "rotation_steps=2, not 6" in next(mismatches(old, again(None)))
