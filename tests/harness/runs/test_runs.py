"""A run loses nothing, mixes nothing, and reports no score that it did not earn. The data here is generated."""

import errno
import json
import os
import random
import shutil
import subprocess
import time

import numpy as np
import pytest
from helpers import COMMAND, FORMAT_1, TINY, contents, findings, flat, found, load_networks, nearly, tadbench

from tadbench.baselines.cascade import pool
from tadbench.baselines.cascade.batches import FeatureCache
from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.method import TrainingSet, silent
from tadbench.baselines.training.notes import note_unreadable
from tadbench.baselines.training.weights import load_tensors, save_tensors
from tadbench.datasets.dataset import load_dataset
from tadbench.datasets.files import file_hash, write
from tadbench.datasets.synthetic.sample import generate
from tadbench.datasets.synthetic.scene import write_video
from tadbench.datasets.synthetic.script import Script
from tadbench.datasets.video.frames import open_video
from tadbench.harness import InputError, detect, evaluate, report, reproduce
from tadbench.harness.runs import machine, testing
from tadbench.harness.runs.folder import Run


def test_a_run_folder_holds_what_it_promises(tiny_run, small_sample):
    saved = json.loads((tiny_run.folder / "results.json").read_text())
    assert (saved["format_version"], saved["synthetic"]) == (1, True)
    assert list(saved["methods"]) == ["detector-only", "coarse-only", "sliding-window", "oracle"]
    assert saved["provenance"].keys() >= {"versions", "hardware", "seed", "precision", "label_hashes"}
    assert list(saved["profile"]["stages"]) == ["decode", "coarse", "fine", "postprocess"]
    again = evaluate(tiny_run.folder / "detections.json", small_sample)
    assert (again.official.mAP, again.synthetic) == (saved["detection"]["mAP"], True)
    assert (again.protocol, saved["detection"]["protocol"]) == ("activitynet", "thumos14")
    assert saved["methods"]["detector-only"]["multiply_adds"] == saved["cost"]["measured"]["Cdec"]
    assert {verdict["outcome"] for verdict in saved["verdicts"]} == {"not tested"}


def test_the_commands_detect_and_profile_with_a_run(tiny_run, small_sample, tmp_path):
    video = small_sample / "test/video_test_0000001.mp4"
    assert "GENERATED" in tadbench("detect", tiny_run.folder, video, "--out", tmp_path / "detections.json").stdout
    assert flat(found(tmp_path)) == nearly({video.stem: found(tiny_run.folder)[video.stem]})
    measured = json.loads(tadbench("profile", tiny_run.folder, video, "--engine", "literal", "--json").stdout)
    assert measured["fps"] == pytest.approx(measured["frames"] / measured["seconds"])
    assert (measured["engine"], measured["multiply_adds"]) == ("literal", round(measured["cost"]["measured"]["Cour"]))


def test_ten_kills_end_with_the_detections_of_an_uninterrupted_run(small_sample, tmp_path):
    settings = ["classifier.steps=200", "detector.steps=200", "methods=[]"]
    whole = reproduce("thumos14", small_sample, recipe=TINY, settings=settings, out=tmp_path / "whole").folder
    folder, rng = tmp_path / "killed", random.Random(0)
    arguments = ["reproduce", "thumos14", "--data", small_sample, "--recipe", TINY, "--out", folder]
    arguments += [word for setting in settings for word in ("--set", setting)]
    signs = ["run.json", *["classifier.checkpoint.*"] * 3, "classifier.safetensors", *["detector.checkpoint.*"] * 2]
    for sign in [*signs, "detector.safetensors", "outputs/*/*/*.json", "detections.json"]:
        started = time.time()
        with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not any(newer(path, started) for path in folder.glob(sign)):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
    assert not (folder / "report.html").exists()
    tadbench(*arguments)
    assert found(folder) == found(whole)
    assert not list(folder.rglob("*.part"))


def newer(path, moment):
    try:
        return path.stat().st_mtime >= moment
    except FileNotFoundError:
        return False


class Interrupted(Exception):
    pass


