import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import h5py
import numpy as np
import pytest
import trimesh

from datamodules import CloudData, ModelNet, ShapeNetPart
from pcinterp import InputError
from pcinterp.data.catalogue import MODELNET10, MODELNET_ARCHIVES, Archive, class_names
from pcinterp.data.layouts import open_clouds, open_pool
from pcinterp.data.preprocessing import Preprocessing
from tests.support import cloud

NAMES = {
    "train": [f"{kind}_{i:04}" for kind in MODELNET10 for i in (1, 2)],
    "test": [f"{kind}_0003" for kind in MODELNET10],
}


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def off_archive(root):
    for split, names in NAMES.items():
        for name in names:
            trimesh.creation.box((1, 2, 3)).export(place(root / name[:-5] / split / f"{name}.off"))
    (root / "README.txt").write_text("ModelNet")


def listed(root, save):
    place(root / "modelnet10_shape_names.txt").write_text("\n".join(MODELNET10))
    for split, names in NAMES.items():
        (root / f"modelnet10_{split}.txt").write_text("\n".join(names))
        for name in names:
            save(place(root / name[:-5] / name), cloud().numpy())


def hdf5(root):
    classes = sorted([*MODELNET10, *(f"other{i}" for i in range(30))])
    place(root / "shape_names.txt").write_text("\n".join(classes))
    for split, copies in (("train", 2), ("test", 1)):
        with h5py.File(root / f"ply_data_{split}0.h5", "w") as file:
            file["data"], file["label"] = (
                np.random.rand(40 * copies, 96, 3),
                np.arange(40).repeat(copies)[:, None].astype("u1"),
            )


@pytest.mark.parametrize(
    ("write", "up"),
    [
        (off_archive, "z"),
        (partial(listed, save=np.save), "y"),
        (partial(listed, save=lambda path, points: np.savetxt(f"{path}.txt", points, delimiter=",")), "y"),
        (hdf5, "y"),
    ],
)
def test_modelnet_layouts(tmp_path, write, up):
    write(tmp_path)
    data = ModelNet(str(tmp_path), num_points=64)
    assert data.classes == list(MODELNET10) and data.provenance["preprocessing"]["up"] == up
    for split in ("train", "val", "test"):
        assert data.dataset(split).points.shape == (10, 64, 3) and data.dataset(split).labels.tolist() == list(
            range(10)
        )
    assert len({name for split in data.splits.values() for name in split.names}) == 30


def shapenet(root, pattern="{}.txt"):
    mugs = ["03797390/b", "03797390/d", "03797390/e"]
    lists = {"train": [*mugs, "03001627/chair"], "val": ["03797390/a"], "test": ["02773838/c", "04379243/table"]}
    for split, entries in lists.items():
        place(root / f"train_test_split/shuffled_{split}_file_list.json").write_text(
            json.dumps([f"shape_data/{e}" for e in entries])
        )
        for synset, name in (entry.split("/") for entry in entries):
            np.savetxt(place(root / synset / pattern.format(name)), cloud())


@pytest.mark.parametrize("pattern", ["{}.txt", "points/{}.pts"])
def test_shapenet_layouts(tmp_path, pattern):
    shapenet(tmp_path, pattern)
    ten, sixteen = (ShapeNetPart(str(tmp_path), variant, num_points=32) for variant in (10, 16))
    assert [ten.dataset(split).labels.tolist() for split in ten.splits] == [[6, 6, 6], [6], [0]]
    assert [sixteen.dataset(split).labels.tolist() for split in ten.splits] == [[4, 11, 11, 11], [11], [1, 15]]
    assert ten.dataset("val").names == open_clouds(tmp_path, "val").names == ["a"]
    assert open_clouds(tmp_path, outputs=16).dataset == open_clouds(tmp_path, variant="16").dataset == "shapenet_part16"
    assert open_clouds(tmp_path, variant="10", outputs=16).dataset == "shapenet_part"
    with pytest.raises(InputError, match="10 or 16"):
        open_clouds(tmp_path, variant="40")
    with pytest.raises(InputError, match=r"shapenet\.org.*points/<id>\.pts"):
        ShapeNetPart(str(tmp_path / "absent")).prepare_data()


