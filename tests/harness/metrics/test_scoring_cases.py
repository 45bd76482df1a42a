"""Small inputs of the kinds that break other evaluators, with the official kits' values."""

import json
import socket

import pytest
from helpers import detections, findings, labels

from tadbench.harness import InputError, evaluate, recall

ONE = ("a", 0, 10, "A")
ELSEWHERE = [("b", 0, 10, "A", 0.9), ("a", 0, 10, "A", 0.5)]
TWO_LABELS = [("a", 0, 10, "Diving"), ("a", 0, 10, "CliffDiving")]
CASES = {
    "the kits differ": ([ONE], [("a", 0, 6, "A", 0.9), ("a", 0, 9, "A", 0.5)], 0.5, 1, "tighter_wins"),
    "on the threshold": ([ONE], [("a", 0, 5, "A", 0.9)], 0, 1, "on_threshold"),
    "a video with no action": ([ONE, "b"], ELSEWHERE, 0.5, 0.5, "videos_without_actions"),
    "an Ambiguous span": ([ONE, ("b", 2, 3, "Ambiguous")], ELSEWHERE, 1, 0.5, "ambiguous"),
    "one span, two labels": (TWO_LABELS, [(*row, 0.9) for row in TWO_LABELS], 1, 1, None),
    "ends the wrong way round": ([ONE], [("a", 9, 1, "A", 0.9)], 1, 0, "reversed_segments"),
    "zero length": ([("a", 3, 3, "A")], [("a", 3, 3, "A", 0.9)], 0, 1, "zero_length"),
    "no detections": ([ONE], [], 0, 0, "no_detections"),
}


@pytest.mark.parametrize(("truth", "found", "thumos", "activitynet", "code"), CASES.values(), ids=CASES)
def test_the_official_value_stands_and_the_audit_says_why(truth, found, thumos, activitynet, code):
    for protocol, expected in (("activitynet", activitynet), ("thumos14", thumos)):
        scores = evaluate(detections(*found), labels(*truth), protocol=protocol, tiou=0.5, diagnose=True, bootstrap=20)
        assert scores.mAP == [expected]
    assert code in findings(scores) if code else findings(scores).keys() == {"too_few_videos"}


def json_labels(path, **videos):
    database = {
        name: {"subset": subset, "duration": 10, "annotations": [{"segment": s[:2], "label": s[2]} for s in spans]}
        for name, (subset, *spans) in videos.items()
    }
    path.write_text(json.dumps({"database": database}))
    return path


@pytest.mark.parametrize("protocol", ["thumos14", "activitynet"])
def test_a_label_after_the_videos_end_counts_as_missed(tmp_path, protocol):
    truth = json_labels(tmp_path / "t.json", a=("test", (0, 5, "A"), (12, 15, "A")))
    scores = evaluate(detections(("a", 0, 5, "A", 0.9)), truth, protocol=protocol, tiou=0.5)
    assert (scores.mAP, findings(scores)["labels_past_end"].count) == ([0.5], 1)


def test_a_class_that_the_subset_lacks_is_no_other_class(tmp_path):
    truth = json_labels(tmp_path / "t.json", a=("test", (0, 4, "A"), (5, 9, "C")), b=("train", (0, 4, "B")))
    scores = evaluate(detections(("a", 0, 4, "A", 0.5), ("a", 5, 9, "B", 0.9)), truth, tiou=0.5)
    assert (scores.AP, scores.mAP, scores.subset) == ({"A": [1], "C": [0]}, [0.5], "test")
    with pytest.raises(InputError, match="It has: test, train"):
        evaluate(detections(), truth, subset="val")
    with pytest.raises(InputError, match="several subsets"):
        evaluate(detections(("a", 0, 4, "A", 0.5), ("b", 0, 4, "B", 0.5)), truth)


