"""The sample, finding a download's files, checking them, and fetching labels from a server on loopback."""

import gzip
import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import av
import numpy as np
import pytest
from helpers import tadbench

from tadbench.datasets import fetch
from tadbench.datasets.benchmarks import thumos14
from tadbench.datasets.dataset import load_dataset
from tadbench.datasets.files import write
from tadbench.datasets.synthetic.sample import generate
from tadbench.datasets.synthetic.scene import phases, write_video
from tadbench.datasets.synthetic.script import CLASSES, Action, Script, scripts
from tadbench.datasets.video.frames import open_video
from tadbench.harness import InputError, check_data


def test_the_sample_is_a_fair_test(small_sample):
    planned = scripts(8, 5, 1, ambiguous=True)
    actions = [action for script in planned for action in script.actions if action.labels != ("Ambiguous",)]
    lengths = np.array([action.end - action.start for action in actions])
    assert lengths.sum() / sum(script.frames for script in planned) == pytest.approx(0.3, abs=0.01)
    assert set(2 ** np.round(np.log2(lengths))) == {32, 64, 128, 256, 512}
    assert any(len(action.labels) == 2 for action in actions)
    data = load_dataset("thumos14", small_sample)
    assert (data.synthetic, len(data.truth.classes), len(data.truth.ambiguous)) == (True, 5, 2)
    assert {round(open_video(path).source_rate) for path in data.files.values()} == {25, 30}


def test_one_frames_pose_does_not_tell_its_class():
    for label in CLASSES:
        poses = np.sin([phases(Script(20, [Action(0, 20, (label,))], seed))[9] for seed in range(400)])
        assert np.abs(poses.mean(axis=0)).max() < 0.12
        assert poses.std(axis=0) == pytest.approx([0.5**0.5] * 5, abs=0.05)


def test_a_sample_never_overwrites_a_folder(tmp_path):
    (tmp_path / "annotations.csv").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        generate("custom", tmp_path)


