import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

import pcinterp
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.rotations import rotation_matrices
from pcinterp.transforms.catalogue import PAPER_TRANSFORMS, built_in, resolve_transforms
from pcinterp.transforms.poses import Poses
from tests.support import BRIEF, Pooled, cloud, sensitivity_of

TRANSFORMS = list(built_in())


def posed(transform, points, poses=None, **facts):
    return Poses(resolve_transforms([transform], poses)[0], Cloud(points, pcinterp.partition(points, 8), **facts))


def poses_of(transform, points, **facts):
    return posed(transform, points, **facts).make(slice(None))


def test_the_papers_poses():
    angles, points = torch.rand(4, 3, dtype=torch.float64), cloud()
    np.testing.assert_allclose(rotation_matrices(angles), Rotation.from_euler("XYZ", angles).as_matrix(), atol=1e-12)
    assert [len(poses_of(name, points)) for name in TRANSFORMS[:3]] == [216, 216, 30]
    shifts = poses_of("translation", points).mean(1).norm(dim=1)
    assert (shifts.min(), shifts.max()) == pytest.approx((0.03**0.5, 0.5), abs=1e-6)
    torch.testing.assert_close(poses_of("scale", points)[[0, -1]], torch.stack([points / 2, points * 2]))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_lengths_are_in_radii_about_the_mean(transform):
    offset = torch.tensor([512.0, 0, -256])
    torch.testing.assert_close(
        (poses_of(transform, cloud() * 1024 + offset) - offset) / 1024, poses_of(transform, cloud()), atol=2e-3, rtol=0
    )


def test_normals_turn_with_the_cloud_and_other_channels_stay():
    points = torch.cat([cloud(), F.normalize(cloud(), dim=1), torch.rand(96, 1)], 1)
    poses = poses_of("rotation", points, normals=True)
    torch.testing.assert_close(poses[..., 3:6], F.normalize(poses[..., :3], dim=-1), atol=1e-5, rtol=0)
    assert torch.equal(poses[7, :, 6], points[:, 6]) and torch.equal(
        poses_of("rotation", points)[7, :, 3:], points[:, 3:]
    )


def turns_of(poses):
    return Rotation.from_matrix(poses.matrices[:, :3].mT.numpy())


def test_the_default_is_the_papers_six():
    assert [transform.name for transform in resolve_transforms(None)] == list(PAPER_TRANSFORMS) == TRANSFORMS[:6]
    assert set(TRANSFORMS[6:]) == {"so3", "spin", "jitter", "dropout", "occlusion", "outliers"}


def test_so3_is_spread_evenly_over_all_rotations():
    poses = posed("so3", cloud())
    turns = turns_of(poses)
    np.testing.assert_allclose(turns.magnitude(), poses.strength, atol=1e-5)
    assert np.abs(turns.as_matrix().mean(0)).max() < 0.03
    assert turns.magnitude().mean() == pytest.approx(math.pi / 2 + 2 / math.pi, abs=0.03)  # of the uniform measure
    gaps = 2 * np.arccos(np.abs(Rotation.random(2000, 0).as_quat() @ turns.as_quat().T).max(1).clip(max=1))
    assert np.degrees(gaps.max()) < 50  # as many random rotations leave holes of 65°


@pytest.mark.parametrize("up", "xyz")
def test_spin_keeps_heights(up):
    poses = posed("spin", cloud(), up=up)
    axis, made = "xyz".index(up), poses.make(slice(None))
    torch.testing.assert_close(made[..., axis], cloud()[:, axis].expand(36, -1))
    np.testing.assert_allclose(np.sort(np.degrees(poses.parameters[:, 0].numpy())), np.arange(-170, 181, 10), atol=1e-9)


def test_spin_says_when_it_does_not_know_the_up_axis():
    for up, warned in ((None, True), ("y", False)):
        report = pcinterp.analyze(Pooled(), cloud(), transforms="spin", up=up, **BRIEF)
        assert any("up axis is unknown" in warning for warning in report.warnings) == warned


@pytest.mark.parametrize("steps", [2, 3, 6])
def test_wide_euler_grids_do_not_repeat_poses(steps):
    turns = turns_of(posed("rotation", cloud(), {"max_angle": math.pi, "rotation_steps": steps}))
    overlaps = np.abs(turns.as_quat() @ turns.as_quat().T) - np.eye(len(turns))
    assert overlaps.max() < 0.999 and (turns.magnitude() < 1e-3).sum() <= 1 and turns.magnitude().max() > 2


