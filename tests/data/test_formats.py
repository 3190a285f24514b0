"""Binary formats, written here byte by byte as other programs write them."""

import struct
import tracemalloc

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from pcinterp import InputError
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.data.readers import las, read_points

SCAN = open_clouds("shapes").items[40][:240]  # a chair with normals
SURVEY = SCAN + np.array([5e5, 4e6, 100, 0, 0, 0])
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
CODES = {"float": "f", "double": "d", "uchar": "B", "int": "i", "uint8": "B", "float64": "d"}


def ply(path, encoding, *elements, newline="\n", after=b""):
    """Each element is its name, its properties and its rows; a list's length is left to this."""
    header, body = ["ply", f"format {encoding} 1.0", "comment caf\xe9", "obj_info 1", ""], b""
    for name, properties, rows in elements:
        header += [f"element {name} {len(rows)}", *(f"property {line}" for line in properties)]
        for row in rows:
            codes, values = ">" if "big" in encoding else "<", []
            for words, value in zip(map(str.split, properties), row, strict=True):
                listed = words[0] == "list"
                codes += CODES[words[1]] + CODES[words[2]] * len(value) if listed else CODES[words[0]]
                values += [len(value), *value] if listed else [value]
            line = " ".join(map(str, values)) + " " + newline
            body += line.encode() if encoding == "ascii" else struct.pack(codes, *values)
    path.write_bytes(newline.join([*filter(None, header), "end_header", ""]).encode("latin-1") + body + after)
    return path


XYZ = ["double x", "double y", "double z"]
VERTICES = ("vertex", [*XYZ, "uint8 red", "float nx", "float ny", "float nz"], [[*p[:3], 9, *p[3:]] for p in SURVEY])
BESIDE_VERTICES = {
    "Open3D": [],
    "PCL": [("face", [], []), ("camera", ["float view_px", "int viewportx"], [[0.0, 240]])],
    "PCL, organised": [("range_grid", ["list uchar int vertex_indices"], [[[0]], [[]], [[1]]])],
    "MeshLab": [("face", ["list uchar int vertex_indices"], [])],
    "edges": [("edge", ["int vertex1", "int vertex2"], [[0, 1]])],
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("writer", BESIDE_VERTICES)
def test_ply_clouds_keep_survey_coordinates(tmp_path, writer, encoding):
    for newline in ("\n", "\r\n"):
        path = ply(tmp_path / "a.ply", encoding, VERTICES, *BESIDE_VERTICES[writer], newline=newline, after=b"\n")
        np.testing.assert_array_equal(read_points(path, None), SURVEY)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="truncated"):
        open_clouds(path).load(Preprocessing())


# A hexagon of area 3, then a square and a triangle above it.
CORNERS = [(0, 0, 0), (1, 0, 0), (2, 1, 0), (2, 2, 0), (1, 2, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
CORNERS += [(0, 0, 2), (2, 0, 2), (0, 1, 2)]
POLYGONS = [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9], [10, 11, 12]]
FACES = {
    "plain": (["list uchar int vertex_indices"], [[face] for face in POLYGONS]),
    "other name": (["list int int vertex_index"], [[face] for face in POLYGONS]),
    "coloured and textured": (
        ["uchar red", "list uchar int vertex_indices", "list uchar float texcoord"],
        [[7, face, [0.5] * 2 * len(face)] for face in POLYGONS],
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("faces", FACES)
def test_ply_meshes_with_mixed_faces_are_sampled_by_area(tmp_path, faces, encoding, newline):
    elements = ("vertex", XYZ, CORNERS), ("face", *FACES[faces])
    points = read_points(ply(tmp_path / "a.ply", encoding, *elements, newline=newline, after=b"\n"), 4000)
    np.testing.assert_allclose(np.bincount(points[:, 2].round().astype(int)) / 4000, [0.6, 0.2, 0.2], atol=0.03)
    (tmp_path / "a.ply").write_bytes((tmp_path / "a.ply").read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_points(tmp_path / "a.ply", 4000)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("last", [[0, 1, 99], [0, 1, 2, 99], [0, 1, 2, 3, 99]])
def test_a_ply_face_must_name_its_vertices(tmp_path, encoding, last):
    faces = "face", ["list uchar int vertex_indices"], [[[0, 1, 2]], [last]]
    with pytest.raises(InputError, match="face"):
        read_points(ply(tmp_path / "a.ply", encoding, ("vertex", XYZ, CORNERS), faces), 10)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    "respell",
    [
        lambda header: header,
        lambda header: header.replace(b"F F F F F F", b"f f f f f f").replace(b"\n", b"\r\n"),
        lambda header: b"# .PCD v.5\n" + header.replace(b"0.7", b".5").replace(b"COUNT 1 1 1 1 1 1\n", b""),
    ],
)
def test_pcd_that_is_not_dense(tmp_path, encoding, respell):
    points = np.insert(SCAN, [3, 9], [[np.nan] * 6, [0, 0, np.inf, 0, 0, 0]], 0)
    fields = "x", "y", "z", "normal_x", "normal_y", "normal_z"
    PointCloud.from_points(points, fields, [np.float32] * 6).save(path := tmp_path / "a.pcd", Encoding(encoding))
    header, word, body = path.read_bytes().partition(b"DATA")
    path.write_bytes(respell(header) + word + (body.replace(b" ", b" \t") if encoding == "ascii" else body))
    np.testing.assert_allclose(open_clouds(path).load(Preprocessing(None, False, channels=6))[0], SCAN, atol=1e-6)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        open_clouds(path).load(Preprocessing())


@pytest.mark.parametrize(
    "form",
    [
        "vn {3} {4} {5}\nv {0} {1} {2}\n",
        "v {0} {1} {2} 0.5 0.5 0.5\r\nvn {3} {4} {5}\r\n",
        "v\t{0}\t{1}\t{2}\n  vn  {3} {4} {5}\np -1\n",
    ],
)
def test_obj_with_normals_and_no_faces(tmp_path, form):
    (tmp_path / "a.obj").write_text("".join(form.format(*point) for point in SCAN), "utf-8-sig", newline="")
    np.testing.assert_array_equal(read_points(tmp_path / "a.obj", None), SCAN)


def test_off_with_no_faces(tmp_path):
    np.savetxt(tmp_path / "a.off", SCAN[:, :3], header="OFF\n240 0 0", comments="")
    np.testing.assert_array_equal(read_points(tmp_path / "a.off", None), SCAN[:, :3])


def save_las(path, xyz, point_format=3):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [1e-4] * 3, xyz.min(0)
    data = laspy.LasData(header)
    data.x, data.y, data.z = xyz.T
    data.write(path)
    return path


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 0), ("a.LAS", 6), ("a.laz", 3), ("a.laz", 7)])
def test_las(tmp_path, name, point_format):
    path = save_las(tmp_path / name, SURVEY[:, :3], point_format)
    np.testing.assert_allclose(read_points(path, None)[:, :3], SURVEY[:, :3], rtol=0, atol=1e-4)
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(InputError, match="truncated"):
        open_clouds(path).load(Preprocessing())


