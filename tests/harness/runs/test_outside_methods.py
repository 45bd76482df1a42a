"""A user's own method gets all that the cascade gets. The data here is generated."""

import csv
import json
import os
import shutil
import sys
from pathlib import Path

import methods
import numpy as np
import pytest
from helpers import TINY, contents, found, tadbench, torchrun
from methods import TIMING, Threshold, make_features

from tadbench.baselines.outside.recipe import load_recipe
from tadbench.datasets.files import write
from tadbench.datasets.synthetic.scene import write_video
from tadbench.datasets.synthetic.script import Script
from tadbench.harness import InputError, compare, detect, profile, report, reproduce
from tadbench.harness.runs.folder import Run

WITH_METHODS = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(methods.__file__).parent), *sys.path])}


@pytest.fixture
def data(tmp_path):
    methods.CALLS.clear()
    return make_features(tmp_path / "data")


@pytest.fixture
def run(data, tmp_path):
    def run(method="methods:Threshold", *settings, out="run", **options):
        return reproduce("custom", data, method=method, settings=[*TIMING, *settings], out=tmp_path / out, **options)

    return run


def calls(kind):
    """The calls since the last look. Profiling repeats the last ones."""
    made = [call[1:] for call in methods.CALLS if call[0] == kind]
    methods.CALLS[:] = [call for call in methods.CALLS if call[0] != kind]
    return made


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("method", ["methods:Threshold", Threshold, Threshold()], ids=["name", "class", "instance"])
def test_it_is_trained_without_the_test_labels_then_scored_counted_and_loaded(run, data, method):
    done, train = run(method), ["v0", "v2", "v4"]
    assert calls("fit") == [(train, train, tuple(train))]
    results = done.results
    assert (results.method, results.detection.mAP, results.multiply_adds) == ("methods:Threshold", [1] * 5, 3 * 30 * 4)
    assert found(done.folder)["v1"][0]["segment"] == pytest.approx([2, 4])
    assert (results.verdicts, results.profile.frames, results.proposals.AR[-1]) == ([], 900, 1)
    assert profile(done.folder, data / "features/v1.npy").multiply_adds == 30 * 4
    if not isinstance(method, Threshold):
        (row,) = detect(done.folder, data / "features/v1.npy").detections.rows()
        assert row[4] == found(done.folder)["v1"][0]["score"]


def test_an_interrupted_run_goes_on_where_it_stopped(run):
    def interrupt(task, done, total):
        if task.startswith("Testing") and done == 2:
            raise KeyboardInterrupt

    def stop(task, *_):
        if task == "Profiling":
            raise KeyboardInterrupt

    for progress, fits, tested in ((interrupt, 1, ["v1", "v3"]), (stop, 0, ["v5"])):
        with pytest.raises(KeyboardInterrupt):
            run(progress=progress)
        assert (len(calls("fit")), [name for (name,) in calls("detect")]) == (fits, tested)
    assert found(run().folder) == found(run(out="whole").folder)


def test_a_changed_option_trains_again_and_another_method_is_refused(run):
    folder = run().folder
    assert run("methods:Threshold", "method.share=2").results.detections == 0
    assert (len(calls("fit")), Run(folder / "earlier/1").results().detections) == (2, 3)
    with pytest.raises(InputError, match="method is methods:Threshold there and methods:Lucky here"):
        run("methods:Lucky")
    with pytest.raises(InputError, match=r"unexpected keyword argument 'shore'"):
        run("methods:Threshold", "method.shore=2")


def test_an_instance_is_known_by_its_attributes(run, data):
    folder, edited = run(Threshold(0.6)).folder, Threshold()
    assert len(detect(folder, data / "features/v1.npy").detections) == 1
    assert run(Threshold(2)).results.detections == 0
    edited.extra = {"depth": None}
    with pytest.raises(InputError, match=r"another method\.extra"):
        detect(run(edited, out="edited").folder, data / "features/v1.npy")