def test_an_unknown_label_is_named_with_the_nearest():
    found, truth = detections(("a", 0, 10, "Divng", 1), ("a", 0, 10, "Diving", 1)), labels(*TWO_LABELS)
    with pytest.raises(InputError, match=r"'Divng' \(nearest: 'Diving'\)"):
        evaluate(found, truth)
    assert findings(evaluate(found, truth, protocol="opentad"))["unknown_labels"].count == 1


@pytest.mark.parametrize(
    ("ours", "theirs"), [("v_a", "a"), ("a", "v_a"), ("a.mp4", "a"), ("a", "v_a.MP4"), ("v_v_a", "v_a")]
)
def test_ids_match_with_or_without_prefix_and_suffix(ours, theirs):
    assert evaluate(detections((ours, 0, 10, "A", 1)), labels((theirs, 0, 10, "A"))).average_mAP == 1


def test_no_video_in_common_is_an_error():
    with pytest.raises(InputError, match="no video id in common"):
        evaluate(detections(("z", 0, 10, "A", 1)), labels(ONE))


def test_excluded_videos_leave_both_sides():
    truth = labels(ONE, ("b", 20, 30, "A"))
    assert evaluate(detections(*ELSEWHERE), truth, exclude=["v_b"]).average_mAP == 1


SPREAD = [(f"v{video}", 20 * at + 5, 20 * at + 15, "ABC"[at]) for video in range(12) for at in range(3)]


def test_frames_for_seconds_are_noticed():
    in_frames = detections(*((video, 30 * a, 30 * b, label, 1) for video, a, b, label in SPREAD))
    assert "frames_not_seconds" in findings(evaluate(in_frames, labels(*SPREAD)))
    assert "frames_not_seconds" in findings(recall(in_frames, labels(*SPREAD)))


@pytest.mark.parametrize(("mapping", "noticed"), [("BCA", True), ("BAC", True), ("ABC", False)])
def test_a_shuffled_class_map_is_noticed(mapping, noticed):
    found = detections(*((video, a, b, mapping["ABC".index(label)], 1) for video, a, b, label in SPREAD))
    assert ("labels_do_not_fit" in findings(evaluate(found, labels(*SPREAD)))) == noticed


def test_ties_have_a_fixed_order_and_a_stated_range():
    rows = [("a", 0, 10, "A", 0.5), *(("a", 20 + at, 30, "A", 0.5) for at in range(3))]
    scores = evaluate(detections(*rows), labels(ONE), tiou=0.5)
    assert scores.mAP == [0.25]
    assert evaluate(detections(*rows), labels(ONE), tiou=0.5, protocol="thumos14").mAP == [1]
    assert "from 25.00 to 100.00" in findings(scores)["tied_scores"].message


def test_each_video_has_its_own_frame_rate():
    found, truth = (
        detections(("a", 300, 600, "A", 1), ("b", 250, 500, "A", 1)),
        labels(("a", 10, 20, "A"), ("b", 10, 20, "A")),
    )
    assert recall(found, truth, units="frames", fps={"a": 30, "b": 25}).AR[-1] == 1
    with pytest.raises(InputError, match="frame rate of b"):
        recall(found, truth, units="frames", fps={"a": 30})


def test_turn_forgets_videos_without_proposals_unless_asked():
    found, truth = detections(("a", 0, 10, "A", 1)), labels(ONE, ("b", 0, 10, "A"))
    assert [recall(found, truth, protocol="turn", fps=30, every_video=every).AR[-1] for every in (False, True)] == [
        1,
        0.5,
    ]


@pytest.mark.parametrize("protocol", ["activitynet", "turn"])
def test_no_proposals_recall_nothing(protocol):
    scores = recall(detections(), labels(ONE), protocol=protocol, units="frames", fps=30)
    assert (max(scores.AR), scores.AUC_percent) == (0, 0)


