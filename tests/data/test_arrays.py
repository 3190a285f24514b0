import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

from datamodules import CloudData
from pcinterp import InputError
from pcinterp.data.catalogue import class_names
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing

CLOUDS = np.random.default_rng(0).normal(size=(4, 40, 6)).astype("f4")
XYZ, LABELS, NAMES = CLOUDS[..., :3], np.array([1, 0, 2, 1]), np.array(["cup", "bag", "mug", "cup"])
RAW = Preprocessing(None, normalize=False)


def save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        (np.savez_compressed if "packed" in path.name else np.savez)(path, **arrays)
        return path
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            values = np.asarray(values)
            file[key] = values.astype(object) if values.dtype.kind == "U" else values
    return path


FORMS = {
    "PointNet's keys": {"data": XYZ, "label": LABELS[:, None].astype("u1")},
    "PyG's keys": {"pos": XYZ, "y": LABELS, "normal": CLOUDS[..., 3:]},
    "capitals": {"X": CLOUDS, "Y": LABELS.astype(float)},
    "no keys": {"arr_0": XYZ, "arr_1": LABELS},
    "the only array": {"scans/lidar": XYZ, "colors": XYZ, "targets": LABELS},
    "channels first": {"point_clouds": CLOUDS.mT, "labels": LABELS},
    "Fortran order": {"xyz": np.asfortranarray(XYZ), "labels": LABELS},
    "records": {"points": np.rec.fromarrays(XYZ.transpose(2, 0, 1)[::-1], names="z,y,x"), "labels": LABELS},
    "one-hot": {"points": XYZ, "labels": np.eye(3)[LABELS]},
    "by name": {"points": XYZ, "labels": NAMES},
    "by name, in bytes": {"points": XYZ, "label": NAMES.astype("S"), "class_names": ["bag", "cup", "mug", "pen"]},
    "splits within": {"X_train": -XYZ, "y_train": 0 * LABELS, "X_test": XYZ, "y_test": LABELS},
    "groups": {"train/data": -XYZ, "train/label": 0 * LABELS, "test/data": XYZ, "test/label": LABELS},
}


@pytest.mark.parametrize("name", ["a.npz", "packed.npz", "a.h5"])
@pytest.mark.parametrize("form", FORMS)
def test_arrays_as_people_save_them(tmp_path, form, name):
    clouds = pickle.loads(pickle.dumps(open_clouds(save(tmp_path / name, **FORMS[form]))))
    assert clouds.labels.tolist() == LABELS.tolist() and (clouds.up, clouds.ordered) == (None, False)
    assert "name" not in form or clouds.classes[:3] == ["bag", "cup", "mug"]
    np.testing.assert_array_equal(clouds.subset([3, 0, 3]).load(RAW), XYZ[[3, 0, 3]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"source": XYZ, "moved": XYZ}, "could be source or moved"),
        ({"labels": LABELS}, r"no points .* only labels \(4,\)"),
        ({"points": XYZ, "labels": LABELS[:3]}, "4 clouds but 3 labels"),
        ({"points": XYZ, "labels": LABELS / 2}, "whole numbers"),
        ({"points": XYZ, "labels": NAMES, "classes": ["cup"]}, "'bag' is not among its classes"),
        ({"points": XYZ, "classes": NAMES}, "each class once"),
        ({"points": np.array([XYZ[0], XYZ[1, :9]], object)}, "pickled"),
        ({"points": np.ones((20, 3072))}, "flattened"),
        ({"points": XYZ, "up": "top"}, "up axis"),
    ],
)
def test_arrays_that_are_wrong_or_ambiguous(tmp_path, arrays, message):
    with pytest.raises(InputError, match=rf"a\.npz: .*{message}"):
        open_clouds(save(tmp_path / "a.npz", **arrays))


def test_normals_are_joined_and_labels_of_parts_are_no_classes(tmp_path):
    clouds = open_clouds(save(tmp_path / "a.h5", data=XYZ, normal=CLOUDS[..., 3:], label=np.ones((4, 40))))
    np.testing.assert_array_equal(clouds.load(Preprocessing(None, False, channels=6)), CLOUDS)
    assert (clouds.labels == -1).all()


