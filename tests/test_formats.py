"""Files written by released versions, kept in ``formats/<version>``. They are never regenerated."""

from pathlib import Path

import numpy as np
import pytest

import pcinterp
from tests.support import assert_same, summary_of


def like(stored, summary):
    """The part of ``summary`` that ``stored`` has keys for."""
    return {key: like(value, summary[key]) for key, value in stored.items()} if isinstance(stored, dict) else summary


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "formats").iterdir()), ids=lambda path: path.name)
def test_stored_results_and_checkpoints_open_whole(folder, tmp_path):
    report = pcinterp.Report.load(folder)
    stored = summary_of(folder)
    assert_same(like(stored, report.summary() | {"format": stored["format"]}), stored)
    report.save(tmp_path)
    assert pcinterp.Report.load(tmp_path).summary() == report.summary()
    (result,) = report.clouds
    game = pcinterp.RegionGame(
        pcinterp.load_network(folder / "network.ckpt"), result.points, result.label, result.regions
    )
    np.testing.assert_allclose(pcinterp.shapley(game).values, result.original.shapley[0], atol=1e-5)