def test_a_pool_that_does_not_fit_slides_over_all_pieces_and_resumes_exactly(small_sample, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "PIECE_FRAMES", 400)
    data, recipe = load_dataset("thumos14", small_sample), load_recipe(str(TINY), settings=["training.memory_mb=1"])
    training = TrainingSet(data.truth.subset("val"), data.inputs, 0, tmp_path)
    pieces = pool.cut_into_pieces(training, recipe, tmp_path, silent)
    sliding = pool.Pool(pieces, lambda piece: 1, 1000, 10, 0, tmp_path)
    present = [[id(piece) for piece, _ in sliding.at(step / 50)] for step in range(50)]
    assert max(map(len, present)) <= 3 < len(pieces) == len(set(np.ravel(present)))

    def interrupt(task, done, total):
        if task == "Training the classifier" and done == 40:
            raise Interrupted

    with pytest.raises(Interrupted):
        LearnedNetworks(recipe, "ABCDE").fit(training, tmp_path / "a", interrupt, detector=False)
    assert (tmp_path / "a/classifier.checkpoint.safetensors").exists()
    for folder in "ab":
        LearnedNetworks(recipe, "ABCDE").fit(training, tmp_path / folder, silent, detector=False)
    assert (tmp_path / "a/classifier.safetensors").read_bytes() == (tmp_path / "b/classifier.safetensors").read_bytes()


def test_cached_features_are_keyed_by_what_they_depend_on(small_sample, tmp_path):
    data, recipe = load_dataset("thumos14", small_sample), load_recipe(str(TINY))
    pieces = pool.cut_into_pieces(TrainingSet(data.truth, data.inputs, 0, tmp_path), recipe, tmp_path, silent)

    def path(piece=0, seed=0, **settings):
        made = LearnedNetworks(recipe.updated({key.replace("__", "."): v for key, v in settings.items()}), "A", seed)
        return FeatureCache(tmp_path, made.detector.backbone, made.recipe, made.device).path(pieces[piece])

    changes = [{"frames__size": 24}, {"frames__rate": 9}, {"detector__views": 3}, {"detector__cells": 2}]
    changes += [{"training__flip": False}, {"training__precision": "bf16"}, {"piece": 1}, {"seed": 1}, {}]
    assert len({path(**change) for change in changes}) == len(changes)
    assert path(detector__steps=1, training__memory_mb=5) == path()


def test_a_full_disk_gives_a_clear_error_and_the_run_goes_on(tiny_run, small_sample, tmp_path, monkeypatch):
    def full(descriptor):
        if (tmp_path / "classifier.safetensors").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left on device"):
        patch.setattr(os, "fsync", full)
        reproduce("thumos14", small_sample, recipe=TINY, out=tmp_path)
    assert not list(tmp_path.rglob("*.part"))
    reproduce("thumos14", small_sample, recipe=TINY, out=tmp_path)
    assert found(tmp_path) == found(tiny_run.folder)


def test_other_settings_other_data_and_a_second_run_are_refused(copy, small_sample, tmp_path):
    other = shutil.copytree(small_sample, tmp_path / "data")
    (other / "annotation_val/Kick_val.txt").write_text("video_validation_0000001 1 2\n")
    before = contents(copy)
    for options, message in (
        ({"settings": ["frames.size=24"]}, "frames.size is 16 there and 24 here"),
        ({"seed": 1}, "seed is 0 there"),
        ({"data": other}, "the labels differ"),
        ({"exclude": ["video_validation_0000001"]}, "the training videos differ"),
        ({"out": other}, "holds other files"),
    ):
        with pytest.raises(InputError, match=message):
            reproduce("thumos14", **{"data": small_sample, "recipe": TINY, "out": copy} | options)
    with Run(copy).locked():
        arguments = "reproduce", "thumos14", "--data", small_sample, "--recipe", TINY, "--out", copy
        assert "Another run is at work" in tadbench(*arguments, status=2).stderr
    assert before == contents(copy)