def test_a_folder_of_classes_has_stable_names_and_no_test_set(tmp_path):
    for name in ("b/2.npy", "b/1.npy", "a/1.npy", "a/3.npy", "a/.hidden.npy"):
        np.save(place(tmp_path / name), cloud())
    clouds = open_clouds(tmp_path)
    assert (clouds.names, clouds.labels.tolist(), clouds.classes) == (["1", "3", "1#2", "2"], [0, 0, 1, 1], ["a", "b"])
    assert not CloudData(str(tmp_path)).has_test


def test_the_validation_split_is_seeded_and_stratified():
    pool, train, val = open_pool("shapes", "train"), open_clouds("shapes", "train"), open_clouds("shapes", "val")
    assert sorted([*train.names, *val.names]) == sorted(pool.names) and np.bincount(val.labels).tolist() == [12] * 6
    assert val.names == CloudData().splits["val"].names != open_clouds("shapes", "val", split_seed=1).names
    assert not np.array_equal(*open_clouds("shapes").subset([0, 1]).load(Preprocessing()))


@pytest.mark.parametrize("word", ["val", "Valid", "validation"])
@pytest.mark.parametrize("pattern", ["{split}/{kind}/{name}.npy", "{kind}/{split}/{name}.npy"])
def test_an_own_validation_folder_is_used(tmp_path, pattern, word):
    for split, names in (("training", "abc"), (word, "v"), ("test", "t")):
        for kind, name in product("xy", names):
            np.save(place(tmp_path / pattern.format(split=split, kind=kind, name=kind + name)), cloud())
    data = CloudData(tmp_path)
    assert data.classes == ["x", "y"] and len(data.splits["train"]) == 6
    assert open_clouds(tmp_path, "val").names == data.splits["val"].names == ["xv", "yv"]
    assert open_clouds(tmp_path, "val", **data.provenance["validation"]).names == ["xv", "yv"]


def test_a_stated_share_is_held_out_as_the_first_release_did(tmp_path):
    for split, names in (("train", "abcd"), ("val", "uv")):
        for kind, name in product("xy", names):
            np.save(place(tmp_path / split / kind / f"{kind}{name}.npy"), cloud())
    assert open_clouds(tmp_path, "val", val_fraction=0.3, split_seed=0).names == ["xc", "yb", "yd", "xv"]


def test_a_variant_is_refused_where_there_is_none(tmp_path):
    with pytest.raises(InputError, match="no variant 'OBJ_BG'"):
        open_clouds("shapes", variant="OBJ_BG")
    off_archive(tmp_path / "ModelNet10")
    assert len(open_clouds(tmp_path, variant="ModelNet10")) == 10
    with pytest.raises(InputError, match="no variant '40'"):
        open_clouds(tmp_path, variant="40")


@pytest.mark.parametrize(
    "content",
    ["cup\r\nnight stand\r\n\r\n", "1 night stand\n0 cup", "cup,0\nnight stand,1", '["cup", "night stand"]'],
)
def test_class_names(tmp_path, content):
    (path := tmp_path / "names.txt").write_text(content, encoding="utf-8-sig")
    assert class_names(path) == class_names([str(path)]) == class_names(["cup", "night stand"])
    assert class_names(["ModelNet10"]) == list(MODELNET10) and class_names("ScanObjectNN")[10] == "bed"
    with pytest.raises(InputError, match="no such file of class names, and not one of modelnet10"):
        class_names("modelnet")


@pytest.fixture
def served(tmp_path):
    off_archive(tmp_path / "source/ModelNet10")
    shutil.make_archive(str(tmp_path / "ModelNet10"), "zip", tmp_path / "source")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        packed = tmp_path / "ModelNet10.zip"
        yield (
            packed,
            Archive(
                "ModelNet10",
                f"http://127.0.0.1:{server.server_port}/{packed.name}",
                hashlib.sha256(packed.read_bytes()).hexdigest(),
            ),
        )
        server.shutdown()


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:500])])
def test_download(served, tmp_path, monkeypatch, damage):
    packed, archive = served
    monkeypatch.setitem(MODELNET_ARCHIVES, 10, archive)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert len(ModelNet(str(tmp_path / "first")).splits["test"]) == 10
    damage(packed)
    with pytest.raises(InputError, match=r"put it at .*second.ModelNet10\.zip by hand"):
        ModelNet(str(tmp_path / "second")).prepare_data()
    assert not list((tmp_path / "second").iterdir())
    shutil.copy(tmp_path / "first/ModelNet10.zip", tmp_path / "second")
    assert len(ModelNet(str(tmp_path / "second")).splits["test"]) == 10