def test_new_weights_in_a_file_of_its_own_give_new_answers(run, tmp_path):
    for level, detections in (("1", 3), ("9", 0)):
        write(tmp_path / "level", level)
        assert run("methods:OwnFile", f"method.path={tmp_path / 'level'}").results.detections == detections


def test_edited_features_give_new_answers(run, data):
    before, values = found(run().folder), np.load(data / "features/v1.npy")
    values[20, 0] = 1
    np.save(data / "features/v1.npy", values)
    assert found(run().folder)["v1"][0]["segment"] == pytest.approx([2, 7]) != before["v1"][0]["segment"]


def test_options_arrive_as_they_were_meant(tmp_path):
    write(tmp_path / "a.toml", "[method.optim]\nlr = 0.1\ndecay = 0\n")
    settings = ["method.optim.lr=.5", "method.flag=False", "method.path=a/b.pt"]
    expected = {"optim": {"lr": 0.5, "decay": 0}, "flag": False, "path": "a/b.pt"}
    assert load_recipe(tmp_path / "a.toml", "custom", settings).method == expected
    with pytest.raises(InputError, match="no None"):
        load_recipe(None, "custom", ["method.depth=None"])


def test_edited_code_gives_new_answers(data, tmp_path):
    code = "from methods import *\nclass Mine(Threshold):\n  def detect(self, video):\n    from parts import SHARE\n"
    write(tmp_path / "models/mine.py", code + "    self.share = SHARE\n    return super().detect(video)\n")
    for share, detections in (("0.5", 3), ("20.0", 0)):
        write(tmp_path / "parts.py", f"SHARE = {share}\n")
        arguments = "reproduce", "custom", "--data", data, "--method", "models.mine:Mine", "--out", "run"
        done = tadbench(*arguments, cwd=tmp_path, env=WITH_METHODS)
        assert ("earlier version of its code" in (tmp_path / "run/report.html").read_text()) == (not detections)
        assert (Run(tmp_path / "run").results().detections, "has changed" in done.stderr) == (
            detections,
            not detections,
        )


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("[(0, 1, 'A', 1)]", "it gave a list"),
        ("Output([(0, np.nan, 'A', 1)])", "not finite"),
        ("Output([(0, 1, 'A', torch.tensor(np.inf))])", "not finite"),
        ("Output([], [(0, 1, np.nan)])", "not finite"),
        ("Output([(0, 1, 'B', 1)])", "the label 'B' is unknown. The classes are A"),
        ("Output([(0, 1, 1)])", r"is not \(start, end, label, score\)"),
        ("Output([(2, 1, 'A', 1)])", "ends before it starts"),
        ("Output([(0, 1, 0.9, 'A')])", "could not convert"),
    ],
)
def test_a_wrong_answer_is_named_with_its_video(run, answer, message):
    with pytest.raises(InputError, match=f"methods:Says.detect, on the video v1: .*{message}"):
        run("methods:Says", f"method.answer={json.dumps(answer)}")


def test_an_error_in_the_class_shows_its_traceback(data, tmp_path):
    arguments = (
        "reproduce",
        "custom",
        "--data",
        data,
        "--method",
        "methods:Says",
        "--set",
        "method.answer=open('nothing')",
    )
    done = tadbench(*arguments, status=1, traceback=True, cwd=tmp_path, env=WITH_METHODS)
    assert all(text in done.stderr for text in ('methods.py", line', "FileNotFoundError", "on the video v1"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Threshold", "MODULE:CLASS"),
        ("nowhere.models:A", "Cannot find the module"),
        ("methods:Nothing", "has no class Nothing"),
        ("methods:make_features", "not a class with a `detect`"),
        ("subprocess:Popen", "not a class with a `detect`"),
        ("venv.__main__:A", "MODULE:CLASS"),
    ],
)
def test_only_a_class_with_detect_is_built(run, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        run(name)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("inside", "name"), [(".", "run.theirs:A"), ("run", "theirs:A"), ("run", "wave:Error")])
def test_a_strangers_run_gets_no_code_run(run, data, tmp_path, monkeypatch, inside, name):
    folder = run().folder
    for file in ("run.json", "results.json"):
        write(folder / file, (folder / file).read_text().replace("methods:Threshold", name))
    for module in ("theirs", "wave"):
        write(folder / f"{module}.py", f"open({str(tmp_path / 'ran')!r}, 'w')\nclass A:\n    def detect(self): ...\n")
    monkeypatch.chdir(tmp_path / inside)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    report(folder, tmp_path / "report")
    compare({"theirs": folder}, data)
    for command in (detect, profile):
        with pytest.raises(InputError, match="lies in the run folder"):
            command(folder, data / "features/v1.npy")
    assert not (tmp_path / "ran").exists()
    assert len(detect(folder, data / "features/v1.npy", method=Threshold).detections) == 1


