import numpy as np
import pytest

from datamodules import CloudData, ScanObjectNN, ShapeNetPart
from pcinterp import InputError
from pcinterp.data.catalogue import SHAPENET_SYNSETS, class_names
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing
from tests.data.test_arrays import XYZ, save

# Each file has a label of its own, so that a cloud tells where it came from.
SCANS = {
    "OBJ_BG": "main_split/{}_objectdataset.h5",
    "OBJ_ONLY": "main_split_nobg/{}_objectdataset.h5",
    "PB_T25": "main_split/{}_objectdataset_augmented25_norot.h5",
    "PB_T25_R": "main_split/{}_objectdataset_augmented25rot.h5",
    "PB_T50_R": "main_split/{}_objectdataset_augmentedrot.h5",
    "PB_T50_RS": "main_split/{}_objectdataset_augmentedrot_scale75.h5",
    "PB_T50_RS_nobg": "main_split_nobg/{}_objectdataset_augmentedrot_scale75.h5",
    "split2/OBJ_BG": "split2/{}_objectdataset.h5",
}


def scans(root):
    for label, name in enumerate(SCANS.values()):
        for split, count in (("training", 4), ("test", 2)):
            arrays = {"data": XYZ[:count], "label": [label] * count, "mask": np.zeros((count, 40))}
            save(root / "h5_files" / name.format(split), **arrays)
    return root / "h5_files"


def origin(clouds):
    (label,) = set(clouds.labels)
    return list(SCANS)[label]


def test_scanobjectnn_variants_are_never_merged(tmp_path, logged):
    root = scans(tmp_path)
    for variant, name in SCANS.items():
        for clouds in (open_clouds(tmp_path, variant=variant.lower()), open_clouds(root / name.format("test"))):
            assert (origin(clouds), len(clouds), clouds.up, clouds.ordered) == (variant, 2, "y", False)
            assert clouds.dataset == "scanobjectnn" and clouds.classes[:5] == ["bag", "bin", "box", "cabinet", "chair"]
    assert origin(open_clouds(root / "split2")) == "split2/OBJ_BG" and not logged()
    for folder, standard in (("", "PB_T50_RS"), ("main_split", "PB_T50_RS"), ("main_split_nobg", "OBJ_ONLY")):
        assert origin(open_clouds(root / folder, "val")) == standard
        assert logged()[0].startswith(f"Took the variant {standard};")
    with pytest.raises(InputError, match=r"must be one of OBJ_BG, PB_T25, .*got 'OBJ_ONLY'"):
        open_clouds(root / "main_split", variant="OBJ_ONLY")


def test_a_network_is_analysed_on_the_variant_that_it_was_trained_on(tmp_path):
    scans(tmp_path)
    data = ScanObjectNN(tmp_path, "OBJ_BG")
    assert data.num_classes == 15 and list(map(len, data.splits.values())) == [3, 1, 2]
    held = open_clouds(tmp_path, "val", **data.provenance["validation"])
    assert origin(held) == "OBJ_BG" and held.names == data.splits["val"].names
    assert origin(open_clouds(tmp_path, variant="PB_T25", **data.provenance["validation"])) == "PB_T25"
    with pytest.raises(InputError, match="ScanObjectNN is not there"):
        ScanObjectNN(tmp_path / "absent").prepare_data()


def test_scanobjectnn_raw_objects_are_in_label_order(tmp_path):
    for name in class_names("scanobjectnn"):
        (tmp_path / name).mkdir()
        np.append(40, np.c_[XYZ[0], np.ones((40, 8))]).astype("f4").tofile(tmp_path / name / "005_00020.bin")
        np.arange(40).tofile(tmp_path / name / "005_00020_indices.bin")
    clouds = open_clouds(tmp_path)
    assert len(clouds) == 15 and clouds.classes == class_names("scanobjectnn") and clouds.labels[1] == 10
    np.testing.assert_array_equal(clouds.load(Preprocessing(None, False))[0], XYZ[0])


def test_modelnet_c_keeps_its_share_of_added_points(tmp_path, logged):
    clean, labels = np.random.default_rng(0).normal(size=(3, 1024, 3)), [[0], [2], [39]]
    save(tmp_path / "c/clean.h5", data=clean, label=labels)
    for name, added in (("add_global_4", 50), ("add_local_4", 500)):
        path = save(tmp_path / f"c/{name}.h5", data=np.hstack([clean, clean[:, :added] + 50]), label=labels)
        for clouds in (open_clouds(path), open_clouds(path.parent, variant=name)):
            assert (clouds.classes[39], clouds.up, len(clouds)) == ("xbox", "y", 3)
            for size in (1024, None):
                points = clouds.load(Preprocessing(size, False))[0]
                assert (points[:, 0] > 25).mean() == pytest.approx(added / (1024 + added), rel=0.15 if size else 1e-9)
    assert open_clouds(path.parent).variant == "clean" and "add_global_4" in logged()[0]
    assert open_clouds(path, outputs=10).labels.tolist() == [1]  # the bed
    data = CloudData(path.parent, variant="add_local_4")
    assert len(data.test_dataloader().dataset) == 3
    with pytest.raises(InputError, match="no train set"):
        data.train_dataloader()


@pytest.mark.parametrize(
    ("folder", "dataset"), [("ModelNet-C", "modelnet40"), ("scanobjectnn_c", "scanobjectnn"), ("other", None)]
)
def test_corrupted_sets_have_their_own_classes(tmp_path, folder, dataset):
    for name in ("jitter_0", "dropout_local_1"):
        save(tmp_path / folder / f"{name}.h5", data=XYZ, label=range(4))
    assert open_clouds(tmp_path / folder / "jitter_0.h5").dataset == dataset
    with pytest.raises(InputError, match="choose one of dropout_local_1, jitter_0 with `variant`"):
        open_clouds(tmp_path / folder)


def test_modelnet40_c(tmp_path):
    for name, values in (("data_original", XYZ), ("data_background_5", -XYZ), ("label", [[0], [1], [2], [39]])):
        np.save(tmp_path / name, values)
    clouds = open_clouds(tmp_path, variant="background_5")
    assert clouds.dataset == "modelnet40" and clouds.labels.tolist() == [0, 1, 2, 39]
    np.testing.assert_array_equal(clouds.load(Preprocessing(None, False)), -XYZ)


def test_shapenet_part_in_hdf5(tmp_path):
    (tmp_path / "all_object_categories.txt").write_text("\n".join(map("\t".join, SHAPENET_SYNSETS.items())))
    for split in ("train", "val", "test"):
        save(tmp_path / f"ply_data_{split}0.h5", data=XYZ, label=[0, 1, 14, 15], pid=np.zeros((4, 40)))
    for variant, labels in ((10, [0, 9]), (16, [0, 1, 14, 15])):
        clouds = ShapeNetPart(tmp_path, variant).splits["val"]
        assert (clouds.labels.tolist(), clouds.up, clouds.ordered) == (labels, "y", False)
