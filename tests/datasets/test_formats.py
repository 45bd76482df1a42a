"""Files as people save them read as the clean file does; a faulty one gets a message with its place."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from helpers import detections, findings, labels, saved, tadbench

from tadbench.datasets import files
from tadbench.datasets.formats import json_results, results, sheets
from tadbench.harness import InputError, evaluate, read_truth, recall

ROWS = [("007", 1.5, 10.25, "NA", 0.9), ("1e5", 2.0, 4.0, "null", 1e-05)]
CSV = "video,start,end,label,score\n007,1.5,10.25,NA,0.9\n1e5,2,4,null,1e-05\n"
TEXT = "007 1.5 10.25 NA 0.9\n1e5 2 4 null 1e-05\n"
SAVED = {
    "clean": CSV,
    "text": TEXT,
    "text, tabs and trailing blanks": TEXT.replace(" ", "\t").replace("\n", " \r\n"),
    "text, title": "Results of my run\n\n" + TEXT,
    "text, commas": TEXT.replace(" ", ","),
    "text, decimal commas": TEXT.replace(".", ","),
    "semicolons": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "old Mac": CSV.replace("\n", "\r"),
    "byte order mark": "\ufeff" + CSV,
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "headings": CSV.replace("video,start,end,label,score", "Video ID, t-start, End (s), CLASS, Confidence"),
    "title and empty rows": "Video start and end times,,,,\n,,,,\n" + CSV.replace("\n1e5", "\n\n,,,,\n1e5") + "\n\n",
    "quoted": '"video","start","end","label","score"\n"007","1.5","10.25","NA",".9"\n"1e5",2,4,"null",1E-05',
    "index and note": ',score,video,start,end,label,note\n0,0.9,007,1.5,10.25,NA,"a,\nb"\n1,1e-5,1e5,2,4,null,\n',
    "joined files": CSV.replace("\n1e5", "\nvideo,start,end,label,score\n1e5"),
    "comments": "# run 3\n" + CSV + "# a,1,2,A,1\n#checked\n// a,1,2,A,1\n",
    "clock times": CSV.replace("10.25", "0:00:10.25").replace("2,4", '00:02,"0:04,000"'),
    "milliseconds": CSV.replace("start,end", "Onset (ms),offset_ms")
    .replace("1.5,10.25", "1500,10250")
    .replace("2,4", "2e3,4e3"),
    "a duration": CSV.replace("start,end", "begin,duration").replace("10.25", "8.75").replace("2,4", "2,2"),
    "seconds beside frames": "f-init,start_timestamp,stop,clip,Behaviour,type,conf\n"
    "9,1.5,10.25,007,NA,x,.9\n9,2,4,1e5,null,x,1e-5",
    "joined, with two marks": "\ufeff" + TEXT.replace("1e5", "\ufeff1e5"),
    "JSON of records": detections(*ROWS).to_json(orient="records"),
    "JSON with no wrapper": json.dumps({r[0]: [{"segment": r[1:3], "label": r[3], "score": r[4]}] for r in ROWS}),
    "JSON": json.dumps(
        {"results": {r[0]: [{"segment": [str(r[1]), r[2]], "label": r[3], "score": r[4]}] for r in ROWS}}
    ),
}


def read_segments(source):
    return results.read_results(source).found


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Large tables go through another reader."""
    monkeypatch.setattr(sheets, "LARGE", 0 if request.param == "large" else sheets.LARGE)


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, any_size, content):
    path = saved(tmp_path, content)
    assert read_segments(path).rows() == ROWS
    assert read_segments(saved(tmp_path, gzip.compress(path.read_bytes()), "in.csv.gz")).rows() == ROWS