@pytest.mark.parametrize(
    ("points", "labels"), [("X_{}", "y_{}"), ("{}_points", "{}_labels"), ("{}", "{}_label"), ("{}/data", "{}/labels")]
)
def test_npy_batches_find_their_labels(tmp_path, points, labels):
    for count, split in enumerate(("valid", "test", "train"), 2):
        (tmp_path / points.format(split)).parent.mkdir(exist_ok=True)
        np.save(tmp_path / points.format(split), XYZ[:count].mT)
        np.save(tmp_path / labels.format(split), NAMES[:count])
    data = CloudData(tmp_path, 40, normalize=False)
    assert [data.dataset(split).labels.tolist() for split in data.splits] == [[1, 0, 2, 1], [1, 0], [1, 0, 2]]
    np.testing.assert_array_equal(data.dataset("test").points, XYZ[:3])


@pytest.mark.parametrize("pattern", ["{}.npz", "my_{}0.h5"])
def test_an_own_validation_file_is_used_and_labelled_as_the_training_set(tmp_path, pattern):
    save(tmp_path / pattern.format("train"), points=XYZ, labels=NAMES)
    save(tmp_path / pattern.format("val"), points=XYZ[:1], labels=["mug"], names=["held"])
    assert open_clouds(tmp_path, "val").names == ["held"]
    assert [clouds.labels.tolist() for clouds in CloudData(tmp_path).splits.values()] == [LABELS.tolist(), [2]]
    with pytest.raises(InputError, match="holds no test clouds"):
        open_clouds(tmp_path)


def test_a_labelled_file_for_each_cloud(tmp_path, logged):
    for number, name in enumerate("abcd"):
        save(tmp_path / f"test/{name}.npz", xyz=XYZ[number], label=NAMES[number])
    for clouds in (open_clouds(tmp_path), open_clouds(tmp_path / "test")):
        assert (clouds.names, clouds.labels.tolist()) == (list("abcd"), LABELS.tolist()) and not logged()


def test_an_array_file_for_each_cloud(tmp_path):
    for number, name in enumerate(("cup/test_0.npz", "cup/test_1.h5", "mug/test_2.npz")):
        save(tmp_path / name, points=XYZ[number])
    assert open_clouds(tmp_path).labels.tolist() == [0, 0, 1]
    np.testing.assert_array_equal(open_clouds(tmp_path).load(RAW), XYZ[:3])
    np.testing.assert_array_equal(open_clouds(tmp_path / "cup").load(RAW), XYZ[:2])
    save(tmp_path / "mug/many.h5", points=XYZ)
    with pytest.raises(InputError, match=r"many\.h5: holds 4 clouds"):
        open_clouds(tmp_path).load(RAW)


@pytest.mark.parametrize(
    ("name", "classes", "known"),
    [
        ("ply_data_test0.h5", "modelnet40", ("y", True)),
        ("modelnet40_ply_hdf5_2048/ply_data_test0.h5", None, ("y", True)),
        ("ply_data_test0.h5", ["bag", "cup", "mug"], (None, False)),
        ("ply_data_test0.h5", None, (None, False)),
        ("my_test.h5", "modelnet40", (None, False)),
        ("scale_1.h5", None, (None, False)),
    ],
)
def test_only_a_published_copy_has_an_up_axis_and_an_order(tmp_path, name, classes, known):
    path = save(tmp_path / name, data=XYZ, label=LABELS)
    if classes:
        (tmp_path / "shape_names.txt").write_text("\n".join(class_names(classes)))
    for clouds in (open_clouds(path), open_clouds(path.parent)):
        assert (clouds.up, clouds.ordered) == known


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
def test_only_the_clouds_asked_for_are_read(tmp_path, name):
    points = np.random.default_rng(0).random((300, 2048, 3))
    np.save(tmp_path / name, points) if name == "a.npy" else save(tmp_path / name, points=points)
    tracemalloc.start()
    (cloud,), peak = open_clouds(tmp_path / name).subset([200]).load(RAW), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes / 10 and np.array_equal(cloud, points[200].astype("f4"))