def test_files_are_found_at_any_depth_and_through_links(small_sample, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    for folder in small_sample.glob("*/"):
        (tmp_path / "a/b" / folder.name).symlink_to(folder)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    data = load_dataset("thumos14", tmp_path)
    assert (len(data.files), data.synthetic) == (4, True)
    (tmp_path / "video_test_0000001.mp4").write_bytes(b"other")
    with pytest.raises(InputError, match="differ, and both are named"):
        load_dataset("thumos14", tmp_path)


def test_a_stray_label_file_is_passed_over_and_a_missing_one_refused(reference, tmp_path):
    for path in (reference / "thumos14/annotation_test").iterdir():
        write(tmp_path / "labels" / path.name, path.read_bytes())
    write(tmp_path / "mine/proposals_test.txt", "video_test_0000004 1 2\n")
    assert thumos14.read_labels(tmp_path).classes == thumos14.CLASSES
    (tmp_path / "labels/Billiards_test.txt").unlink()
    with pytest.raises(InputError, match="lacks Billiards_test"):
        thumos14.read_labels(tmp_path)


def test_custom_ids_may_hold_folders_and_suffixes_and_odd_labels_are_listed(tmp_path):
    for person in ("anna", "ben"):
        write_video(tmp_path / f"videos/{person}/a.mp4", Script(60, [], len(person)), 30)
    rows = "anna/a,0,1,A,train\nanna/a.mp4,2,1,A,train\nben/a.mp4,0,1,B,test\nc,0,1,A,val\n"
    write(tmp_path / "annotations.csv", "video,start,end,label,subset\n" + rows)
    problems = [(problem.code, problem.video) for problem in check_data("custom", tmp_path).problems]
    assert problems == [("empty_labels", "anna/a"), ("untrained_class", "ben/a.mp4"), ("unused_video", "c")]


def test_data_check_lists_what_is_wrong_and_what_to_do(tmp_path):
    for seed, (name, fps) in enumerate({"a": 30, "b": 30, "slow": 20, "short": 30}.items()):
        write_video(tmp_path / f"videos/{name}.mp4", Script(60, [], seed), fps)
    (tmp_path / "videos/empty.mp4").touch()
    rows = "a,0,1,A,train\nb,0,2,A,test\nslow,,,,test\nshort,1,9,A,test\nempty,,,,test\ngone,,,,train\n"
    (tmp_path / "annotations.csv").write_text("video,start,end,label,subset\n" + rows)
    problems = json.loads(tadbench("data", "check", "custom", "--data", tmp_path, "--json", status=3).stdout)[
        "problems"
    ]
    expected = {"missing": "gone", "unreadable": "empty", "odd_rate": "slow", "labels_past_end": "short"}
    assert [(problem["code"], problem["video"]) for problem in problems] == list(expected.items())
    assert check_data("custom", tmp_path, exclude=["gone", "empty"]).lost == []


def test_a_training_video_among_the_test_videos_is_found_by_its_frames(tmp_path):
    write_video(tmp_path / "a.mp4", Script(200, [], 0), 30)
    for name, frames in (("remuxed.ts", 200), ("opens alike.mp4", 100)):
        with av.open(str(tmp_path / name), "w") as out, av.open(str(tmp_path / "a.mp4")) as original:
            stream = out.add_stream_from_template(original.streams.video[0])
            for packet in islice(original.demux(video=0), frames):
                packet.stream = stream
                out.mux(packet)
    for name in ("copy", "twin"):
        shutil.copy(tmp_path / "a.mp4", tmp_path / f"{name}.mp4")
    for name in ("failed", "failed too"):
        write(tmp_path / f"{name}.mp4", "<html>")
    subsets = {"train": ["a", "twin", "failed"], "test": ["copy", "remuxed", "opens alike", "failed too"]}
    rows = "".join(f"{video},0,1,A,{subset}\n" for subset, videos in subsets.items() for video in videos)
    write(tmp_path / "annotations.csv", "video,start,end,label,subset\n" + rows)
    same = [(p.video, p.detail.split()[-1]) for p in check_data("custom", tmp_path).problems if p.code == "same_video"]
    assert same == [("copy", "a"), ("copy", "twin"), ("remuxed", "a"), ("remuxed", "twin")]


def test_one_id_in_both_of_thumos14s_subsets_is_refused(tmp_path):
    for subset in ("val", "test"):
        write(tmp_path / f"Kick_{subset}.txt", "a 1 2\n")
    with pytest.raises(InputError, match="a is in both"):
        thumos14.read_labels(tmp_path)


@pytest.mark.parametrize("place", ["Class Index_Detection.txt", "annotation/Class Index_Detection.txt"])
@pytest.mark.parametrize("text", ["7 BaseballPitch\r\n9 BasketballDunk\r\n", "7 BaseballPitch 1\n9 BasketballDunk 2\n"])
def test_the_organisers_class_list_is_read_under_its_own_name(tmp_path, place, text):
    for name in ("BaseballPitch", "BasketballDunk"):
        write(tmp_path / f"annotation/{name}_test.txt", "a 1 2\n")
    write(tmp_path / place, text)
    assert thumos14.read_labels(tmp_path).class_ids == {"7": "BaseballPitch", "9": "BasketballDunk"}


def test_a_console_that_lacks_a_letter_gets_an_escape(tmp_path):
    write(tmp_path / "a.csv", "video,start,end,label,score\na,0,1,跳水,1\n")
    arguments = "evaluate", tmp_path / "a.csv", "--truth", tmp_path / "a.csv", "--per-class"
    assert "\\u8df3\\u6c34" in tadbench(*arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).stdout


def test_data_check_finds_damage_inside_a_file_and_knows_thumos14s_bad_videos(reference, tmp_path):
    for subset in ("annotation_val", "annotation_test"):
        (tmp_path / subset).symlink_to(reference / "thumos14" / subset)
    for video, case in (("video_validation_0000051", "plain"), ("video_test_0000004", "damaged")):
        shutil.copy(reference.parent / f"cases/videos/{case}.mp4", tmp_path / f"{video}.mp4")
    checked = check_data("thumos14", tmp_path)
    by_code = {code: [p.video[-7:] for p in checked.problems if p.code == code] for code in ("known_bad", "unreadable")}
    assert by_code == {"known_bad": ["0000270", "0001292", "0001496"], "unreadable": ["0000004"]}
    assert (checked.videos, len(checked.lost)) == (413, 412)


def test_built_in_facts_match_the_reference_files(reference):
    truth = thumos14.read_labels(reference / "thumos14")
    assert truth.class_ids == dict(zip(map(str, thumos14.OFFICIAL_IDS), thumos14.CLASSES, strict=True))
    about = json.loads((reference / "thumos14/meta/mmtad_TH14_video_info.json").read_text())
    assert thumos14.official_rates(truth) == pytest.approx(
        {video: about.get(video, {"fps": 30})["fps"] for video in truth.videos}, abs=0.001
    )
    for file in fetch.downloads():
        path = reference / file.name
        assert file.matches(
            path.read_bytes() if path.exists() else gzip.decompress(path.with_name(f"{path.name}.gz").read_bytes())
        )


@pytest.fixture
def server(monkeypatch):
    """Answers with the (status, body) pairs put in `replies`, in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            own.asked.append(self.path)
            status, body = own.replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setattr(fetch, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as own:
        own.asked, own.replies, own.url = [], [], f"http://127.0.0.1:{own.server_port}"
        threading.Thread(target=own.serve_forever, args=(0.01,)).start()
        yield own
        own.shutdown()


FILE = fetch.Download(
    "labels/a.txt", "owner/name", "c0ffee", "a b.txt", 5, hashlib.sha256(b"whole").hexdigest(), "origin"
)


def test_fetch_tries_again_until_the_file_is_whole_and_right(server, tmp_path):
    server.replies += [(503, b"busy!"), (200, b"wh"), (200, b"wrong"), (200, b"whole")]
    for _ in range(2):
        fetch.fetch([FILE], tmp_path, server.url)
    assert server.asked == ["/owner/name/c0ffee/a%20b.txt"] * 4
    assert (tmp_path / FILE.name).read_bytes() == b"whole"


@pytest.mark.parametrize(("replies", "cause"), [([(200, b"wrong")] * 4, "checksum"), ([(404, b"gone.")], "404")])
def test_a_failed_fetch_leaves_no_file(server, tmp_path, replies, cause):
    server.replies += replies
    with pytest.raises(InputError, match=cause):
        fetch.fetch([FILE], tmp_path, server.url)
    assert not list(tmp_path.rglob("*"))


def test_the_fetch_command_fills_a_folder_that_scores(server, reference, tmp_path):
    server.RequestHandlerClass.send_header = lambda *_: None
    server.replies += [(200, (reference / file.name).read_bytes()) for file in fetch.downloads("labels")]
    assert "mirror" in tadbench("data", "fetch", "labels", "--out", tmp_path, "--server", server.url).stdout
    assert len(thumos14.read_labels(tmp_path).instances) == 3007 + 3358
