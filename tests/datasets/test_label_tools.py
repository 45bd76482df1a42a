"""The shared cases; and the other options and versions of BORIS, VIA, Label Studio and ELAN."""

import json

import pytest
from helpers import exactly, saved

from tadbench.datasets.dataset import load_dataset
from tadbench.harness import InputError, evaluate, read_truth

ROWS = [("a", 4.0, 9.6, "pour water"), ("a", 8.0, 70.4, "stir")]


def test_every_shared_case_has_its_right_outcome(reference, monkeypatch):
    folder = reference.parent / "cases/files"
    cases = json.loads((folder / "cases.json").read_text())
    assert len(cases) >= 38
    for case in cases:
        monkeypatch.chdir(folder / case["name"])
        found, *words = case["args"]
        options = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
        try:
            scores = evaluate(found, **options)
        except InputError as error:
            assert any(word in str(error).lower() for word in case.get("refused", ())), (case["name"], error)
            continue
        assert scores.mAP == exactly(case.get("mAP")), case["name"]
        assert any(word in str(scores.audit) for word in case.get("audit", [""])), case["name"]


def boris_9(*rows, source="player #1:v/a.mp4", offset=0, lengths=100):
    header = (
        "Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,Behavior type,Start (s),Stop (s)"
    )
    return "\n".join(
        [header + ",Media file name", *(f"{own},{source},{offset},{lengths},{rest},NA" for own, rest in rows)]
    )


def boris_7(*rows, players=("/v/a.mp4",), offset=0):
    above = [
        "Observation id,one",
        "",
        "Media file(s)",
        *(f"Player #1,{own}" for own in players),
        f"Time offset (s),{offset}",
    ]
    header = "Time,Media file path,Total length,FPS,Subject,Behavior,Behavioral category,Modifier 1,Comment,Status"
    lines = (f"{time},{players[0]},100.0,25.0,{who},{what},,,,{status}" for time, who, what, status in rows)
    return "\n".join([*above, "independent variables", "variable,value", "", header, *lines])


STATES = [
    (4, "", "pour water", "START"),
    (8, "", "stir", "START"),
    (9.6, "", "pour water", "STOP"),
    (70.4, "", "stir", "STOP"),
]
VIA_TOP = "# Exported using VGG Image Annotator (http://www.robots.ox.ac.uk/~vgg/software/via)\n"
VIA_OPTIONS = {"aname": "Activity", "type": 2, "options": {"0": "pour water", "1": "stir"}}


def via(*regions, **attributes):
    metadata = {str(at): {"vid": "1", "z": z, "xy": [], "av": av} for at, (z, av) in enumerate(regions)}
    files = {"file": {"7": {"fname": "a.mp4"}}, "view": {"1": {"fid_list": ["7"]}}}
    return json.dumps({"attribute": {"1": VIA_OPTIONS, **attributes}, "metadata": metadata, **files})


SOUND = [{"start": start, "end": end, "labels": [label]} for _, start, end, label in ROWS]
TIMELINE = [
    {"ranges": [{"start": round(25 * a) + 1, "end": round(25 * b)}], "timelinelabels": [c]} for _, a, b, c in ROWS
]


def studio(*annotations, link="/data/upload/3/0a1b2c3d-a.mp4", key="annotations"):
    own = [{"result": [{"value": value} for value in values], **marks} for values, marks in annotations]
    return json.dumps([{"data": {"video": link}, key: own}, {"data": {"video": "b.mp4"}, key: []}])


def eaf(*tiers, origin=0):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="{ms}" TIME_VALUE="{ms - origin}"/>' for ms in (4000, 8000, 9600, 70400))
    media = '<MEDIA_DESCRIPTOR MEDIA_URL="s.wav" MIME_TYPE="audio/x-wav"/>'
    media += f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/my%20files/a.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"/>'
    body = f"<HEADER>{media}</HEADER><TIME_ORDER>{slots}<TIME_SLOT TIME_SLOT_ID='x'/></TIME_ORDER>{''.join(tiers)}"
    return f'<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>'


