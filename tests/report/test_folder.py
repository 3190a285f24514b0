"""A result knows what made it."""

import shutil
import threading

import pytest
import torch

import pcinterp
from pcinterp.pipeline import tables
from tests.support import BRIEF, ROOT, Counting, Pooled, assert_same, cloud, small_network, summary_of

CLOUDS = torch.stack([cloud(seed=seed) for seed in range(2)])


@pytest.fixture(autouse=True)
def without_the_page(monkeypatch):
    monkeypatch.setattr("pcinterp.presentation.report_page.report_page", lambda result: "")


def run(out, network=None, **changes):
    arguments = BRIEF | {"data": CLOUDS, "labels": [0, 1], "transforms": ["translation", "scale"]} | changes
    return pcinterp.analyze(network or small_network(), out=out, **arguments)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}


def mine(factor):
    return {"mine": lambda points: [points, points * 1.5, points * factor]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"network": small_network(seed=1)}, "other weights"),
        ({"seed": 1}, "seed=0, not 1"),
        ({"data": -CLOUDS}, "other data"),
        ({"labels": [1, 1]}, "other data"),
        ({"poses": {"scale_steps": 5}}, "scale_steps=4, not 5"),
        ({"transforms": {"scale": "scale"} | mine(1.2)}, "other poses under mine"),
    ],
)
def test_a_folder_of_other_results_is_refused(tmp_path, change, message):
    same = {"transforms": {"scale": "scale"} | mine(1.1)}
    run(tmp_path, **same)
    before = files_of(tmp_path)
    for attempt in (lambda: run(tmp_path, **same | change), lambda: run(None, **same | change).save(tmp_path)):
        with pytest.raises(pcinterp.InputError, match=message):
            attempt()
    assert before == files_of(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x - x.mean(1, keepdim=True),
        lambda x: x.clamp(-1.1, 1.1),
        lambda x: x.maximum(torch.tensor([-9, -9, -0.55])),
    ],
    ids=["centres", "clamps", "has a floor"],
)
def test_code_that_changed_only_away_from_the_original_pose_is_noticed(tmp_path, change):
    model = Pooled().eval()
    run(tmp_path, model)
    model.forward = lambda points: Pooled.forward(model, change(points))
    with pytest.raises(pcinterp.InputError, match="scores 'cloud_0' otherwise"):
        run(tmp_path, model)


def test_pieces_that_outlive_their_manifest_are_not_taken_for_another_networks(tmp_path):
    run(tmp_path)
    for path in tmp_path.glob("*.*"):
        path.unlink()
    assert run(tmp_path, small_network(seed=1)).summary() == run(None, small_network(seed=1)).summary()


def test_a_folder_has_one_writer(tmp_path):
    model, inside, done = Pooled().eval(), threading.Event(), threading.Event()

    def waiting(points):
        if (tmp_path / "settings.json").exists():
            inside.set()
            done.wait(60)
        return model(points)

    first = threading.Thread(target=lambda: run(tmp_path, waiting, fast=False))
    report = run(None, model, fast=False)
    first.start()
    try:
        assert inside.wait(60)
        with pytest.raises(pcinterp.InputError, match="another run is writing"):
            report.save(tmp_path)
    finally:
        done.set()
        first.join()
    assert summary_of(tmp_path) == report.summary()


def test_pieces_know_their_plan(tmp_path, monkeypatch):
    settings = {"interactions": True, "regions": 12, "budget": 128}
    run(tmp_path, **settings)
    pieces_at = tables.pieces_at

    def other_sampler(subject, pose, coalitions, labels):
        return pieces_at(subject, pose, coalitions.roll(1, 1), labels)

    monkeypatch.setattr("pcinterp.pipeline.curves.pieces_at", other_sampler)
    assert run(tmp_path, **settings).summary() == run(None, **settings).summary()


@pytest.mark.parametrize("with_pieces", [False, True])
def test_a_smaller_report_does_not_replace_the_only_copy_of_a_larger_one(tmp_path, with_pieces):
    if with_pieces:
        run(tmp_path, transforms=["scale"])
    (larger := run(None)).save(tmp_path)
    for attempt in (
        lambda: run(None, transforms=["scale"]).save(tmp_path),
        lambda: run(tmp_path, transforms=["scale"]),
    ):
        with pytest.raises(pcinterp.InputError, match="translation, which would be lost"):
            attempt()
    assert summary_of(tmp_path) == larger.summary()


def test_more_or_fewer_clouds_and_transforms_reuse_what_is_there(tmp_path, caplog):
    network = Counting()
    first = run(tmp_path, network, data=CLOUDS[:1], labels=[0], transforms=["scale"]).summary()["coalitions"]
    resumed = run(tmp_path, network).summary()
    assert f"Reused {first:,} stored coalitions" in caplog.text
    assert_same(resumed, run(None, network).summary())
    network.clouds = 0
    run(tmp_path, network, transforms=["scale"])
    assert network.clouds < 100 and "100% of the work" in caplog.text  # those few are the preflight's


def test_a_damaged_piece_is_made_again(tmp_path):
    expected = run(tmp_path).summary()
    for piece in tmp_path.glob("pieces/*"):
        piece.write_bytes(piece.read_bytes()[:100])
    assert run(tmp_path).summary() == expected


def test_a_released_result_is_not_written_over(tmp_path):
    shutil.copytree(ROOT / "tests/formats/1", tmp_path, dirs_exist_ok=True)
    before = files_of(tmp_path)
    with pytest.raises(pcinterp.InputError, match="choose another folder"):
        run(tmp_path, tmp_path / "network.ckpt")
    assert before == files_of(tmp_path)