def test_a_method_that_saved_nothing_is_not_silently_left_untrained(run, data):
    with pytest.raises(InputError, match="asks for training data"):
        detect(run("methods:Forgetful").folder, data / "features/v1.npy")


def test_bad_videos_cost_only_themselves(reference, tmp_path):
    for seed, name in enumerate("ab"):
        write_video(tmp_path / f"data/{name}.mp4", Script(30, [], seed), 30)
    for name in ("broken", "spoilt"):
        shutil.copy(reference.parent / "cases/videos/damaged.mp4", tmp_path / f"data/{name}.mp4")
    videos = {"train": ["a", "broken", "gone"], "test": ["b", "spoilt"]}
    labels = "".join(f"{video},0,1,A,{subset}\n" for subset, own in videos.items() for video in own)
    write(tmp_path / "data/annotations.csv", "video,start,end,label,subset\n" + labels)
    results = reproduce("custom", tmp_path / "data", method=methods.Frames, out=tmp_path / "run").results
    assert json.loads((tmp_path / "run/weights/frames.json").read_text()) == {"a": 30}
    assert (sorted(results.untrained_on), list(results.unreadable)) == (["broken", "gone"], ["spoilt"])
    assert (results.detection, results.proposals.recall_at_AN.at(0.5)) == (None, 0.5)


def test_processes_share_the_test_videos_and_only_the_first_trains(run, data, tmp_path):
    arguments = "reproduce", "custom", "--data", data, "--method", "methods:Shared", "--set", *TIMING, "--seeds", "0,1"
    torchrun(2, *arguments, "--out", "two", cwd=tmp_path, env=WITH_METHODS)
    assert [path.name for path in tmp_path.glob("tested * in 1")] == ["tested v3 in 1"]
    assert found(tmp_path / "two/seed1") == found(run(seed=1).folder)


def test_seeds_give_one_report_with_mean_and_spread(run, tmp_path):
    done = run("methods:Lucky", seeds="0, 1,2")
    assert [(own.provenance.seed, own.detection.at(0.5)) for own in done.runs] == [(0, 1), (1, 0), (2, 1)]
    assert rows(done.folder / "tables/custom-generated.csv")[0]["0.5"] == "66.7 ± 57.7"
    assert len(report(done.folder, tmp_path / "again").groups[0]) == 3
    for options in ({"seeds": "0,0"}, {"seeds": "a"}, {"seeds": []}, {"seeds": [1], "seed": 2}, {"seed": -1}):
        with pytest.raises(InputError, match="--seed"):
            run(**options)


def test_folds_leave_each_value_out_in_turn_and_pool_the_scores(run, data, tmp_path):
    done = run(Threshold(), folds="subject")
    assert [seen for seen, *_ in calls("fit")] == [[f"v{n}" for n in range(6) if n % 3 != out] for out in range(3)]
    assert (done.results.folds, done.results.test_videos) == ({"0": 1, "1": 1, "2": 1}, 6)
    assert compare({"folds": done.folder}, data).methods[0].mAP == done.results.detection.mAP
    assert run(folds="subject", weights=done.folder, out="again").results.folds == done.results.folds
    for options, message in (
        ({}, "holds another run"),
        ({"folds": "person"}, "needs a column or key 'person'"),
        ({"weights": done.folder, "out": "other"}, "other folds"),
        ({"weights": done.folder / "folds/0", "folds": "subject", "out": "other"}, "Each fold needs weights"),
    ):
        with pytest.raises(InputError, match=message):
            run(**options)


