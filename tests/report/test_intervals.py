"""Intervals across clouds, by resampling."""

import csv

import numpy as np
import pytest
import torch
from scipy import stats

import pcinterp
from pcinterp.report.intervals import share_interval
from pcinterp.report.records import MEASURES
from pcinterp.report.summary import measure_interval, paired_difference
from tests.support import BRIEF, SHARED, Pooled, cloud, needs_shared


def coverage(interval, samples, truth):
    return np.mean([low <= truth <= high for low, high in map(interval, samples)])


@needs_shared
@pytest.mark.parametrize("clouds", [10, 30])
@pytest.mark.parametrize("measure", MEASURES)
def test_they_cover_the_mean_of_the_reference_clouds(measure, clouds):
    with (SHARED / "reference/metrics.csv").open() as file:
        populations = np.array(
            [
                float(row[measure])
                for row in sorted(csv.DictReader(file), key=lambda row: (row["network"], row["transform"]))
            ]
        )
    rng = np.random.default_rng(0)
    covered = [
        coverage(lambda sample: measure_interval(measure, sample), rng.choice(own, (150, clouds)), own.mean())
        for own in populations.reshape(12, 30)
    ]
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("clouds", [10, 40])
def test_they_cover_on_skewed_figures_and_on_shares(clouds):
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(0, 0.4, (1000, clouds))
    assert 0.93 < coverage(lambda sample: measure_interval("sensitivity", sample), skewed, np.exp(0.08)) < 0.98
    for chance in (0.1, 0.6, 0.93):
        assert coverage(share_interval, rng.random((1000, clouds)) < chance, chance) > 0.91
        assert coverage(share_interval, rng.beta(2 * chance, 2 - 2 * chance, (1000, clouds)), chance) > 0.91


def test_right_or_wrong_gives_wilsons_interval():
    expected = stats.binomtest(9, 10).proportion_ci(method="wilson")
    assert share_interval([1] * 9 + [0]) == pytest.approx([expected.low, expected.high], abs=1e-6)


def test_a_paired_difference_has_students_margin_and_is_clear_one_time_in_twenty_by_chance():
    gaps = np.random.default_rng(0).normal(0, 1, (1000, 10, 1))
    expected = stats.ttest_1samp(gaps[0, :, 0], 0).confidence_interval()
    assert paired_difference(gaps[0])["interval"] == pytest.approx([expected.low, expected.high])
    assert 0.03 < np.mean([paired_difference(own)["clear"] for own in gaps]) < 0.07
    assert paired_difference(gaps[0] + 5)["clear"] and not paired_difference(gaps[0] + 5, least=6)["clear"]
    assert not paired_difference(gaps[0, :1] + 5)["clear"]


def test_one_cloud_has_no_interval_and_several_have_one_around_the_mean():
    clouds, network = torch.stack([cloud(seed=seed) for seed in range(4)]), Pooled()
    one, four = (pcinterp.analyze(network, clouds[:n], 0, transforms="scale", **BRIEF).summary() for n in (1, 4))
    for measure in MEASURES:
        low, high = four[measure]["scale"]["interval"]
        assert one[measure]["scale"]["interval"] is None and low < four[measure]["scale"]["mean"] < high
