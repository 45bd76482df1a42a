"""Files as people save them read as the clean file does; a faulty one gets a message with its place."""

import gzip
import json

import pytest
from helpers import detections, labels, tadbench

from tadbench.datasets import files
from tadbench.datasets.formats import sheets
from tadbench.datasets.formats.results import read_segments
from tadbench.datasets.formats.side_files import read_video_list
from tadbench.datasets.names import read_class_ids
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
    "JSON": json.dumps(
        {"results": {r[0]: [{"segment": [str(r[1]), r[2]], "label": r[3], "score": r[4]}] for r in ROWS}}
    ),
}


def saved(folder, content, name="in.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, content):
    path = saved(tmp_path, content)
    assert read_segments(path).rows() == ROWS
    assert read_segments(saved(tmp_path, gzip.compress(path.read_bytes()), "in.csv.gz")).rows() == ROWS


FAULTY = {
    "NaN": (CSV.replace("1e-05", "NaN"), "line 3: the score is empty, NaN"),
    "NaN in text": (TEXT.replace("1.5", "nan"), "line 1: the start is empty, NaN"),
    "no column": (CSV.replace("score", "rank"), "no 'score' column"),
    "two columns": (CSV.replace("label", "confidence"), "no 'label' column"),
    "a word": (CSV.replace("10.25", "0:10"), "line 2: the end '0:10' is not a number"),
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
def test_a_fault_is_named_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"in.csv.*{message}"):
        read_segments(saved(tmp_path, content))


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5"])
def test_thousands_separators_are_read_where_they_can_mean_nothing_else(tmp_path, number):
    assert read_segments(saved(tmp_path, f"video;start;end;label;score\na;1;{number};A;1\n")).end.tolist() == [1234.5]


def test_line_numbers_hold_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "_BLOCK_CHARACTERS", 64)
    assert read_segments(saved(tmp_path, TEXT * 50)).rows() == ROWS * 50
    with pytest.raises(InputError, match="line 102"):
        read_segments(saved(tmp_path, TEXT * 50 + "\na x 2 A 1\n"))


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


def test_side_files_read_as_people_save_them(tmp_path):
    assert read_class_ids(saved(tmp_path, 'id;name\r\n07;"Long jump"\r\n\r\n9;Diving;\r\n')) == {
        "7": "Long jump",
        "9": "Diving",
    }
    assert read_video_list(saved(tmp_path, "Video,why\n# gone\n-a_1,private\n\nb\n")) == ["-a_1", "b"]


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