def test_weights_are_tested_with_no_training_and_no_training_data(run, data, tmp_path):
    trained = run()
    calls("fit")
    for number in (0, 2, 4):
        (data / f"features/v{number}.npy").unlink()
    assert found(run(weights=trained.folder, out="a").folder) == found(trained.folder)
    for level, detections in (("1", 3), ("9", 0)):
        write(tmp_path / "level.json", level)
        results = run(weights=tmp_path / "level.json", out="b").results
        assert (results.detections, bool(results.supplied_weights)) == (detections, True)
    write(tmp_path / "other.json", "1")
    with pytest.raises(InputError, match=r"which holds other\.json"):
        run(weights=tmp_path / "other.json", out="c")
    assert not calls("fit")


@pytest.mark.parametrize("place", ["", "detector.safetensors"])
def test_the_cascades_weights_are_tested_with_their_own_recipe(tiny_run, small_sample, tmp_path, place):
    tasks, before = set(), contents(tiny_run.folder)
    options = {"weights": tiny_run.folder / place, "out": tmp_path, "progress": lambda task, *_: tasks.add(task)}
    done = reproduce("thumos14", small_sample, settings=["methods=[]"], **options)
    assert (found(done.folder), contents(tiny_run.folder)) == (found(tiny_run.folder), before)
    assert not [task for task in tasks if "Training" in task]
    with pytest.raises(InputError, match=r"trained with another frames\.size"):
        reproduce("thumos14", small_sample, recipe=TINY, settings=["frames.size=24"], **options)


def test_compare_and_report_set_a_method_beside_the_cascade(tiny_run, small_sample, tmp_path):
    class Everything:
        def detect(self, video):
            return methods.Output([(0, video.duration, "Kick", methods.torch.ones(1, 7) @ methods.torch.ones(7, 1))])

    mine = reproduce("thumos14", small_sample, method=Everything, out=tmp_path / "mine")
    files = tiny_run.folder / "detections.json"
    tadbench("compare", f"cascade={tiny_run.folder}", mine.folder, files, "--truth", small_sample, "--out", tmp_path)
    table = {row["Method"]: row for row in rows(tmp_path / "tables/cost-and-speed-generated.csv")}
    assert table.keys() == {"cascade", "mine"}
    assert float(table["mine"]["Multiply-adds (G)"]) == pytest.approx(2 * 7e-9)
    assert float(table["cascade"]["Frames a second"]) == round(tiny_run.results.profile.fps)
    assert all(
        text in (tmp_path / "figures/accuracy-against-cost-generated.svg").read_text() for text in ("mine", "Frames")
    )
    report([mine.folder, tiny_run.folder], tmp_path / "both")
    scores = {row["Method"]: row["0.5"] for row in rows(tmp_path / "both/tables/table-3-generated.csv")}
    assert scores.keys() >= {"Everything", "Cascade (tiny)"}


def test_a_wrong_stride_stops_the_run_and_one_bad_file_costs_one_video(run, data):
    with pytest.raises(InputError, match="a stride of about 10 would fit"):
        run("methods:Threshold", "features.stride=8")
    with pytest.raises(InputError, match="holds features, but this method reads video"):
        reproduce("custom", data, recipe=TINY)
    np.save(data / "features/v3.npy", np.full((30, 4), np.nan))
    assert run().results.unreadable == {"v3": "step 0 has a NaN or an infinity"}
    shutil.copy(data / "features/v0.npy", data / "features/v3.npy")
    with pytest.raises(InputError, match="same features as training videos: v3 = v0"):
        run()