def test_a_changed_inference_setting_keeps_the_weights(copy, tiny_run, small_sample):
    tasks = set()
    settings = ["decoding.top_classes=1", "methods=[]"]
    reproduce(
        "thumos14", small_sample, recipe=TINY, settings=settings, out=copy, progress=lambda task, *_: tasks.add(task)
    )
    assert tasks == {"Comparing training and test videos", "Testing cascade", "Profiling"}
    assert sum(map(len, found(copy).values())) < sum(map(len, found(tiny_run.folder).values()))
    assert load_recipe(str(copy / "recipe.toml")).decoding.top_classes == 1


def again(folder, data, *settings):
    """Repeat the tiny run. Gives the stages that it trained, and how many answers it made."""
    tasks, started = [], time.time_ns()
    reproduce(
        "thumos14", data, recipe=TINY, settings=settings, out=folder, progress=lambda task, *_: tasks.append(task)
    )
    trained = [task.split()[-1] for task in dict.fromkeys(tasks) if task.startswith("Training")]
    return trained, sum(path.stat().st_mtime_ns > started for path in folder.glob("outputs/*/cascade/*.json"))


@pytest.mark.parametrize(("stage", "other"), [("detector", "classifier"), ("classifier", "detector")])
def test_a_changed_stage_is_trained_again_alone_and_the_earlier_run_kept(copy, tiny_run, small_sample, stage, other):
    assert again(copy, small_sample, f"{stage}.steps=7", "methods=[]") == ([stage], 2)
    before, now, kept = map(contents, (tiny_run.folder, copy, copy / "earlier/1"))
    assert [now[f"{name}.safetensors"] == before[f"{name}.safetensors"] for name in (stage, other)] == [False, True]
    assert kept == {name: before[name] for name in kept}
    assert Run(copy / "earlier/1").results().detection == tiny_run.results.detection
    assert detect(copy / "earlier/1", FORMAT_1 / "clip.mp4").detections.videos == ("clip",)


def test_the_earlier_run_keeps_its_own_recipe_when_that_was_edited_in_place(copy, tiny_run, small_sample):
    write(copy / "recipe.toml", (copy / "recipe.toml").read_text().replace("look_weight = 0.2", "look_weight = 0.9"))
    reproduce("thumos14", small_sample, recipe=copy / "recipe.toml", out=copy)
    assert load_recipe(str(copy / "earlier/1/recipe.toml")) == load_recipe(str(tiny_run.folder / "recipe.toml"))


def test_saved_answers_hold_only_for_the_same_weights_and_code(copy, tiny_run, small_sample, monkeypatch):
    assert again(copy, small_sample, "methods=[]") == ([], 0)
    weights = load_tensors(copy / "detector.safetensors")
    weights["head.scores.bias"][0] = -1e4
    save_tensors(copy / "detector.safetensors", weights)
    assert again(copy, small_sample, "methods=[]") == ([], 2)
    assert Run(copy).results().detections == 0 < tiny_run.results.detections
    edited = machine.code_hash()
    monkeypatch.setattr(machine, "file_hash", lambda path: file_hash(path) + "edit" * (path.name == "decoding.py"))
    monkeypatch.setattr(testing, "code_hash", machine.code_hash.__wrapped__)
    assert testing.code_hash() != edited
    assert again(copy, small_sample, "methods=[]") == ([], 2)


