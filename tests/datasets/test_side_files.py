"""Class lists, lists of videos and frame rates, as people save them."""

import json
from fractions import Fraction

import pandas as pd
import pytest
from helpers import detections, findings, labels, saved

from tadbench.harness import InputError, evaluate, recall

NAMES = ["wipe", "pour water, slowly", "gesture 2"]
TRUTH = labels(*(("a", 10 * at, 10 * at + 5, name) for at, name in enumerate(NAMES)))


def numbered(*ids):
    return detections(*(("a", 10 * at, 10 * at + 5, own, 1) for at, own in enumerate(ids) if own is not None))


LISTS = {
    "ids and blanks": "0 wipe\n1 pour water, slowly\n2 gesture 2\n",
    "a title and a header": 'My classes;\r\n\r\nID;Name\r\n02;"gesture 2"\r\n0;wipe;\r\n1;pour water, slowly\r\n',
    "an index before the id": ',name,id\n0,gesture 2,2\n1,wipe,0\n2,"pour water, slowly",1\n',
    "a category before the name": '0,clean,wipe\n1,cook,"pour water, slowly"\n2,sign,gesture 2\n',
    "names, then ids": "gesture 2 2\nwipe 0\npour water, slowly 1",
    "a second number": "0 wipe 7\n1 pour water, slowly 9\n2 gesture 2 12",
    "a printed dictionary": "{0: 'wipe',\n 1: 'pour water, slowly',\n 2: 'gesture 2'}",
    "a numbered list": "0. wipe\n1. pour water, slowly\n2. gesture 2",
    "names": "wipe\npour water, slowly\n\ngesture 2\n",
    "names under a header": 'label\nWipe\n"pour water, slowly"\ngesture 2\n',
    "names as YAML": "names:\n- wipe\n- pour water, slowly\n- gesture 2\n",
    "names on a line": 'wipe,"pour water, slowly",gesture 2',
    "a comment": "wipe\n#old\npour water, slowly\ngesture 2\n",
    "a dictionary on a line": "{0: 'wipe', 1: 'pour water, slowly', 2: 'gesture 2'}",
    "JSON of records": json.dumps([{"id": at, "name": name} for at, name in enumerate(NAMES)][::-1]),
    "JSON of ids": '{"0": "wipe", "1": "pour water, slowly", "2": "gesture 2"}',
    "JSON of names": '{"gesture 2": 2, "wipe": 0, "pour water, slowly": 1}',
    "JSON under a key": '{"classes": ["wipe", "pour water, slowly", "gesture 2"]}',
}


@pytest.mark.parametrize("content", LISTS.values(), ids=LISTS)
def test_a_class_list_gives_each_id_its_class(tmp_path, content):
    assert evaluate(numbered(0, 1, 2), TRUTH, classes=saved(tmp_path, content)).average_mAP == 1


