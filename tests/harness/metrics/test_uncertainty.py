"""Intervals and paired tests keep their promises on simulated test sets."""

import numpy as np
import pytest
from helpers import detections, findings, labels
from simulation import rates

from tadbench.harness import compare, evaluate


@pytest.mark.parametrize(("videos", "trials"), [(20, 500), (200, 250)])
def test_few_false_alarms_enough_coverage_and_power(videos, trials):
    found = rates(videos, trials, seed=0)
    # The bound on false alarms is 6% plus what so few trials may add by chance; simulation.py runs more.
    assert found["false alarms"] <= 0.06 + 2.5 * (0.05 * 0.95 / trials) ** 0.5
    assert min(found["covers the typical score"], found["covers the limit"]) >= 0.9
    assert found["power"] >= 0.8


def perfect(videos):
    rows = [(f"v{n}", 0, 10, "A") for n in range(videos)]
    return detections(*((*row, n) for n, row in enumerate(rows))), labels(*rows)


@pytest.mark.parametrize("videos", [1, 5, 7])
def test_too_few_videos_give_no_interval_and_no_p_and_say_so(videos, tmp_path):
    found, truth = perfect(videos)
    scores = evaluate(found, truth, bootstrap=100)
    assert (scores.intervals, findings(scores)["too_few_videos"].count) == (None, videos)
    best, _ = compare({"all": found, "none": found[:0]}, truth, tmp_path).methods
    assert (best.interval, best.over) == (None, {})
    assert "too few for an interval or a test" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("videos", [20, 1000])
def test_a_perfect_score_is_as_certain_as_its_videos_make_it(videos):
    assert evaluate(*perfect(videos), bootstrap=100).intervals.average_mAP == pytest.approx((1 - 3 / videos, 1))


def test_p_is_the_share_of_swaps_and_grows_with_the_pairs():
    found, truth = perfect(10)
    alone = compare({"all": found, "none": found[:0]}, truth).methods[0].over["none"]
    among = compare({"all": found, "none": found[:0], "same": found}, truth).methods[0].over
    assert (alone.p_value, among["none"].p_value, among["same"].p_value) == (2 / 2**10, 3 * 2 / 2**10, 1)


def test_intervals_have_the_binomial_width_and_the_paired_test_sees_a_small_steady_lead():
    found, truth = perfect(400)
    low, high = evaluate(found[:200], truth, tiou=0.5, bootstrap=2000).intervals.mAP[0]
    assert (low, high) == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.007)
    best, second = compare({"half": found[:200], "more": found[:212]}, truth, tiou=0.5).methods
    assert best.interval[0] < second.interval[1]
    assert (best.name, best.over["half"].lead) == ("more", pytest.approx(0.03))
    assert best.over["half"].p_value < 0.01
    assert 0 < best.over["half"].interval[0] < 0.03 < best.over["half"].interval[1]


def test_the_scale_of_a_methods_scores_does_not_matter():
    found, truth = perfect(30)
    noisy = found.assign(start=np.where(np.arange(30) % 3, 0, 9))
    tests = [
        compare({"a": found[5:], "b": noisy.assign(score=noisy.score * own)}, truth).methods[0].over for own in (1, 1e3)
    ]
    assert tests[0] == tests[1]