def test_what_was_cut_off_is_made_again(copy, tiny_run, small_sample):
    def interrupt(task, done, total):
        if (task, done) == ("Training the detector", 30):
            raise Interrupted

    def cut(*patterns):
        for pattern in patterns:
            paths = list(copy.glob(pattern))
            assert paths, pattern
            for path in paths:
                os.truncate(path, path.stat().st_size // 2)

    cut("detector.safetensors")
    with pytest.raises(Interrupted):
        options = {"settings": ["checkpoint_seconds=0"], "progress": interrupt}
        reproduce("thumos14", small_sample, recipe=TINY, out=copy, **options)
    cut("*.checkpoint.*", "cache/*", "outputs/*/*/*", "*.training.json", "results.json", "detections.json")
    assert again(copy, small_sample, "methods=[]") == (["detector"], 2)
    assert found(copy) == found(tiny_run.folder)


def test_a_video_is_not_left_out_for_a_crash_of_an_earlier_command(copy, small_sample):
    (copy / "detector.safetensors").unlink()
    note_unreadable(copy, "video_validation_0000001", "the decoder crashed (status -2)")
    again(copy, small_sample, "methods=[]")
    assert Run(copy).results().untrained_on == {}


def test_an_unreadable_test_video_counts_as_missed_until_it_is_mended_or_excluded(
    copy, tiny_run, small_sample, tmp_path
):
    data, name = shutil.copytree(small_sample, tmp_path / "data"), "video_test_0000002"
    (data / f"test/{name}.mp4").write_text("<html>")
    done = tadbench("reproduce", "thumos14", "--data", data, "--recipe", TINY, "--out", copy, status=3)
    results = Run(copy).results()
    assert "web page" in results.unreadable[name]
    assert "INCOMPLETE" in done.stderr
    assert "is incomplete" in (copy / "report.html").read_text()
    excluded = reproduce("thumos14", data, recipe=TINY, out=copy, exclude=[name]).results
    assert not excluded.unreadable
    assert results.methods["oracle"].detection.at(0.5) < 0.7 < 0.9 < excluded.methods["oracle"].detection.at(0.5)
    reproduce("thumos14", small_sample, recipe=TINY, out=copy)
    assert found(copy) == found(tiny_run.folder)


def test_a_mended_training_video_is_forgiven_and_late_labels_are_noticed(tmp_path):
    write(tmp_path / "data/annotations.csv", "video,start,end,label,subset\na,0,1,A,train\nb,30,90,A,test\n")
    write(tmp_path / "data/a.mp4", "<html>")
    write_video(tmp_path / "data/b.mp4", Script(60, [], 0), 30)
    options = {"recipe": TINY, "settings": ["classifier.steps=2", "detector.steps=2"], "out": tmp_path / "run"}
    with pytest.raises(InputError, match="a: the file is a web page"):
        reproduce("custom", tmp_path / "data", **options)
    shutil.copy(tmp_path / "data/b.mp4", tmp_path / "data/a.mp4")
    with pytest.raises(InputError, match="same frames as training videos: b = a"):
        reproduce("custom", tmp_path / "data", **options)
    write_video(tmp_path / "data/a.mp4", Script(60, [], 1), 30)
    results = reproduce("custom", tmp_path / "data", **options).results
    assert (results.untrained_on, "labels_past_end" in findings(results.detection)) == ({}, True)


def test_the_cascade_runs_in_folds_on_labels_with_no_subsets(tmp_path):
    for seed, name in enumerate("ab"):
        write_video(tmp_path / f"data/{name}.mp4", Script(60, [], seed), 30)
    write(tmp_path / "data/annotations.csv", "video,start,end,label,person\na,0,1,A,../x\nb,0,1,A,y\n")
    settings = ["classifier.steps=2", "detector.steps=2", "methods=['oracle']"]
    done = reproduce("custom", tmp_path / "data", recipe=TINY, settings=settings, folds="person", out=tmp_path / "run")
    assert (list(done.results.folds), done.results.methods["oracle"].detection.at(0.5)) == (["../x", "y"], 1)
    assert len(list(done.folder.glob("folds/*/detector.safetensors"))) == 2


def test_mistakes_are_named_before_anything_is_written(small_sample, tmp_path):
    (tmp_path / "bad.toml").write_text("[classifier]\nstep = 3\n")
    (tmp_path / "deep.toml").write_text("methods = " + "[" * 5000 + "]" * 5000)
    (tmp_path / "dotted.toml").write_text("frames.size" + ".a" * 2000 + " = 1")
    (tmp_path / "long.toml").write_text("frames.size = " + "9" * 5000)
    for options, message in (
        ({"data": tmp_path / "none"}, "is not a folder"),
        ({"data": small_sample, "exclude": ["typo"]}, "names no video"),
        ({"data": ""}, "--data is empty"),
        ({"data": tmp_path}, "no THUMOS14 label file"),
        ({"data": small_sample / "annotation_val"}, "no subset 'test'"),
        ({"recipe": tmp_path / "bad.toml"}, "no recipe key 'classifier.step'"),
        ({"recipe": tmp_path / "deep.toml"}, "nested too deeply"),
        ({"recipe": tmp_path / "dotted.toml"}, "frames.size"),
        ({"recipe": tmp_path / "long.toml"}, "not valid TOML"),
        ({"settings": ["methods=" + "[" * 5000]}, "nested too deeply"),
        ({"settings": ["frames.size=" + "9" * 5000]}, "frames.size"),
        ({"settings": ["methods=['magic']"]}, "the method 'magic'"),
        ({"settings": [f"detector.weights={tmp_path}"]}, "no weights at"),
    ):
        with pytest.raises(InputError, match=message):
            reproduce("thumos14", **options, out=tmp_path / "run")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    assert (
        "Cannot get the weights"
        in tadbench("reproduce", "thumos14", "--out", tmp_path / "run", status=2, env=offline).stderr
    )
    assert not (tmp_path / "run").exists()


def detect_proposals(run, data):
    """The cascade's proposals with no recall curve to fill."""
    networks = load_networks(run)
    cascade = Cascade(networks.recipe, networks)
    return {video: cascade.detect(open_video(data.files[video])).proposals for video in data.test_videos}


def test_the_other_benchmarks_run_in_their_own_layouts(small_sample, tmp_path):
    settings = [
        "classifier.steps=15",
        "detector.steps=15",
        "methods=['oracle']",
        "decoding.frame_threshold=0.01",
        "candidates.threshold=0.01",
    ]
    for name in ("activitynet", "mpii-cooking"):
        generate(name, tmp_path / name, scale=0.2)
    videos = load_dataset("activitynet", tmp_path / "activitynet").test_videos
    (tmp_path / "scores.json").write_text(
        json.dumps({f"v_{video}": {"class": "Wave", "score": 0.5} for video in videos})
    )
    (tmp_path / "activitynet/videos/v_gen-tra_002.mp4").unlink()
    options = {"recipe": TINY, "settings": settings}
    fused = reproduce(
        "activitynet", tmp_path / "activitynet", out=tmp_path / "a", video_scores=tmp_path / "scores.json", **options
    )
    assert {row["label"] for rows in found(fused.folder).values() for row in rows} == {"Wave"}
    own = detect_proposals(fused.folder, load_dataset("activitynet", tmp_path / "activitynet"))
    assert {v: [(*d["segment"], 2 * d["score"]) for d in rows] for v, rows in found(fused.folder).items()} == own
    assert sum(map(len, json.loads((fused.folder / "proposals.json").read_text())["results"].values())) != sum(
        map(len, own.values())
    )
    assert (len(fused.results.detection.thresholds), list(fused.results.untrained_on)) == (10, ["gen-tra_002"])
    assert fused.results.profile.cost.frames == pytest.approx(fused.results.profile.frames / 2, abs=2)
    folds = reproduce("mpii-cooking", tmp_path / "mpii-cooking", out=tmp_path / "m", **options).results
    assert (list(folds.folds), folds.test_videos) == (["s08", "s10", "s16", "s17", "s18", "s19", "s20"], 7)
    assert min(run.methods["oracle"].detection.at(0.5) for run in (fused.results, folds)) >= 0.85
    both = {"activitynet": tmp_path / "activitynet", "thumos14": small_sample}
    assert reproduce("generalization", both, out=tmp_path / "g", **options).results.transfer.keys() == both.keys()
    report([tmp_path / name for name in "amg"], tmp_path / "paper")
    tables = {path.stem for path in (tmp_path / "paper/tables").iterdir()}
    assert tables >= {"table-2-generated", "table-4-generated", "table-5-generated", "table-5-folds-generated"}
    assert "outside video-level scores (scores.json)" in (tmp_path / "paper/report.html").read_text()
