"""A short run on real video, which `tox -e newest,lowest` makes with other releases of every dependency."""

import json
import re
import tomllib
from pathlib import Path

from helpers import TINY, tadbench

ROOT = Path(__file__).parents[1]


def test_the_lowest_versions_are_the_stated_ones():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    stated = project["dependencies"] + project["optional-dependencies"]["models"]
    pinned = re.findall(r"^[\w-]+==.+", (ROOT / "constraints-lowest.txt").read_text(), re.MULTILINE)
    assert sorted(pinned) == sorted(line.split(";")[0].replace(">=", "==") for line in stated)


def test_every_command_works_on_real_video(reference, tmp_path):
    kth, run = reference / "kth", tmp_path / "run"
    settings = "--set=detector.weights=timm/resnet50.a1_in1k", "--set=methods=['oracle']"
    tadbench("reproduce", "custom", "--data", kth, "--recipe", TINY, *settings, "--out", run)
    results = json.loads((run / "results.json").read_text())
    assert (results["unreadable"], results["untrained_on"], results["synthetic"]) == ({}, {}, False)
    assert results["methods"]["oracle"]["detection"]["mAP"][2] > 0.9
    assert "<svg" in (run / "report.html").read_text()
    tadbench("detect", run, reference.parent / "cases/videos/mirrored.mp4", "--out", tmp_path / "found.json")
    labels = kth / "annotations.csv"
    (tmp_path / "one.csv").write_text("video,start,end,label,score\nperson07_running_d3_uncomp,0,1.6,running,1\n")
    scores = json.loads(tadbench("evaluate", tmp_path / "one.csv", "--truth", labels, "--json").stdout)
    assert scores["mAP"] == [0.125] * 5
    tadbench("compare", tmp_path / "one.csv", run / "detections.json", "--truth", labels, "--out", tmp_path / "both")
    assert "--recipe" in tadbench("reproduce", "--help").stdout
