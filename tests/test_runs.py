"""A run loses nothing, mixes nothing, and reports no score that it did not earn. The data here is generated."""

import errno
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, TINY, findings, tadbench

from tadbench.baselines import pool
from tadbench.baselines.batches import FeatureCache
from tadbench.baselines.learned import LearnedNetworks
from tadbench.baselines.method import TrainingSet, silent
from tadbench.baselines.recipe import load_recipe
from tadbench.datasets.adapters import load_dataset
from tadbench.datasets.files import write
from tadbench.datasets.sample import generate
from tadbench.datasets.scene import Script, write_video
from tadbench.harness import InputError, detect, evaluate, report, reproduce
from tadbench.harness.runs import Run

FIXTURE = Path(__file__).parent / "run-format-1"


def found(folder):
    results = json.loads((folder / "detections.json").read_text())["results"]
    assert any(results.values())
    return results


def nearly(results):
    return {
        v: [(d["label"], pytest.approx([*d["segment"], d["score"]], abs=1e-3)) for d in own]
        for v, own in results.items()
    }


def flat(results):
    return {v: [(d["label"], [*d["segment"], d["score"]]) for d in own] for v, own in results.items()}


@pytest.fixture
def copy(tiny_run, tmp_path):
    return shutil.copytree(tiny_run.folder, tmp_path / "run")


def test_a_run_folder_holds_what_it_promises(tiny_run, small_sample):
    saved = json.loads((tiny_run.folder / "results.json").read_text())
    assert (saved["format_version"], saved["synthetic"]) == (1, True)
    assert list(saved["methods"]) == ["detector-only", "coarse-only", "sliding-window", "oracle"]
    assert saved["provenance"].keys() >= {"versions", "hardware", "seed", "precision", "label_hashes"}
    assert list(saved["profile"]["stages"]) == ["decode", "coarse", "fine", "postprocess"]
    again = evaluate(tiny_run.folder / "detections.json", small_sample)
    assert (again.mAP, again.synthetic) == (saved["detection"]["mAP"], True)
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
    training = TrainingSet(data.truth.subset("val"), data.files, 0, tmp_path)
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
    pieces = pool.cut_into_pieces(TrainingSet(data.truth, data.files, 0, tmp_path), recipe, tmp_path, silent)

    def path(piece=0, seed=0, **settings):
        made = LearnedNetworks(recipe.updated({key.replace("__", "."): v for key, v in settings.items()}), "A", seed)
        return FeatureCache(tmp_path, made.detector.trunk, made.recipe, made.device).path(pieces[piece])

    changes = [{"frames__size": 24}, {"frames__rate": 9}, {"detector__views": 3}, {"detector__cells": 2}]
    changes += [{"training__flip": False}, {"training__precision": "bf16"}, {"piece": 1}, {"seed": 1}, {}]
    assert len({path(**change) for change in changes}) == len(changes)
    assert path(detector__steps=1) == path()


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
    before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    for options, message in (
        ({"settings": ["detector.steps=7"]}, "detector.steps is 60 there and 7 here"),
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
    assert before == {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}


def test_a_changed_inference_setting_keeps_the_weights(copy, tiny_run, small_sample):
    tasks = set()
    settings = ["decoding.top_classes=1", "methods=[]"]
    reproduce(
        "thumos14", small_sample, recipe=TINY, settings=settings, out=copy, progress=lambda task, *_: tasks.add(task)
    )
    assert tasks == {"Testing cascade", "Profiling"}
    assert sum(map(len, found(copy).values())) < sum(map(len, found(tiny_run.folder).values()))
    assert Run(copy).recipe().decoding.top_classes == 1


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
    results = reproduce("custom", tmp_path / "data", **options).results
    assert (results.untrained_on, "labels_past_end" in findings(results.detection)) == ({}, True)
    assert f"--recipe {tmp_path}/run/recipe.toml" in results.provenance.command


def test_mistakes_are_named_before_anything_is_written(small_sample, tmp_path):
    (tmp_path / "bad.toml").write_text("[classifier]\nstep = 3\n")
    for options, message in (
        ({"data": tmp_path / "none"}, "is not a folder"),
        ({"data": small_sample, "exclude": ["typo"]}, "names no video"),
        ({"data": ""}, "--data is empty"),
        ({"data": tmp_path}, "no THUMOS14 label file"),
        ({"data": small_sample / "annotation_val"}, "no subset 'test'"),
        ({"recipe": tmp_path / "bad.toml"}, "no recipe key 'classifier.step'"),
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


def test_two_processes_train_as_well_as_one_and_share_the_videos(copy, tiny_run, small_sample, tmp_path):
    def torchrun(folder):
        launch = [sys.executable, "-P", "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
        launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "tadbench.harness"]
        arguments = ["reproduce", "thumos14", "--data", small_sample, "--recipe", TINY, "--out", folder]
        subprocess.run([*launch, *arguments], check=True, cwd=tmp_path, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
        return Run(folder).results()

    shutil.rmtree(copy / "outputs")
    assert torchrun(copy).provenance.processes == 2
    assert flat(found(copy)) == nearly(found(tiny_run.folder))
    for name, losses in torchrun(tmp_path / "two").losses.items():
        assert np.mean(losses[-3:]) == pytest.approx(np.mean(tiny_run.results.losses[name][-3:]), rel=0.15)
        assert np.mean(losses[-3:]) < losses[0]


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


def test_a_run_folder_of_format_1_still_opens(tmp_path):
    assert Run(FIXTURE).results().format_version == 1
    report(FIXTURE, tmp_path)
    assert "generated data" in (tmp_path / "report.html").read_text()
    best, *_ = detect(FIXTURE, FIXTURE / "clip.mp4").detections.rows()
    saved, *_ = json.loads((FIXTURE / "clip.json").read_text())["results"]["clip"]
    # Another processor may scale pixels a little differently.
    assert (*best[1:3], best[4]) == pytest.approx((*saved["segment"], saved["score"]), abs=0.07)