FAULTY = {
    "NaN": (CSV.replace("1e-05", "NaN"), "line 3: the score is empty, NaN"),
    "NaN in text": (TEXT.replace("1.5", "nan"), "line 1: the start is empty, NaN"),
    "no column": (CSV.replace("score", "rank"), "no 'score' column"),
    "two columns": (CSV.replace("label", "confidence"), "no 'label' column"),
    "a word": (CSV.replace("10.25", "0:70"), "line 2: the end '0:70' is not a number"),
    "a timecode": (CSV.replace("10.25", "00:00:10:06"), "line 2: .* timecode"),
    "minutes taken for hours": (
        "video,start,end,label,score\na,0:04:00,0:10:00,A,1\na,1:02:00,1:12:00,A,1",
        "ends in :00",
    ),
    "two units": (CSV.replace("start", "start_frame"), "start is in frames and the end in seconds"),
    "an offset that is no end": (CSV.replace("end", "offset"), "no 'end' column"),
    "a name or a comment": (CSV + "#007,1,2,A,1", "line 4: '#007' may be a name or a comment"),
    "two open quotes": (
        CSV.replace("score", "score,note").replace("0.9", '0.9,"a').replace("e-05", 'e-05,5"'),
        "line 2: a quote",
    ),
    "clock times as minutes": (
        CSV.replace("start,end", "start_min,end_min").replace("10.25", "2:30"),
        "has clock times",
    ),
    "joined files in two units": (CSV + CSV.replace("start,end", "start_ms,end_ms"), "line 4: the start 'start_ms'"),
    "a unit in the first row": ("007,1.5s,10.25s,NA,0.9\n" + TEXT.replace(" ", ","), "line 1: the start '1.5s'"),
    "two tables of results": ('{"results": {}, "results": {}}', "more than once"),
    "a workbook": (b"PK\x03\x04\x14\x00", "workbook"),
    "a short first row": ("007 1.5 10.25\n" + TEXT, "line 1: the label is empty"),
    "a long row": (CSV.replace("1.5", "1,5"), "line 2: 6 values"),
    "thousands": ("video;start;end;label;score\na;1;1,234;A;1\n", "line 2: the comma in '1,234'"),
    "both marks": ('video,start,end,label,score\na,1.5,"1,234",A,1\n', "line 2: the comma"),
    "not UTF-8": (CSV.replace("null", "é").encode("cp1252"), "line 3: this is not UTF-8"),
    "not a table": ("<html>Not found</html>", "found no header"),
    "cut-off JSON": (SAVED["JSON"][:-20], "cut off"),
    "NaN in JSON": (SAVED["JSON"].replace("0.9", "NaN"), "under '007' is NaN"),
    "no score in JSON": (SAVED["JSON"].replace("score", "rank"), "video '007'.*`score`"),
}


@pytest.mark.parametrize(("content", "message"), FAULTY.values(), ids=FAULTY)
def test_a_fault_is_named_with_its_place(tmp_path, any_size, content, message):
    with pytest.raises(InputError, match=f"in.csv.*{message}"):
        read_segments(saved(tmp_path, content))


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5"])
def test_thousands_separators_are_read_where_they_can_mean_nothing_else(tmp_path, number):
    assert read_segments(saved(tmp_path, f"video;start;end;label;score\na;1;{number};A;1\n")).end.tolist() == [1234.5]


def test_line_numbers_hold_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "_ROWS_AT_ONCE", 7)
    assert read_segments(saved(tmp_path, TEXT * 50)).rows() == ROWS * 50
    with pytest.raises(InputError, match="line 102"):
        read_segments(saved(tmp_path, TEXT * 50 + "\na x 2 A 1\n"))


