import json

import pcinterp
from tests.support import assert_same, python, summary_of
from tests.training.helpers import score_of


def test_two_ranks_give_the_same_numbers_and_outlive_the_failure_of_one(tmp_path):
    output = python("-m", "tests.training.two_ranks", tmp_path)
    same = {"split": "val", "clouds": 3, "transforms": ["scale"], "regions": 4, "allow_low_accuracy": True}
    alone = pcinterp.analyze(tmp_path / "run/checkpoints/last.ckpt", "shapes", preset="monitor", **same)
    assert_same(summary_of(tmp_path / "run/analysis/epoch_0") | {"warnings": []}, alone.summary() | {"warnings": []})
    assert [path.name for path in (tmp_path / "run/analysis").iterdir()] == ["epoch_0"]

    failures = [line for line in output.splitlines() if "the run goes on" in line]
    assert len(failures) == 3
    assert all(map(str.__contains__, failures, ["got a NoneType", "in its share", "between exchanges"]))
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert (first["logged"], second["logged"]) == ([[3, 7]], [])
    assert_same([first["score"], second["score"]], [score_of(tmp_path / "last.ckpt")] * 2)
