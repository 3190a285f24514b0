import numpy as np
import pytest
import torch

from pcinterp.metrics import Correlation, InteractionStrength, NonSmoothness, Sensitivity, functional

SHAPLEY = torch.tensor([[1.0, -2, 3], [2, 0, 0]])
ADJACENCY = torch.tensor([[1, 1, 0], [1, 1, 1], [0, 1, 1]]).bool()


def test_measures_worked_by_hand():
    assert functional.sensitivity(SHAPLEY).tolist() == [1 / 4, 2 / 4, 3 / 4]
    shapley = torch.rand(5, 9)
    expected = np.corrcoef(np.ptp(shapley.numpy(), axis=0), shapley.mean(0))[0, 1]
    assert functional.correlation(shapley) == pytest.approx(expected, abs=1e-5)
    by_pose = (3 / 2 + (3 + 5) / 3 + 5 / 2) / 3, (2 / 2 + 2 / 3 + 0) / 3
    assert functional.non_smoothness(SHAPLEY, ADJACENCY) == pytest.approx(np.mean(by_pose) / 2)


def test_metrics_average_over_clouds_and_skip_what_is_undefined():
    other, constant = torch.rand(4, 3), torch.zeros(2, 3)
    twins = (Sensitivity(), functional.sensitivity, ()), (Correlation(), functional.correlation, ())
    for metric, function, extra in (*twins, (NonSmoothness(), functional.non_smoothness, (ADJACENCY,))):
        assert function(constant, *extra).isnan().all()
        for shapley in (SHAPLEY, constant, other):
            metric.update(shapley, *extra)
        assert metric.compute() == pytest.approx(
            float((function(SHAPLEY, *extra) + function(other, *extra)).mean()) / 2, abs=1e-6
        )


def test_interaction_strength():
    metric = InteractionStrength(3)
    metric.update(SHAPLEY)
    assert metric.compute().tolist() == [1.5, 1, 1.5]
    with pytest.raises(ValueError, match="3 orders"):
        metric.update(torch.zeros(4))