def tier(name, *spans):
    one = (
        '<ALIGNABLE_ANNOTATION ANNOTATION_ID="{0}" TIME_SLOT_REF1="{0}" TIME_SLOT_REF2="{1}">{2}</ALIGNABLE_ANNOTATION>'
    )
    own = (one.format(start, end, f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>") for start, end, value in spans)
    return f'<TIER TIER_ID="{name}">{"".join(f"<ANNOTATION>{text}</ANNOTATION>" for text in own)}</TIER>'


def child(parent, values):
    one = '<REF_ANNOTATION ANNOTATION_REF="{}"><ANNOTATION_VALUE>{}</ANNOTATION_VALUE></REF_ANNOTATION>'
    one = f"<ANNOTATION>{one}</ANNOTATION>"
    return f'<TIER TIER_ID="child" PARENT_REF="{parent}">{"".join(one.format(*own) for own in values.items())}</TIER>'


HANDS = tier("hands", (4000, 9600, "pour water"), (8000, 70400, "stir"))
BY_TIER = "Begin Time - msec\tEnd Time - msec\tleft\tright\n"
EXPORTS = {
    "BORIS, an offset and a point": boris_9(
        ("1", ",pour water,STATE,6,11.6"), ("1", ",stir,STATE,10,72.4"), ("1", ",drop,POINT,5,5"), offset=2
    ),
    "BORIS, the second file of two players": boris_9(
        ("1", ",pour water,STATE,54,59.6"),
        ("1", ",stir,STATE,58,120.4"),
        source=r"player #1:C:\b.mp4;C:\a.mp4|player #2:c.mp4",
        lengths="50.0;100.0|150.0",
    ),
    "BORIS 7, aggregated": "Observation id,Media file,Total length,Subject,Behavior,Modifiers,Behavior type,"
    "Start (s),Stop (s)\n"
    + "".join(f"1,/v/a.mp4,100.0,,{label},,STATE,{start},{end}\n" for _, start, end, label in ROWS),
    "BORIS 7, tabular and sorted": boris_7(*((time + 1, *rest) for time, *rest in STATES[::-1]), offset=1),
    "VIA, ids and a still frame": via(([4, 9.6], {"1": "0"}), ([8, 70.4], {"1": "1"}), ([3], {"1": "1"})),
    "VIA, a note beside the class": via(
        ([4, 9.6], {"1": "0", "2": "spills"}), ([8, 70.4], {"1": "1", "2": ""}), **{"2": {"aname": "note"}}
    ),
    "VIA, everything as CSV": f"{VIA_TOP}# ATTRIBUTE = {json.dumps({'1': VIA_OPTIONS})}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    '"1_x","[""a.mp4""]",0,"[4,9.6]","[]","{""1"":""0""}"\n"1_y","[""a.mp4""]",0,"[8,70.4]","[]","{""1"":""1""}"\n'
    '"1_z","[""a.mp4""]",0,"[5]","[2,1,1,9,9]","{}"',
    "Label Studio, cancelled": studio((SOUND[:1], {"was_cancelled": True}), (SOUND, {})),
    "Label Studio, ground truth": studio((SOUND[:1], {}), (TIMELINE, {"ground_truth": True})),
    "Label Studio, old, with a choice": studio(
        ([*SOUND, {"start": 4, "end": 9.6, "choices": ["hard"]}], {}),
        link="/data/local-files/?d=v%2Fa.mp4",
        key="completions",
    ),
    "Label Studio, JSON-MIN": json.dumps(
        [{"video": "s3://b/a.mp4?key=1", "id": 1, "mine": TIMELINE, "annotation_id": 4}]
    ),
    "Label Studio, CSV": "annotation_id,annotator,id,label,lead_time,video\n"
    + '4,1,1,"{}",3.5,/data/upload/1/0a1b2c3d-a.mp4\n,,2,,,b.mp4'.format(json.dumps(SOUND).replace('"', '""')),
    "ELAN, an offset": eaf(HANDS, origin=1500),
    "ELAN, a translation": eaf(HANDS, child("hands", {4000: "verser"})),
    "ELAN, tiers as classes": eaf(tier("pour water", (4000, 9600, "")), tier("stir", (8000, 70400, ""))),
    "ELAN, classes in a child": eaf(
        tier("t", (4000, 9600, ""), (8000, 70400, "")), child("t", {4000: "pour water", 8000: "stir"})
    ),
    "ELAN text, milliseconds": "t\t12\t4000\t9600\t5600\tpour water\nt\t12\t8000\t70400\t62400\tstir\n",
    "ELAN text, no duration": '"#file:///v/a.mp4 -- offset: 0"\n\nt\t\t4.0\t9.6\tpour water\nt\t\t8.0\t70.4\tstir\n',
    "ELAN CSV, timecodes and files": '"t",00:00:04.000,00:00:04:00,00:00:09.600,00:00:09:15,"pour water","a.eaf"\n'
    '"t",00:00:08.000,00:00:08:00,00:01:10.400,00:01:10:10,"stir","a.eaf"\n',
    "ELAN text, durations": BY_TIER.replace("End Time", "Duration") + "4000\t5600\tpour water\t\n8000\t62400\t\tstir\n",
    "ELAN text, a column for each tier": BY_TIER + "4000\t9600\tpour water\t\n8000\t70400\t\tstir\n",
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_its_spans(tmp_path, content):
    truth = read_truth(saved(tmp_path, content, "a.txt"), fps=25)
    assert sorted(row[:4] for row in truth.instances.rows()) == ROWS


DOUBTFUL = {
    "two observations": boris_9(("1", ",stir,STATE,4,9"), ("2", ",stir,STATE,5,9")),
    "runs over several media": boris_9(("1", ",stir,STATE,40,60"), source="player #1:a.mp4;b.mp4", lengths="50;50"),
    "lacks their lengths": boris_7(*STATES, players=("a.mp4", "b.mp4")),
    "START has no STOP": boris_7(*STATES[:3]),
    "STOP has no START": boris_7(*STATES[:3], (70.4, "another", "stir", "STOP")),
    "BORIS project": '{"behaviors_conf": {}, "observations": {}}',
    "Name the one with the class": via(
        ([4, 9], {"2": "cup", "3": "left"}), **{"2": {"aname": "x"}, "3": {"aname": "y"}}
    ),
    "several annotations": studio((SOUND, {}), (SOUND, {})),
    "frame rate of a": studio((TIMELINE, {})),
    "not whole": studio(([{"ranges": [{"start": 3, "end": None}], "timelinelabels": ["stir"]}], {})),
    "has no times": eaf(tier("t", (4000, "x", "stir"))),
    "is empty": eaf(tier("t", (4000, 9600, "stir"), (8000, 70400, ""))),
    "not whole XML": eaf(HANDS)[:-9],
    "this offset": '"#file:///v/a.mp4 -- offset: 500"\nt\t\t4.0\t9.6\tstir\n',
    "sliced": BY_TIER + "4000\t8000\tpour\t\n8000\t9600\tpour\tstir\n",
    "no header": "kitchen\t4.0\t9.6\t5.6\tstir\n",
}


@pytest.mark.parametrize(("cause", "content"), DOUBTFUL.items(), ids=DOUBTFUL)
def test_a_doubtful_export_is_refused_with_its_cause(tmp_path, cause, content):
    with pytest.raises(InputError, match=cause):
        read_truth(saved(tmp_path, content, "a.txt"))


def test_a_checkbox_gives_a_span_each_of_its_classes(tmp_path):
    assert read_truth(saved(tmp_path, via(([4, 9], {"1": "0,1"})))).classes == ("pour water", "stir")


def test_files_of_one_name_keep_their_folders(tmp_path):
    content = boris_9(("1", ",stir,STATE,4,9"), source="player #1:/d/anna/a.mp4")
    content += "\n" + boris_9(("2", ",stir,STATE,4,9"), source="player #1:/d/ben/a.mp4")
    assert read_truth(saved(tmp_path, content)).videos == ["anna/a", "ben/a"]


@pytest.mark.parametrize(
    "name", ["Label Studio, JSON-MIN", "ELAN, an offset", "BORIS 7, aggregated", "VIA, ids and a still frame"]
)
def test_exports_serve_as_a_custom_data_sets_labels(tmp_path, name):
    (tmp_path / "annotations").mkdir()
    for video in "ab":
        saved(tmp_path / "annotations", EXPORTS[name].replace("a.mp4", f"{video}.mp4"), f"{video}.txt")
    saved(tmp_path, "video,subset,fps,cook\na.mp4,train,25,1\nb,test,25,2\nidle,test,25,2\n", "videos.csv")
    data = load_dataset("custom", tmp_path)
    assert (data.train_videos, data.test_videos) == (["a"], ["b", "idle"])
    assert sorted(row[:4] for row in data.truth.only("a").instances.rows()) == ROWS
    assert [fold.test for fold in load_dataset("custom", tmp_path, folds="cook").folds] == [["a"], ["b", "idle"]]
    assert read_truth(tmp_path).sha256() == data.truth.sha256()


def test_the_table_of_videos_serves_a_single_export(tmp_path):
    (tmp_path / "annotations").mkdir()
    saved(tmp_path / "annotations", eaf(HANDS), "a.eaf")
    saved(tmp_path / "annotations", "stir\npour water", "classes.txt")
    saved(tmp_path, "Video,Split\na,train\nb,test\n", "Videos.csv")
    assert load_dataset("custom", tmp_path).truth.subsets == {"train": ["a"], "test": ["b"]}


def test_labels_in_frames_take_their_videos_rate(tmp_path, small_sample):
    video = next(small_sample.glob("*/video_test_0000002.mp4"))
    (tmp_path / "a.mp4").symlink_to(video)
    saved(tmp_path, studio((TIMELINE, {})), "annotations.json")
    data = load_dataset("custom", tmp_path)
    assert [row[:4] for row in data.truth.instances.rows()] == ROWS
    with pytest.raises(InputError, match=r"videos\.csv"):
        data.require()
