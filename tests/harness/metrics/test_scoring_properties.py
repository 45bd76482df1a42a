"""The fast engine against plain loops, on inputs full of ties, overlaps, reversed and empty segments."""

from itertools import permutations

import numpy as np
import plain_loops
import pytest
from helpers import detections, findings, labels
from hypothesis import given, settings
from hypothesis import strategies as st

from tadbench.datasets.segments import Segments, pairwise_tiou
from tadbench.harness import evaluate, read_truth, recall
from tadbench.harness.metrics.alignment import align
from tadbench.harness.metrics.arrays import near_pairs, ranking
from tadbench.harness.metrics.matching import Matching
from tadbench.harness.metrics.protocols import PROTOCOLS
from tadbench.harness.metrics.uncertainty import leave_each_out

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


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(truths, founds)
def test_leaving_a_video_out_equals_scoring_without_it(protocol, truth, found):
    truth += [("c", 1, 5, "A"), ("c", 1, 5, "B")]
    matching = Matching(align(detections(*found), read_truth(labels(*truth))), PROTOCOLS[protocol], [0.3])
    (left_out,) = leave_each_out(matching, {name: at for at, name in enumerate(VIDEOS)})
    for name, score in zip(VIDEOS[:2], left_out, strict=False):
        rest = [[row for row in rows if row[0] != name] for rows in (truth, found)]
        assert score == pytest.approx(np.mean([getattr(plain_loops, protocol)(*rest, label, 0.3) for label in "AB"]))


@given(truths, founds)
def test_recall_at_kx_equals_the_plain_loop(truth, found):
    scores = evaluate(detections(*found), labels(*truth, *VIDEOS), tiou=THRESHOLDS[::-1])
    for k in (1, 5):
        expected = [np.mean([plain_loops.recall_kx(truth, found, c, k, t) for c in "AB"]) for t in THRESHOLDS[::-1]]
        assert scores.recall.at[f"{k}x"] == pytest.approx(expected)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.floats(allow_nan=False) | st.integers(0, 9).map(lambda n: 1 + n * 2e-16)))
)
def test_ranking_equals_a_stable_sort(rows):
    group, value = np.array([row[0] for row in rows], int), np.array([row[1] for row in rows], float)
    ties = np.arange(len(rows))[::-1]
    assert ranking(group, value, ties).tolist() == sorted(ties.tolist(), key=lambda at: (group[at], -value[at]))


@pytest.mark.parametrize("seed", range(3))
def test_pairing_finds_every_overlap_and_few_more_under_long_and_empty_labels(seed):
    rng = np.random.default_rng(seed)
    starts, lengths = rng.uniform(-5, 3000, (2, 1500)), rng.choice([0, 1, 2, 5], (2, 1500)) * rng.random((2, 1500))
    starts[1, :30], lengths[1, :30] = rng.uniform(0, 1000, 30), [1e9, 3000, *rng.uniform(0, 300, 28)]
    found, truth = (
        Segments.of([("a", a, a + b, "A", 1) for a, b in zip(*own, strict=True)])
        for own in zip(starts, lengths, strict=True)
    )
    pairs = list(zip(*(own.tolist() for own in near_pairs(found, truth, by_class=True)), strict=True))
    is_empty = (lengths[0] == 0)[:, None] & (lengths[1] == 0)
    needed = set(map(tuple, np.argwhere((pairwise_tiou(found.spans, truth.spans) > 0) | is_empty).tolist()))
    assert len(set(pairs)) == len(pairs)
    assert needed <= set(pairs)
    assert len(pairs) < len(needed) + 10 * len(found)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 1, 20, 21, 40, 60]), min_size=2, max_size=5))
def test_the_tie_range_is_what_the_orders_give(starts):
    truth, found = [("a", 0, 10, "A"), ("a", 20, 30, "A")], [("a", start, start + 10, "A", 1) for start in starts]
    values = [100 * plain_loops.activitynet(truth, order, "A", 0.5) for order in permutations(found)]
    finding = findings(evaluate(detections(*found), labels(*truth), tiou=0.5)).get("tied_scores")
    assert f"from {min(values):.2f} to {max(values):.2f}" in finding.message if finding else np.ptp(values) < 1e-9
