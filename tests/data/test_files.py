import codecs

import numpy as np
import pytest
import trimesh
from pypcd4 import PointCloud

from pcinterp import InputError
from pcinterp.data import cloud_set
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.data.readers import EXTENSIONS
from tests.support import SHARED, cloud, needs_shared

POINTS = cloud(40).double().numpy().round(4) * 1000
RAW = Preprocessing(None, normalize=False)


def load(path, preprocessing=RAW):
    return open_clouds(path).load(preprocessing)[0]


def text(separator=",", before="", after="", end="\n", form="{:.1f}"):
    return before + "".join(separator.join(map(form.format, row)) + after + end for row in POINTS)


FORMS = {
    "commas": text(),
    "commas and spaces": text(", "),
    "spaces": text("  ", form="{:9.1f}"),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "crlf": text(end="\r\n"),
    "blank lines": text(before="\n\n", end="\n\n"),
    "empty rows": text(before=",,\n", end="\n,,\n"),
    "header": text(before="X,Y,Z\n"),
    "title": text(" ", before="Scan 12 of 2024, room 3\n\nx y z\n"),
    "title of numbers": text(before="Survey 2024 12\n"),
    "comments": text(" ", before="# 1 2 3\n//X Y Z\n"),
    "count": text(" ", before="40\n"),
    "quotes": text(form='"{:.1f}"', before='"x","y","z"\n'),
    "decimal commas": text(";").replace(".", ","),
    "decimal commas and spaces": text(" ").replace(".", ","),
    "quoted decimal commas": text(form='"{:.1f}"').replace(".", ","),
    "exponents": text(form="{:.6E}"),
    "trailing separator": text(";", after=";"),
    "more columns": text(after=",255,0,0,wall"),
    "index column": ",x,y,z\n" + "".join(f"{i},{line}\n" for i, line in enumerate(text().split())),
    "other order": "z,y,x\n" + "".join(",".join(line.split(",")[::-1]) + "\n" for line in text().split()),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_text_as_people_save_it(tmp_path, form, encoding):
    (path := tmp_path / "cloud.CSV").write_bytes(codecs.encode(FORMS[form], encoding))
    np.testing.assert_allclose(load(path), POINTS, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xyz", "", "is empty"),
        ("a.xyz", "hello\n", "no lines of three"),
        ("a.csv", text() + "1.5,2", "line 41"),
        ("a.csv", text() + "1,x,3\n" + text(), "line 41"),
        ("a.csv", "1,x,3\n" + text(), "line 1 "),
        ("a.csv", "1,nan,3\n" + text(), "point 1 is NaN"),
        ("a.csv", FORMS["index column"].partition("\n")[2], "counts the rows"),
        ("a.csv", text().replace(".", ","), "decimal commas"),
        ("a.csv", text() + "1,042.5,2,3\n", "line 41 has more cells"),
        ("a.csv", text(";") + "1,042;2;3\n", "line 41"),
        ("a.csv", text() + "#DIV/0!,2,3\n", "line 41"),
        ("a.pts", text(" ", before="50\n"), "truncated"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2\n", "no area"),
        ("a.npy", "not an array", "damaged"),
        ("a.npz", "not an archive", "damaged"),
        ("a.las", "1 2 3", "unknown file type"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=rf"{name}: .*{message}"):
        load(tmp_path / name)


@pytest.mark.parametrize(
    ("suffix", "options"), [("off", {}), ("ply", {}), ("ply", {"encoding": "ascii"}), ("obj", {}), ("stl", {})]
)
def test_meshes_are_sampled_by_area_and_must_be_whole(tmp_path, suffix, options):
    trimesh.creation.box((2, 2, 8)).export(path := tmp_path / f"box.{suffix}", **options)
    points = load(path, Preprocessing(4000, normalize=False, channels=6))
    assert np.isclose(np.abs(points[:, 2]), 4).mean() == pytest.approx(8 / 72, abs=0.02)
    np.testing.assert_allclose(
        np.abs(points[:, :3] * points[:, 3:]).sum(1), np.abs(points[:, 3:]) @ [1, 1, 4], atol=1e-5
    )
    if suffix != "obj":  # which announces no counts
        path.write_bytes(path.read_bytes()[:-17])
        with pytest.raises(InputError, match="truncated"):
            load(path)


def test_quoted_thousands(tmp_path):
    (tmp_path / "a.csv").write_text('0.5,"1,042.5","-2,000"\n1,2,3\n')
    assert load(tmp_path / "a.csv").tolist() == [[0.5, 1042.5, -2000], [1, 2, 3]]


def test_point_formats(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    trimesh.PointCloud(POINTS).export(tmp_path / "a.ply")
    PointCloud.from_xyz_points(POINTS).save(tmp_path / "a.pcd")
    for name in ("a.npy", "a.ply", "a.pcd"):
        np.testing.assert_allclose(load(tmp_path / name), POINTS, atol=1e-3)


def test_units_and_survey_coordinates_do_not_matter():
    points = cloud(200).double().numpy()
    for raw in (points * 1000, points + np.array([5e6, 4e5, 100]), points / 1e6):
        np.testing.assert_allclose(Preprocessing(200)(raw, None), points, atol=1e-6)
    with pytest.raises(InputError, match="far from the origin"):
        RAW(points + 5e6, None)


def test_resampling_and_turning():
    points = cloud(200).numpy()
    assert len(np.unique(Preprocessing(50)(points, None), axis=0)) == 50
    assert len(np.unique(Preprocessing(300)(points, None), axis=0)) == 200
    turned = Preprocessing(200, up="z")(points, "y")
    np.testing.assert_array_equal(turned, points[:, [0, 2, 1]] * [1, -1, 1])
    np.testing.assert_array_equal(Preprocessing(200, up="y")(turned, "z"), points)


def test_the_cache_follows_the_file_and_the_settings(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    for name in "xyz":
        np.save(tmp_path / f"a/{name}.npy", POINTS)
    monkeypatch.setattr(cloud_set, "_WORTH_WORKERS", 0)
    first = load(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(cloud_set, "read_points", None)
        np.testing.assert_array_equal(load(tmp_path), first)
    assert len(load(tmp_path / "a/x.npy", Preprocessing(10))) == 10
    np.save(tmp_path / "a/x.npy", -POINTS)
    np.testing.assert_array_equal(load(tmp_path), -first)


@needs_shared
def test_every_sample_loads():
    samples = SHARED / "data/samples"
    files = [
        path
        for path in samples.rglob("*")
        if path.suffix in EXTENSIONS and not path.stem.endswith(("names", "category"))
    ]
    clouds = {path.relative_to(samples).as_posix(): load(path, Preprocessing()) for path in files}
    assert len(clouds) == 14
    for points in clouds.values():
        assert points.shape == (1024, 3) and np.linalg.norm(points, axis=1).max() == pytest.approx(1, abs=5e-3)
    for name in ("bathtub_0001.off", "bathtub_0002.off"):
        np.testing.assert_array_equal(clouds[f"off/{name}"], clouds[f"off_fused_header/{name}"])
    assert open_clouds(samples / "shapenet_part", "train").labels.tolist() == [9]
