"""The fast engine against plain loops, on inputs full of ties, overlaps, reversed and empty segments."""

from itertools import permutations

import numpy as np
import plain_loops
import pytest
from helpers import detections, findings, labels
from hypothesis import given, settings
from hypothesis import strategies as st

from tadbench.harness import compare, evaluate, read_truth, recall
from tadbench.harness.metrics.alignment import align
from tadbench.harness.metrics.bootstrap import weighted_map
from tadbench.harness.metrics.matching import Matching
from tadbench.harness.metrics.protocols import PROTOCOLS

VIDEOS, THRESHOLDS = ["b", "a", "c"], [0.1, 1 / 3, 0.5, 1.0]
BASE = [("a", 0, 4, "A"), ("b", 2, 6, "B")]
video, time = st.sampled_from(VIDEOS), st.integers(-1, 8)
truths = st.lists(st.tuples(video, time, time, st.sampled_from(["A", "B", "Ambiguous"])), max_size=12).map(BASE.__add__)
founds = st.lists(st.tuples(video, time, time, st.sampled_from("AB"), st.sampled_from([-1, 0.2, 0.5, 3])), max_size=30)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(truths, founds)
def test_average_precision_equals_the_plain_loop(protocol, truth, found):
    scores = evaluate(detections(*found), labels(*truth, *VIDEOS), protocol=protocol, tiou=THRESHOLDS, diagnose=True)
    for label in "AB":
        expected = [getattr(plain_loops, protocol)(truth, found, label, threshold) for threshold in THRESHOLDS]
        assert scores.AP[label] == pytest.approx(expected, abs=1e-12)


@given(truths, founds, st.sampled_from([1, 3, 100]))
def test_recall_equals_the_plain_loop(truth, found, most):
    scores = recall(detections(*found), labels(*truth, *VIDEOS), an=most)
    actions = [row for row in truth if row[3] != "Ambiguous"]
    for point in (0, 32, 66, 99):
        expected = [
            plain_loops.activitynet_recall(actions, found, most, (point + 1) / 100, t) for t in scores.thresholds
        ]
        assert scores.AR[point] == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("protocol", ["thumos14", "activitynet"])
@given(truths, founds, st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(0, 3)))
def test_a_bootstrap_round_equals_scoring_the_repeated_videos(protocol, truth, found, copies):
    found = [(*row[:4], rank) for rank, row in enumerate(found)]
    times = dict(zip(VIDEOS, copies, strict=True))
    matching = Matching(align(detections(*found), read_truth(labels(*truth, *VIDEOS))), PROTOCOLS[protocol], [0.3])
    more_truth, more_found = (
        [(f"{r[0]}{n}", *r[1:]) for r in rows for n in range(times[r[0]])] for rows in (truth, found)
    )
    expected = np.mean([getattr(plain_loops, protocol)(more_truth, more_found, label, 0.3) for label in "AB"])
    assert weighted_map(matching, np.array([[times[name]] for name in matching.found.videos])).item() == pytest.approx(
        expected
    )


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 1, 20, 21, 40, 60]), min_size=2, max_size=5))
def test_the_tie_range_is_what_the_orders_give(starts):
    truth, found = [("a", 0, 10, "A"), ("a", 20, 30, "A")], [("a", start, start + 10, "A", 1) for start in starts]
    values = [100 * plain_loops.activitynet(truth, order, "A", 0.5) for order in permutations(found)]
    finding = findings(evaluate(detections(*found), labels(*truth), tiou=0.5)).get("tied_scores")
    assert f"from {min(values):.2f} to {max(values):.2f}" in finding.message if finding else np.ptp(values) < 1e-9


def test_intervals_have_the_binomial_width_and_the_paired_test_sees_a_small_steady_lead():
    truth = labels(*((f"v{n}", 0, 10, "A") for n in range(400)))
    half, more = (detections(*((f"v{n}", 0, 10, "A", n) for n in range(count))) for count in (200, 212))
    low, high = evaluate(half, truth, tiou=0.5, bootstrap=2000).intervals.mAP[0]
    assert (low, high) == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.005)
    best, second, _ = compare({"half": half, "same": half, "more": more}, truth, tiou=0.5).methods
    assert best.name == "more"
    assert best.interval[0] < second.interval[1]
    assert best.over["half"].lead == pytest.approx(0.03)
    assert best.over["half"].p_value < 0.01
    assert second.over["same"].p_value == 1