def test_a_big_las_is_thinned_evenly_in_little_memory(tmp_path, monkeypatch):
    path = save_las(tmp_path / "a.las", np.linspace([0, 0, 0], [1, 1, 1], 200_000))
    monkeypatch.setattr(las, "_CHUNK", 5000)
    monkeypatch.setattr(las, "_MOST_KEPT", 4000)
    tracemalloc.start()
    points, peak = read_points(path, 1024), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 5
    np.testing.assert_allclose(np.histogram(points[:, 0], 4)[0], 1000, rtol=0.12)
    with pytest.raises(InputError, match="200,000 points"):
        read_points(path, None)


def columns_of(kind, seed, count):
    rng = np.random.default_rng(seed)
    scan = SHAPES[seed % len(SHAPES)][:count]
    xyz, colours = scan[:, :3] * 3 + rng.normal(0, 5, 3) * (seed % 2), rng.integers(0, 256, (count, 3))
    return {
        "xyz": xyz,
        "KITTI": np.c_[xyz, rng.random(count)],
        "KITTI, no reflectance": np.c_[xyz, np.zeros(count)],
        "KITTI, bytes": np.c_[xyz, colours[:, 0]],
        "nuScenes": np.c_[xyz, colours[:, 0], np.arange(count) % 32],
        "normals": np.c_[xyz, scan[:, 3:]],
        "colours": np.c_[xyz, colours],
    }[kind]


SHAPES = open_clouds("shapes").items


@pytest.mark.parametrize(
    "kind", ["xyz", "KITTI", "KITTI, no reflectance", "KITTI, bytes", "nuScenes", "normals", "colours"]
)
@given(seed=st.integers(0, 1000), count=st.sampled_from([256, 600, 1020]), dtype=st.sampled_from(["f4", "f8"]))
def test_bin_shows_its_columns(tmp_path_factory, kind, seed, count, dtype):
    (points := columns_of(kind, seed, count).astype(dtype)).tofile(path := tmp_path_factory.getbasetemp() / "a.bin")
    np.testing.assert_array_equal(read_points(path, None), points)


@pytest.mark.parametrize("width", [3, 4, 5])
def test_bin_from_a_scanner_whose_lasers_take_turns(tmp_path, width):
    bearing, slope = np.linspace(0, 2 * np.pi, 1920), np.resize([-0.3, 0.02, -0.2, 0.1], 1920)
    distance = np.where(slope < 0, -1.7 / slope, 20 + 8 * np.sin(5 * bearing))
    points = distance[:, None] * np.c_[np.cos(bearing), np.sin(bearing), slope, slope**2, 0 * slope][:, :width]
    points.astype("f4").tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_points(tmp_path / "a.bin", None), points.astype("f4"))


def test_bin_with_a_count_or_with_columns_that_look_alike(tmp_path):
    scan = np.c_[SCAN, np.ones((240, 5))].astype("f4")
    np.append(np.float32(240), scan).tofile(path := tmp_path / "a.bin")
    np.testing.assert_array_equal(read_points(path, None), scan)
    alike = np.random.default_rng(0).normal(size=600).astype("f4")
    alike.tofile(tmp_path / "a.pcd.bin")
    assert read_points(tmp_path / "a.pcd.bin", None).shape == (120, 5)
    for content, message in (
        (alike.tobytes(), "how many numbers make a point"),
        (columns_of("KITTI", 0, 256).astype("f4").tobytes()[:-4], "truncated"),
        (np.random.default_rng(0).bytes(4000), "not a row of float32"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_points(path, None)
