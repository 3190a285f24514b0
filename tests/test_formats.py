"""Files written by released versions, kept in ``formats/<version>``. They are never regenerated."""

from pathlib import Path

import numpy as np
import pytest

import pcinterp
from tests.support import assert_same, summary_of


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "formats").iterdir()), ids=lambda path: path.name)
def test_stored_results_and_checkpoints_open_whole(folder):
    report = pcinterp.Report.load(folder)
    assert_same(report.summary(), summary_of(folder))
    (result,) = report.clouds
    game = pcinterp.RegionGame(
        pcinterp.load_network(folder / "network.ckpt"), result.points, result.label, result.regions
    )
    np.testing.assert_allclose(pcinterp.shapley(game).values, result.original.shapley[0], atol=1e-5)