def test_scoring_needs_no_network(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    assert evaluate(detections((*ONE, 1)), labels(ONE)).average_mAP == 1


def test_the_diagnosis_tells_the_kinds_apart():
    truth = labels(ONE, ("a", 20, 22, "B"), ("a", 40, 50, "A"))
    found = detections(
        ("a", 70, 80, "A", 0.9),  # background
        ("a", 0, 10, "A", 0.8),  # the hit
        ("a", 1, 10, "A", 0.7),  # duplicate
        ("a", 20, 22, "A", 0.6),  # wrong label
        ("a", 40, 43, "A", 0.5),  # localisation
        ("a", 20, 26, "A", 0.4),  # confusion
    )
    diagnosis = evaluate(found, truth, tiou=0.5, diagnose=True).diagnosis
    # With N = 1.5, A's one hit at a recall of a half has the precision 0.75 / (0.75 + 1), and 1 without the background.
    gain = pytest.approx((1 - 0.75 / 1.75) * 0.5 / 2)
    assert [(m.count, m.among_top, m.mAP_gain) for m in diagnosis.false_positives] == [(1, 0, 0)] * 4 + [(1, 1, gain)]
    assert [(group.instances, group.missed) for group in diagnosis.misses] == [(1, 1), (0, 0), (2, 1), (0, 0), (0, 0)]


def test_of_two_instances_that_tie_the_first_in_the_file_judges_a_detection():
    found = detections(("a", 0, 10, "Diving", 0.9), ("a", 0, 10, "Diving", 0.8))
    for truth, kind in ((TWO_LABELS, "duplicate"), (TWO_LABELS[::-1], "wrong label")):
        mistakes = evaluate(found, labels(*truth), diagnose=True).diagnosis.false_positives
        assert [mistake.kind for mistake in mistakes if mistake.count] == [kind]


def test_a_rounded_duration_takes_no_instance_out_of_the_diagnosis(tmp_path):
    truth = json_labels(tmp_path / "t.json", a=("test", (0, 10.04, "A")), b=("test", (0, 5, "A"), (7, 7, "A")))
    diagnosis = evaluate(detections(("a", 0, 10, "A", 1), ("b", 0, 5, "A", 1)), truth, diagnose=True).diagnosis
    assert (diagnosis.average_mAP_N, diagnosis.left_out, diagnosis.buckets["coverage"][-1].instances) == (1, 1, 2)


def test_a_match_far_down_the_ranking_counts_as_a_miss():
    for misses, missed in ((18, 0), (19, 1)):  # The precision is 1/19, and then 0.05.
        found = detections(*[("a", 50, 60, "A", 0.9)] * misses, (*ONE, 0.1))
        assert sum(own.missed for own in evaluate(found, labels(ONE), diagnose=True).diagnosis.misses) == missed


@pytest.mark.parametrize(
    ("truth", "found", "cause"),
    [
        ([], [(0, 6, 0.9), (0, 9, 0.5)], "lower, chiefly because it gives each instance its tightest"),
        ([(20, 30, "Ambiguous")], [(20, 30, 0.9), (0, 10, 0.5)], "higher, chiefly because it leaves out"),
        ([(20, 30, "A")], [(50, 60, 0.9), (0, 10, 0.8), (20, 30, 0.7)], "does not interpolate"),
        ([], [(9, 1, 0.9)], "higher, chiefly because it puts the ends"),
        ([], [(0, 10, 0.5), (50, 60, 0.5)], "ranks equal scores"),
    ],
)
def test_the_kits_score_comes_with_the_cause_of_its_difference(truth, found, cause):
    truth = labels(*(("video_test_1", *row) for row in [(0, 10, "A"), *truth]))
    found = detections(*(("video_test_1", start, end, "A", score) for start, end, score in found))
    scores, kit = evaluate(found, truth, tiou=0.5), evaluate(found, truth, tiou=0.5, protocol="thumos14")
    assert (scores.protocol, scores.official.mAP, kit.official.mAP) == ("activitynet", kit.mAP, kit.mAP)
    assert cause in scores.official.why
    assert not kit.official.why


@pytest.mark.parametrize("tiou", ["0", "50", "x", "0.5:0:1", "nan", ""])
def test_impossible_thresholds_are_refused(tiou):
    with pytest.raises(InputError, match="--tiou"):
        evaluate(detections(), labels(ONE), tiou=tiou)
