import codecs

import numpy as np
import pytest
import trimesh
from pypcd4 import PointCloud

from pcinterp import InputError
from pcinterp.data import conversion
from pcinterp.data.catalogue import class_names
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing, has_normals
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
    "channels first": "\n".join(" ".join(map(str, row)) for row in POINTS.T),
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
        ("a.csv", ",2,3,0,0,1\n" + text(after=",0,0,1"), "line 1 "),
        ("a.csv", "n/a,2,3,0,0,1\n" + text(after=",0,0,1"), "line 1 "),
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
        ("a.e57", "1 2 3", "unknown file type"),
        ("a.las", "1 2 3", "damaged"),
        ("a.h5", "1 2 3", "damaged"),
        ("a.ply", "1 2 3", "not a PLY"),
        ("a.off", "1 2 3", "no OFF header"),
        ("a.pcd", "1 2 3", "no FIELDS line"),
        ("a.pcd", "FIELDS x y z\nSIZE 4 4 4\nTYPE F F D\nPOINTS 1\nDATA ascii\n1 2 3", "TYPE lines"),
        ("a.asc", "ncols 3\nnrows 2\ncellsize 1\n1 2 3\n4 5 6\n", "grid of heights"),
        ("a.xyz", "nan nan nan\n" * 3, "point 1 is NaN"),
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
    monkeypatch.setattr(conversion, "_WORTH_WORKERS", 0)
    first = load(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(conversion, "read_points", None)
        np.testing.assert_array_equal(load(tmp_path), first)
    assert len(load(tmp_path / "a/x.npy", Preprocessing(10))) == 10
    np.save(tmp_path / "a/x.npy", -POINTS)
    np.testing.assert_array_equal(load(tmp_path), -first)


def test_padding_is_logged_once_for_a_source_whether_cached_or_not(tmp_path, logged):
    for name in "xyz":
        np.save(tmp_path / f"{name}.npy", POINTS)
    open_clouds(tmp_path).load(Preprocessing(40))
    assert not logged()
    for _ in range(2):
        clouds = open_clouds(tmp_path)
        clouds.load(Preprocessing(64))
        clouds.subset([2]).load(Preprocessing(64))
        assert logged() == ["Clouds of fewer than 64 points are padded with repeats: x, for one, has 40."]


@pytest.mark.parametrize(
    ("offset", "marker", "count"), [(9000, 0, 40), (9000, 0, 1), (0, 0, 40), (0, np.nan, 1), (0, np.inf, 3)]
)
@pytest.mark.parametrize("name", ["a.xyz", "a.npy"])
def test_points_with_no_return_are_dropped(tmp_path, logged, name, offset, marker, count):
    (np.save if name == "a.npy" else np.savetxt)(tmp_path / name, np.insert(POINTS + offset, [7] * count, marker, 0))
    np.testing.assert_allclose(load(tmp_path / name), POINTS + offset, atol=1e-3)
    assert logged() == [f"Points with no return, at NaN or (0, 0, 0), are dropped: a, for one, has {count}."]


def test_a_real_point_at_the_origin_and_the_padding_of_a_batch_stay(tmp_path, logged):
    np.save(tmp_path / "a.npy", np.insert(POINTS, 0, 0, 0))
    assert len(load(tmp_path / "a.npy")) == 41 and not logged()
    padded = np.vstack([POINTS, 0 * POINTS])
    np.save(tmp_path / "b.npy", [padded, padded + 9000 * (padded != 0)])
    assert list(map(len, open_clouds(tmp_path / "b.npy").load(RAW))) == [80, 40]
    assert "kept as padding" in logged()[0]


@needs_shared
def test_every_sample_loads():
    samples = SHARED / "data/samples"
    files = [
        path
        for path in samples.rglob("*")
        if path.suffix in EXTENSIONS and not path.stem.endswith(("names", "category", "LICENSE"))
    ]
    clouds = {path.relative_to(samples).as_posix(): load(path, Preprocessing()) for path in files}
    assert len(clouds) >= 28
    for name, points in clouds.items():
        assert points.shape == (1024, 3) and np.linalg.norm(points, axis=1).max() == pytest.approx(1, abs=5e-3)
        if name.startswith("awkward") and "pyramid" not in name:
            np.testing.assert_allclose(points, clouds["awkward/clean.xyz"], atol=1e-5, err_msg=name)
    for name in ("bathtub_0001.off", "bathtub_0002.off"):
        np.testing.assert_array_equal(clouds[f"off/{name}"], clouds[f"off_fused_header/{name}"])
    assert has_normals(load(samples / "awkward/normals_no_faces.obj", Preprocessing(channels=6)))
    assert len(open_clouds(samples / "awkward")) == len(list((samples / "awkward").iterdir())) + 1  # a batch of two
    assert open_clouds(samples / "shapenet_part", "train", val_fraction=0.1).labels.tolist() == [9]
    assert class_names(samples / "resampled/modelnet40_shape_names.txt") == class_names("modelnet40")
    assert class_names(samples / "shapenet_part/synsetoffset2category.txt") == class_names("shapenet_part16")
