"""tadbench replaces and deletes only what it wrote, and what it writes gives no path away."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import FORMAT_1, TINY, contents, detections, labels, unpack
from typer.testing import CliRunner

from tadbench.datasets.files import write
from tadbench.datasets.synthetic.sample import generate
from tadbench.harness import InputError, compare, detect, export, report, reproduce
from tadbench.harness.cli.commands import app
from tadbench.harness.runs.privacy import public_path

TRUTH = labels(("a", 0, 1, "A"))
THEIRS = {
    "run.json": '{"format_version": 1, "id": 7}',
    "cache/features.npy": "features",
    f"cache/{'0' * 64}.safetensors": "tensors",
    "report.html": "<!doctype html><h1>My tadbench notes</h1><code>tables/mine</code>",
    "tables/ranking.csv": "mine",
    "tables/verdicts.tex": "mine",
    "tables/mine.csv": "mine",
    "figures/recall.svg": "<svg/>",
    "comparison.json": '{"format_version": 1}',
    "paper.json": '{"groups": []}',
    "labels.json": '{"database": {}}',
    "labels.json.gz": "not even packed",
    "results.json": '{"version": "VERSION 1.3", "external_data": {}, "results": {}}',
    "results.txt": "video_test_0000001 1.0 2.0 1 0.5\n",
    "recipe.toml": "mine = 1",
    "annotations.csv": "mine",
    "GENERATED.json": "{}",
    "thumos14/annotation_test/Ambiguous_test.txt": "mine",
    ".lock": "mine",
    f".{'z' * 32}.part": "mine",
}


def filled(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    return contents(folder)


def test_every_command_that_writes_leaves_other_peoples_files_as_they_are(tiny_run, small_sample, tmp_path):
    found, run = tiny_run.folder / "detections.json", tiny_run.folder
    video = small_sample / "test/video_test_0000001.mp4"
    into_a_folder = [
        ["reproduce", "thumos14", "--data", small_sample, "--recipe", TINY],
        ["reproduce", "thumos14", "--recipe", TINY],
        ["reproduce", "thumos14", "--method", "methods:Lucky", "--seeds", "0,1"],
        ["compare", found, "--truth", small_sample],
        ["report", run],
        ["data", "sample", "custom"],
    ]
    exporting, detecting = ["export", found, "--truth", small_sample], ["detect", run, video]
    commands = [[*words, "--out", tmp_path] for words in into_a_folder]
    commands += [["data", "fetch", "labels", "--server", "http://127.0.0.1:9", "--out", tmp_path]]
    commands += [[*exporting, "--out", tmp_path / name] for name in THEIRS if ".json" in name or ".txt" in name]
    commands += [[*detecting, "--out", tmp_path / name] for name in THEIRS if ".json" in name]
    before = filled(tmp_path, THEIRS)
    for words in commands:
        error = CliRunner().invoke(app, list(map(str, words))).exception
        assert isinstance(error, InputError) and str(tmp_path) in str(error), words
        assert contents(tmp_path) == before, words


@pytest.mark.parametrize("name", ["report.html", "tables/ranking.csv", "figures/recall.svg", "comparison.json"])
def test_one_file_in_the_way_stops_a_report_before_it_writes_any(tmp_path, name):
    before = filled(tmp_path, {name: THEIRS[name]})
    with pytest.raises(InputError, match=name):
        compare({"one": detections(("a", 0, 1, "A", 1))}, TRUTH, tmp_path)
    assert contents(tmp_path) == before


def test_a_report_of_the_first_release_is_replaced_and_an_edited_table_is_kept(tmp_path):
    unpack(Path(__file__).with_name("report-0.1.0.tar.xz"), tmp_path)
    write(tmp_path / "tables/mine.csv", "mine")
    found = detections(("a", 0, 1, "A", 1))
    compare({"alone": found}, TRUTH, tmp_path)
    assert [(tmp_path / f"tables/{name}.csv").exists() for name in ("differences", "mine")] == [False, True]
    (tmp_path / "report.html").rename(tmp_path / "sent.html")
    compare({"first": found, "second": found}, TRUTH, tmp_path)
    write(tmp_path / "tables/differences.tex", "for my paper")
    compare({"alone": found}, TRUTH, tmp_path)
    assert (tmp_path / "tables/differences.tex").read_text() == "for my paper"
    write(tmp_path / "tables/ranking.tex", "for my paper")
    with pytest.raises(InputError, match=r"ranking\.tex"):
        compare({"alone": found}, TRUTH, tmp_path)


@pytest.mark.parametrize("name", ["out.json", "out.json.gz", "out.txt", "out.txt.gz"])
def test_an_export_replaces_an_earlier_one_until_that_is_edited(small_sample, tmp_path, name):
    for end in (2, 3):
        before = contents(tmp_path)
        export(detections(("video_test_0000001", 1, end, "Kick", 1)), small_sample, tmp_path / name)
        assert contents(tmp_path)[name] != before.get(name)
    write(tmp_path / name, (tmp_path / name).read_bytes().replace(b"3.0", b"3.5") + b"\0" * name.endswith("gz"))
    with pytest.raises(InputError, match="changed since"):
        export(detections(("video_test_0000001", 1, 3, "Kick", 1)), small_sample, tmp_path / name)


def test_detections_of_the_first_release_are_replaced_but_not_a_runs_own_or_a_links_target(copy, tmp_path):
    shutil.copy(FORMAT_1 / "detections.json", tmp_path / "old.json")
    (tmp_path / "link.json").symlink_to(tmp_path / "old.json")
    for out in (copy / "detections.json", tmp_path / "link.json"):
        with pytest.raises(InputError, match=out.name):
            detect(FORMAT_1, FORMAT_1 / "clip.mp4", out)
    detect(FORMAT_1, FORMAT_1 / "clip.mp4", tmp_path / "old.json")
    assert list(json.loads((tmp_path / "old.json").read_text())["results"]) == ["clip"]


def test_what_people_put_in_a_run_folder_stays(copy, small_sample):
    names = ["cache/features.npy", "tables/mine.csv", f".{'z' * 32}.part", "labels.json"]
    mine = {name: THEIRS[name] for name in names} | {"unreadable/notes.txt": "a\nb"}
    mine["excluded.txt"] = "# Too dark\nvideo_test_0000002.mp4\n"
    mine["recipe.toml"] = "# As sent\n" + (copy / "recipe.toml").read_text()
    filled(copy, mine)
    options = {"recipe": copy / "recipe.toml", "exclude": copy / "excluded.txt", "out": copy}
    assert reproduce("thumos14", small_sample, **options).results.untrained_on == {}
    assert {name: (copy / name).read_text() for name in mine} == mine
    with pytest.raises(InputError, match=r"recipe\.toml"):
        reproduce("thumos14", small_sample, settings=["methods=[]"], **options)
    for name in ("report.html", "results.json"):
        before = filled(copy, {name: THEIRS[name]})
        with pytest.raises(InputError, match=name):
            reproduce("thumos14", small_sample, **options)
        assert contents(copy) == before


def test_a_sample_keeps_its_edited_labels(small_sample, tmp_path):
    before = filled(shutil.copytree(small_sample, tmp_path / "data"), {"annotation_val/Kick_val.txt": "mine"})
    generate("thumos14", tmp_path / "data", scale=0.1)
    assert contents(tmp_path / "data") == before


def test_no_report_holds_a_path_of_the_users_machine(copy, small_sample, tmp_path):
    home = tmp_path / "anna example"
    run, data = shutil.copytree(copy, home / "run"), shutil.copytree(small_sample, home / "anna.example")
    write(home / "left out.txt", "video_test_0000002")
    results = reproduce("thumos14", data, recipe=TINY, exclude=home / "left out.txt", out=run).results
    assert results.provenance.command == (
        "tadbench reproduce thumos14 --data /path/to/folder --recipe /path/to/recipe.toml --seed 0 "
        "--exclude '/path/to/left out.txt'"
    )
    earlier = json.loads((FORMAT_1 / "results.json").read_text())
    earlier["provenance"]["command"] = "tadbench reproduce --data thumos14=/home/anna/x --set detector.weights=~anna/w"
    earlier["settings"]["detector.weights"] = "C:\\Users\\anna\\resnet"
    earlier["provenance"]["command"] += """ --set 'more=["/home/anna/a.pt"]'"""
    earlier["settings"]["more"] = [{"file": "/home/anna/a.pt"}]
    write(tmp_path / "earlier/results.json", json.dumps(earlier))
    report([run, tmp_path / "earlier"], tmp_path / "paper")
    written = contents(run) | contents(tmp_path / "paper")
    assert [name for name, content in written.items() if b"anna" in content and "safetensors" not in name] == []


def test_runs_with_other_private_paths_are_not_seeds_of_one(tmp_path):
    for seed, name in enumerate(("small", "big")):
        results = json.loads((FORMAT_1 / "results.json").read_text())
        results["settings"]["detector.weights"], results["provenance"]["seed"] = f"/home/anna/{name}", seed
        write(tmp_path / name / "results.json", json.dumps(results))
    assert len(report([tmp_path / "small", tmp_path / "big"], tmp_path).groups) == 2


def test_paths_below_the_current_folder_and_model_names_stay():
    assert [public_path(text) for text in ("data/thumos14", "timm/resnet50.a1_in1k", "../../home/anna")] == [
        "data/thumos14",
        "timm/resnet50.a1_in1k",
        "/path/to/folder",
    ]
