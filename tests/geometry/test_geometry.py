import csv

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import pcinterp
from pcinterp.geometry.deformation import DESCRIPTORS, deform, describe
from pcinterp.geometry.regions import adjacency
from tests.support import SHARED, cloud, needs_shared, reference_cloud


def test_partition_of_a_line():
    line = F.pad(torch.tensor([0.0, 1, 2, 6, 7, 12])[:, None], (0, 2))
    assert pcinterp.partition(line, 3).tolist() == [0, 0, 0, 2, 2, 1]
    assert adjacency(line, torch.tensor([0, 0, 1, 2, 2, 3])).int().tolist() == [
        [1, 1, 0, 0],
        [1, 1, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ]


@given(st.integers(2, 60), st.integers(0, 99))
def test_every_region_has_points(count, seed):
    assert pcinterp.partition(cloud(60, seed).repeat(2, 1).numpy(), count).unique().tolist() == list(range(count))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (cloud(5).repeat(20, 1), "5 distinct points"),
        (cloud() / 0, "infinite"),
        (cloud()[:, :2], "shape"),
        (torch.zeros(40_000, 3), "32,768"),
    ],
)
def test_unusable_clouds_are_refused(points, message):
    with pytest.raises(pcinterp.InputError, match=message):
        pcinterp.partition(points)


def first_round_by_autograd(points, coefficients):
    """One region, stepped as the method states it."""
    axes = torch.linalg.eigh(points.T.cov())[1]
    original, moved = (points @ axes).var(0), points.clone()

    def descriptor(x):
        variances = (x @ axes).var(0)
        variances = (
            torch.where((variances - original).abs() > 0.003, variances.detach(), variances)
            .sort(descending=True)
            .values
        )
        return variances @ coefficients / variances[0]

    while abs(descriptor(moved) - descriptor(points)) < 0.05:
        gradient = torch.func.grad(descriptor)(moved)
        moved = moved + 1e-3 * gradient / gradient.norm()
    return moved


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_deformation_follows_the_gradient(name):
    points = torch.cat([cloud(30) / 8 + torch.tensor([0.8, 0, 0]), cloud(3) / 8 - torch.tensor([0.8, 0, 0])])
    points = (points - points.mean(0)) / (points - points.mean(0)).norm(dim=1).max()
    regions, coefficients = (torch.arange(33) >= 30).long(), torch.tensor(DESCRIPTORS[name]).double()
    for sign, walk in zip((1, -1), deform(points, regions, name), strict=True):
        torch.testing.assert_close(
            walk[0, :30], first_round_by_autograd(points[:30].double(), sign * coefficients).float()
        )
        assert torch.equal(walk[-1, 30:], points[30:])  # too few points to deform
        assert sign * (describe(walk[0], regions) - describe(points, regions))[0, list(DESCRIPTORS).index(name)] >= 0.05


@needs_shared
def test_walks_are_as_long_as_the_references():
    with (SHARED / "reference/metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["transform"] in DESCRIPTORS][:18]
    for row in rows:
        points, _ = reference_cloud(row["name"])
        assert abs(sum(map(len, deform(points, pcinterp.partition(points), row["transform"]))) - int(row["poses"])) <= 1