def test_corruptions_have_modelnet_cs_strengths():
    points = cloud(1024)
    for name, levels in {
        "jitter": [0.01, 0.02, 0.03, 0.04, 0.05],
        "dropout": [0.25, 0.375, 0.5, 0.625, 0.75],
        "occlusion": [0.1, 0.2, 0.3, 0.4, 0.5],
        "outliers": [0.01, 0.02, 0.03, 0.04, 0.05],
    }.items():
        poses = posed(name, points)
        made = poses.make(slice(None))
        moved = (made != points).any(2)
        assert poses.strength.unique().tolist() == pytest.approx([0, *levels]) and not moved[0].any()
        found = (made - points).std((1, 2)) if name == "jitter" else moved.float().mean(1)
        torch.testing.assert_close(found, poses.strength.float(), atol=2e-3, rtol=0)
        if name in ("dropout", "occlusion"):  # where absent points go
            torch.testing.assert_close(made[moved], made.mean(1, keepdim=True).expand_as(made)[moved])
        if name == "occlusion":
            assert points[moved[1]].var(0).sum() < 0.5 * points.var(0).sum()
        if name == "outliers":
            assert made.norm(dim=2).max() < 1.001


def test_a_users_transform_gets_units_a_worst_pose_and_accuracy_by_strength():
    class Lift(pcinterp.Transform):
        """Raises the cloud."""

        units = {"height": "m"}  # noqa: RUF012

        def parameters(self, cloud):
            return [0.0, 1.0, 2.0, 3.0]

        def apply(self, cloud, parameters):
            return cloud.points + parameters[:, None] * torch.tensor([0, 0, 1])

    def low_or_high(points):
        return points[..., 2].mean(1) - 1.5 + 0.01 * points[..., 0].amax(1)

    report = pcinterp.analyze(pcinterp.wrap(low_or_high, output="logits"), cloud(), 0, transforms=[Lift()], **BRIEF)
    accuracy = report.summary()["pose_accuracy"]["lift"]
    assert (accuracy["clean"], accuracy["mean"], accuracy["worst"]) == (1, 0.5, 0)
    assert accuracy["by_strength"]["strength"] == [0, 1, 2, 3] and accuracy["by_strength"]["accuracy"] == [1, 1, 0, 0]
    assert report.clouds[0].transforms["lift"].most_damaging(0) == 3
    assert report.description["transforms"]["lift"]["units"] == {"height": "m"}
    assert report.description["transforms"]["lift"]["explanation"] == "Raises the cloud."


def shuffled(points):
    return points[torch.randperm(len(points))]


@pytest.mark.parametrize(
    "reorder",
    [
        shuffled,
        lambda points: shuffled(points + 0.02 * torch.randn_like(points)),
        lambda points: points[points[:, 0].argsort()] * torch.tensor([1, 2, 1]),
        lambda points: torch.cat([points[:80], points[80:].flip(0)]) @ rotation_matrices(torch.ones(3)),
        lambda points: points[torch.randint(len(points), (len(points),))],
        lambda points: torch.cat([points[:60], points[64:], points[:1].expand(4, -1)]),
        lambda points: torch.cat([shuffled(points[:48]), points[48:] + 0.01]),
    ],
)
def test_a_transform_that_reorders_points_is_refused(reorder):
    with pytest.raises(pcinterp.InputError, match="reorders the points"):
        sensitivity_of(Pooled(), cloud(), 0, lambda points: [points, reorder(points)])


@pytest.mark.parametrize(
    "change",
    [
        lambda points: -points,
        lambda points: points.abs(),
        lambda points: torch.where(torch.rand(len(points), 1) < 0.5, points[:1], points),
        lambda points: points + 0.2 * torch.randn_like(points),
        lambda points: points * (torch.rand(len(points), 1) < 0.2),
        lambda points: torch.where(torch.rand(len(points), 1) < 0.3, torch.rand_like(points) * 2 - 1, points),
        lambda points: (points * 2).round() / 2,
        lambda points: points * torch.tensor([1, 1, 0]),
        lambda points: F.normalize(points, dim=1),
    ],
)
def test_a_transform_that_only_moves_points_is_not(change):
    symmetric = torch.cat([cloud(), -cloud()])  # so that its mirror image is the same set of points
    assert sensitivity_of(Pooled(), symmetric, 0, lambda points: [points * 1.1, change(points)]) > 0


class OwnGenerator(pcinterp.Transform):
    generator = torch.Generator()

    def parameters(self, cloud):
        return torch.arange(3)

    def apply(self, cloud, parameters):
        return cloud.points + torch.randn(len(parameters), 1, 3, generator=self.generator)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (OwnGenerator, "other poses each time"),
        (lambda points: None, "must return its poses"),
        (lambda points: points, "must return all its poses"),
    ],
)
def test_a_transform_without_fixed_poses_is_refused(transform, message):
    with pytest.raises(pcinterp.InputError, match=message):
        sensitivity_of(Pooled(), cloud(), 0, transform)


def test_a_users_own_transform_may_take_the_name_of_a_later_built_in_one():
    def jitter(points):
        return [points, points + 0.01]

    assert (
        len(pcinterp.analyze(Pooled(), cloud(), transforms=[jitter], **BRIEF).clouds[0].transforms["jitter"].full) == 2
    )