@pytest.mark.parametrize(
    ("content", "ids", "cause"),
    [
        (LISTS["names"], (1, 2, 3), "count from 1"),
        (LISTS["names"], (1, 2, None), "count from 1"),
        ("Kitchen study\n" + LISTS["names"], (0, 1, 2), "seems to be a title"),
        ("0 wipe\n1 pour water\n2 gesture 2", (0, 1, 2), "no class 'pour water'"),
        (LISTS["ids and blanks"] + "1 sweep", (0, 1, 2), "line 4: the id 1"),
        ("0 wipe\npour water, slowly\n2 gesture 2", (0, 1, 2), "ids 1|line 2|no class"),
        ('{"0": "wipe", "0": "sweep"}', (0,), "more than once"),
    ],
)
def test_a_doubtful_class_list_is_refused(tmp_path, content, ids, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(numbered(*ids), TRUTH, classes=saved(tmp_path, content))


def test_names_alone_count_from_0_though_no_detection_has_the_first():
    assert {"wipe": [0] * 5} | dict.fromkeys(NAMES[1:], [1] * 5) == evaluate(
        numbered(None, 1, 2), TRUTH, classes=NAMES
    ).AP


def test_numbered_labels_take_the_lists_names_whichever_the_detections_have():
    truth = numbered(0, 1, 2).drop(columns="score")
    for found in (numbered(0, 1, 2), numbered(*NAMES)):
        assert dict.fromkeys(NAMES, [1] * 5) == evaluate(found, truth, classes=NAMES).AP
    with pytest.raises(InputError, match="count from 1"):
        evaluate(numbered(*NAMES), numbered(1, 2, 3).drop(columns="score"), classes=NAMES)


def test_a_title_does_not_shift_the_names_of_numbered_labels():
    with pytest.raises(InputError, match="seems to be a title"):
        evaluate(numbered(*NAMES), numbered(0, 1, 2).drop(columns="score"), classes=["My study", *NAMES])


def test_a_series_keeps_its_ids_and_a_set_has_none():
    assert evaluate(numbered(2, 1, 0), TRUTH, classes=pd.Series(NAMES, [2, 1, 0])).average_mAP == 1
    with pytest.raises(InputError, match="no order"):
        evaluate(numbered(0, 1, 2), TRUTH, classes=set(NAMES))


def test_a_tables_own_ids_serve_its_detections():
    assert evaluate(numbered(5, 6, 7), TRUTH.assign(class_id=[5, 6, 7])).average_mAP == 1


VIDEO_LISTS = [
    "Video,why\n# gone\n-b_1,private\n\nmy c\n",
    "Left out in May\n\nwhy;File name\nprivate;-b_1.mp4\n;videos/my c.mp4\n",
    "private\t-b_1\nblurred\tmy c\n",
    "-b_1, my c",
    "-b_1  # a copy of a\nMy C\n",
    "['-b_1', 'my c']",
    '-b_1 Diving\n"my c" Billiards\n',
    '["v_-b_1", "my c"]',
]


@pytest.mark.parametrize("content", VIDEO_LISTS)
def test_a_list_of_videos_leaves_them_all_out(tmp_path, content):
    truth = labels(*((video, 0, 5, "A") for video in ("a", "-b_1", "my c")))
    scores = evaluate(detections(("a", 0, 5, "A", 1)), truth, exclude=saved(tmp_path, content))
    assert (scores.average_mAP, findings(scores)["excluded_videos"].count) == (1, 2)


@pytest.mark.parametrize(
    ("content", "cause"), [("a,b\nc,a", "several columns"), ("video,drop\na,yes\nb,No", "yes and no")]
)
def test_a_doubtful_list_of_videos_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(detections(), labels(*((video, 0, 5, "A") for video in "abc")), exclude=saved(tmp_path, content))


IN_FRAMES = detections(("a", 300, 600, "A", 1)).rename(columns={"start": "start_frame", "end": "f-end"})
IN_SECONDS = labels(("a", 10.01, 20.02, "A"))


@pytest.mark.parametrize(
    "fps",
    [29.97, "29,97", "30000/1001", "29.97 fps", {"v_a.mp4": "29.97"}, Fraction(30000, 1001), pd.Series({"a": 29.97})],
)
def test_detections_in_frames_take_the_rate(fps):
    assert evaluate(IN_FRAMES, IN_SECONDS, fps=fps, tiou=0.999).mAP == [1]
    assert (
        recall(IN_FRAMES, IN_SECONDS, fps=fps, units="frames").AR[-1]
        == recall(IN_FRAMES, IN_SECONDS, fps=fps).AR[-1]
        == 1
    )


def test_detections_in_frames_take_their_own_rate_before_the_labels():
    truth = {"database": {"a": {"fps": 25, "annotations": [{"segment": [10.01, 20.02], "label": "A"}]}}}
    assert evaluate(IN_FRAMES.assign(fps=29.97), truth, tiou=0.999).mAP == [1]


def test_a_rate_that_is_lacking_idle_or_given_twice_is_refused(tmp_path):
    twice = saved(tmp_path, "video,fps\na,25\na,30\n")
    for fps, cause in (
        (None, "rate of a is not known"),
        ({"b": 25}, "no video"),
        (0, "above 0"),
        (twice, "line 3"),
        ({"a": 25, "a.mp4": 30}, "both"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluate(IN_FRAMES, IN_SECONDS, fps=fps)
    for score in (evaluate, recall):
        with pytest.raises(InputError, match="--fps has no use"):
            score(detections(("a", 300, 600, "A", 1)), IN_SECONDS, fps=25)