@pytest.mark.parametrize("separator", " ,\t")
def test_a_large_table_keeps_every_bit_and_every_name(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(sheets, "LARGE", 0)
    monkeypatch.delattr(sheets.Sheet, "_rows")
    rows = [
        (f"{at % 9:03}", a, b, "07", c**9)
        for at, (a, b, c) in enumerate(np.random.default_rng(0).random((999, 3)).tolist())
    ]
    assert read_segments(saved(tmp_path, "".join(separator.join(map(str, row)) + "\n" for row in rows))).rows() == rows


@pytest.mark.parametrize("label", ["A", '}], "x": [{'])
def test_a_large_json_file_reads_in_pieces_as_it_does_whole(tmp_path, monkeypatch, label):
    monkeypatch.setattr(json_results, "_BYTES_AT_ONCE", 400)
    table = {f"v{at}": [{"segment": [at, 9], "label": label, "score": 1}] * (at % 3) for at in range(600)}
    rows = [(video, *row["segment"], label, 1) for video, own in table.items() for row in own]
    for file in (
        {"results": table},
        {"results": table, "more": table},
        {"old": {"results": {"z": table["v1"]}}, "results": table},
    ):
        assert read_segments(saved(tmp_path, json.dumps(file, indent=1))).rows() == rows
    assert label != "A" or json_results.read_in_pieces(saved(tmp_path, json.dumps({"results": table})), True)
    with pytest.raises(InputError, match="'v1' more than once"):
        read_segments(saved(tmp_path, json.dumps({"results": table}).replace("v598", "v1")))


@pytest.mark.parametrize("name", ["big.txt", "big.txt.gz"])
def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    content = (TEXT * 1000).encode()
    with pytest.raises(InputError, match="the limit"):
        read_segments(saved(tmp_path, gzip.compress(content) if name.endswith("gz") else content, name))


def test_a_dataframes_nan_is_named_by_row():
    with pytest.raises(InputError, match="row 1: the score"):
        evaluate(detections(("a", 0, 1, "A", 1), ("a", 0, 1, "A", float("nan"))), labels(("a", 0, 1, "A")))


def test_whole_numbers_in_a_dataframe_are_the_same_labels_as_floats():
    assert evaluate(detections(("a", 0, 1, 3, 1)), labels(("a", 0, 1, 3), "b")).AP["3"] == [1] * 5
    assert evaluate(detections(("a", 0, 1, 1.0, 1)), labels(("a", 0, 1, "B")), classes=["A", "B"]).average_mAP == 1
    with pytest.raises(InputError, match="not a list"):
        evaluate([], labels(("a", 0, 1, "B")))


def test_proposals_without_scores_are_said_to_rank_by_order(tmp_path):
    scores = recall(saved(tmp_path, "video,start,end,other\na,5,6,0.1\na,0,1,0.9\n"), labels(("a", 0, 1, "A")), an=1)
    assert (scores.AR[-1], [finding.code for finding in scores.audit]) == (0, ["no_scores"])


def test_custom_labels_ignore_letter_case_and_refuse_a_video_in_two_subsets(tmp_path):
    content = "video,start,end,label,subset\na,0,1,walk,train\nb,0,1,Walk,TEST\nc,0,1,walk,test\nd,,,,Train\n"
    truth = read_truth(saved(tmp_path, content))
    assert (truth.classes, truth.subsets) == (("walk",), {"train": ["a", "d"], "test": ["b", "c"]})
    with pytest.raises(InputError, match="line 6: a is already in the subset 'train'"):
        read_truth(saved(tmp_path, content + "a,2,3,walk,test\n"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("video,start,end,label\na,1,2,A\nTotal,1,2,1", "row of totals"),
        ("video,start,end,label\nkitchen,1,2,A\nKitchen.,3,4,A", "line 3: 'Kitchen.' may be the video 'kitchen'"),
        ("video;start_frame;end_frame;label\na;900;1.560;A", "thousands separator"),
        ("video,start_frame,end_frame,label,fps\na,1,2,A,25\na,3,4,A,30", "line 3: a already has the fps 25"),
        ('{"database": {"a": {"annotation": [{"segment": [1, 2], "label": "A"}]}}}', "key 'annotations'"),
        ('{"database": {"a": {"annotations": [], "annotations": []}}}', "more than once"),
        (
            "video_id,start_timestamp,stop_timestamp,verb_class,noun_class\nP01_11,01:00.1,01:03.4,0,2",
            "lost their hours",
        ),
        ("id,actions,length\nAAAAA,c157 1 2,30", "line 2: 'c157 1 2' is no action"),
    ],
)
def test_doubtful_labels_are_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_truth(saved(tmp_path, content))


def test_ids_that_a_spreadsheet_or_a_person_changed_match_or_are_named():
    found = detections(*((video, 0, 1, "A", 1) for video in ("7", "Kitchen")))
    assert evaluate(found.set_index("video"), labels(("007", 0, 1, "A"), ("kitchen", 0, 1, "A"))).average_mAP == 1
    assert "similar_video_ids" in findings(evaluate(found, labels(("kitchen", 0, 1, "A"), ("Kitchen", 0, 1, "A"))))


def test_custom_labels_are_not_taken_for_a_benchmarks():
    for video in ("{:05}", "P01_{:02}"):
        assert read_truth(labels(*((video.format(at), 0, 1, at) for at in range(80)))).benchmark == "custom"


def test_a_dataframe_may_hold_clock_times_and_durations():
    found = detections(("a", "1:00", "1:02.5", "A", "0.5"))
    for own in (found, found.assign(start=pd.to_timedelta([60], "s"), end=pd.to_timedelta([62.5], "s"))):
        assert read_segments(own).rows() == [("a", 60, 62.5, "A", 0.5)]


def test_paths_match_bare_names_only_where_that_is_certain():
    truth = labels(("anna/a", 0, 1, "A"), ("ben/a", 0, 1, "A"), ("ben/b.mp4", 0, 1, "A"), ("c", 0, 1, "A"))
    scores = evaluate(detections(*((video, 0, 1, "A", 1) for video in ("a", "b", r"D:\data\c.avi"))), truth)
    assert (findings(scores)["video_ids_matched"].count, findings(scores)["unlabelled_videos"].count) == (2, 1)


def test_the_command_prints_only_json_and_names_a_mistake_without_a_traceback(tmp_path):
    found = saved(tmp_path, CSV)
    truth = saved(tmp_path, CSV.replace("score", "other"), "truth.csv")
    scores = json.loads(tadbench("evaluate", found, "--truth", truth, "--json").stdout)
    assert scores.keys() >= {"protocol", "thresholds", "mAP", "average_mAP", "AP", "audit"}
    assert (scores["protocol"], scores["thresholds"], scores["mAP"]) == (
        "activitynet",
        [0.3, 0.4, 0.5, 0.6, 0.7],
        [1] * 5,
    )
    assert "opentad" in tadbench("evaluate", found, "--truth", truth, "--protocol", "all", "--diagnose").stdout
    curves = json.loads(tadbench("recall", found, "--truth", truth, "--json").stdout)
    assert curves.keys() >= {"protocol", "thresholds", "AN", "AR", "AUC_percent", "recall_at_AN"}
    assert "no.csv" in tadbench("evaluate", tmp_path / "no.csv", "--truth", truth, status=2).stderr
    assert "overwrite" in tadbench("export", found, "--truth", truth, "--out", found, status=2).stderr
