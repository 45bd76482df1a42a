"""Finding features, placing their steps in time, and checking them."""

import json
import shutil

import numpy as np
import pytest
from helpers import tadbench
from methods import TIMING, make_features
from safetensors.numpy import save_file

from tadbench.datasets.dataset import load_dataset
from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.files import write
from tadbench.datasets.strides import common_fault
from tadbench.datasets.synthetic.scene import write_video
from tadbench.datasets.synthetic.script import Script
from tadbench.datasets.video.features import Layout, map_features
from tadbench.datasets.video.inputs import Reading
from tadbench.harness import InputError, check_data, read_truth

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)


def reading(**layout):
    return Reading("auto", Layout(**layout))


def test_every_format_gives_the_same_array_and_a_npy_is_mapped(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.savez_compressed(tmp_path / "a.npz", feats=VALUES, fps=30)
    save_file({"rgb": VALUES}, tmp_path / "a.safetensors")
    assert all((map_features(path) == VALUES).all() for path in tmp_path.iterdir())
    mapped = map_features(tmp_path / "a.npy")
    mapped[:] = 0
    assert isinstance(mapped.base, np.memmap)
    assert (map_features(tmp_path / "a.npy") == VALUES).all()


def test_a_file_that_is_no_table_of_numbers_is_named(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    np.save(tmp_path / "flat.npy", VALUES.ravel())
    np.savez(tmp_path / "two.npz", rgb=VALUES, flow=VALUES)
    write(tmp_path / "cut.npy", (tmp_path / "flat.npy").read_bytes()[:-9])
    write(tmp_path / "cut.npz", (tmp_path / "two.npz").read_bytes()[:-9])
    for name in ("empty.npy", "empty.safetensors"):
        write(tmp_path / name, "")
    causes = {
        "pickle": "no plain array",
        "flat": r"shape \(12,\)",
        "two": "rgb, flow",
        "cut": "cut off",
        "empty": "cut",
    }
    for path in tmp_path.iterdir():
        with pytest.raises(UnreadableVideo, match=causes[path.stem]):
            map_features(path)


def test_a_benchmarks_features_lie_at_any_depth_and_each_video_has_its_own_rate(reference, tmp_path):
    for subset in ("annotation_val", "annotation_test"):
        (tmp_path / subset).symlink_to(reference / "thumos14" / subset)
    (tmp_path / "a/i3d").mkdir(parents=True)
    for name in ("video_test_0000004", "v_video_test_0000950"):
        np.save(tmp_path / f"a/i3d/{name}.npy", VALUES)
    inputs = load_dataset("thumos14", tmp_path, reading(stride=4, window=16)).inputs
    assert inputs.open("video_test_0000004").seconds([0, 3]) == pytest.approx([8 / 30, 20 / 30])
    assert inputs.open("video_test_0000950").seconds([0, 3]) == pytest.approx([8 / 25, 20 / 25])


def test_without_a_stride_the_steps_are_spread_over_the_duration(tmp_path):
    opened = load_dataset("custom", make_features(tmp_path), reading()).inputs.open("v0")
    assert opened.seconds([-0.5, 14.5, 29.5]) == pytest.approx([0, 5, 10])
    assert opened.positions(5) == pytest.approx(14.5)


def test_the_rate_comes_from_the_recipe_or_from_the_video_beside_the_features(tmp_path):
    write(tmp_path / "annotations.csv", "video,start,end,label,subset\na,0,1,A,test\n")
    np.save(tmp_path / "a.npy", VALUES)
    with pytest.raises(InputError, match=r"Set features\.fps"):
        load_dataset("custom", tmp_path, reading(stride=10)).inputs.open("a")
    assert load_dataset("custom", tmp_path, reading(stride=10, fps=10)).inputs.open("a").duration == 4
    write_video(tmp_path / "a.mp4", Script(40, [], 0), 20)
    opened = load_dataset("custom", tmp_path, reading(stride=10)).inputs.open("a")
    assert (opened.seconds(1), sum(map(len, opened.chunks(8)))) == (pytest.approx(0.75), 40)
    assert load_dataset("custom", tmp_path, reading()).inputs.kind == "video"


@pytest.mark.parametrize("timing", [TIMING, []], ids=["stride", "no stride"])
def test_data_check_names_each_kind_of_fault(tmp_path, timing):
    folder = make_features(tmp_path, 7) / "features"
    assert check_data("custom", tmp_path, settings=timing).problems == []
    values = np.load(folder / "v0.npy")
    (folder / "v0.npy").unlink()
    np.save(folder / "v1.npy", values[:, :3])
    np.save(folder / "v2.npy", np.where(values > 1, np.inf, values))
    np.save(folder / "v3.npy", values[::2])
    options = [word for setting in timing for word in ("--set", setting)]
    checked = json.loads(tadbench("data", "check", "custom", "--data", tmp_path, *options, "--json", status=3).stdout)
    expected = [("missing", "v0"), ("wrong_width", "v1"), ("not_finite", "v2"), ("wrong_length", "v3")]
    assert [(problem["code"], problem["video"]) for problem in checked["problems"]] == expected


def test_a_wrong_stride_is_found_in_every_file(tmp_path):
    layout, *each = check_data("custom", make_features(tmp_path), settings=["features.stride=12"]).problems
    assert [(own.code, "about 10 would fit" in own.detail) for own in each] == [("wrong_length", True)] * 6
    assert layout.code == "wrong_layout"


@pytest.mark.parametrize("labels", ["official", "with durations"])
def test_a_wrong_stride_is_found_on_thumos14(reference, tmp_path, labels):
    converted = reference / "thumos14/conversions/opentad_thumos_14_anno.json.gz"
    truth, strides = read_truth(converted), {4: False, 6: True, 3: True}
    for subset in ("annotation_val", "annotation_test"):
        (tmp_path / subset).symlink_to(reference / "thumos14" / subset)
    (tmp_path / "annotations.json.gz").symlink_to(converted)
    rates = load_dataset("thumos14", tmp_path).truth.rates
    for video, seconds in truth.durations.items():
        np.save(tmp_path / video, np.zeros((int(seconds * rates.get(video, 30) / 4) - 3, 1), np.uint8))
    name, strides = ("thumos14", strides) if labels == "official" else ("custom", strides | {4.12: True})
    layouts = {stride: reading(stride=stride, window=16, fps=30) for stride in strides}
    assert {s: bool(common_fault(load_dataset(name, tmp_path, own))) for s, own in layouts.items()} == strides


def test_folds_follow_a_column_as_people_fill_it_in(tmp_path):
    rows = "a;0;1;A;Anna\na;2;3;A;\nb;0;1;A;anna\nc;0;1;A;../10\nd;0;1;A;\ne;0;1;A;../9\n"
    write(tmp_path / "annotations.csv", "Video;Start;End;Label;Subject\n" + rows)
    folds = load_dataset("custom", tmp_path, folds="subject").folds
    assert [(fold.name, fold.test) for fold in folds] == [("../9", ["e"]), ("../10", ["c"]), ("Anna", ["a", "b"])]
    assert all("d" in fold.train for fold in folds)
    write(tmp_path / "annotations.csv", "video;start;end;label;subject\n" + rows + "a;4;5;A;Ben\n")
    with pytest.raises(InputError, match="line 8: a already has the subject 'Anna'"):
        load_dataset("custom", tmp_path, folds="subject")


def test_mpiis_own_folds_are_seven_of_those_by_subject(reference, tmp_path):
    shutil.copy(reference / "mpii_cooking/detectionGroundtruth-1-0.csv", tmp_path)
    own, every = (load_dataset("mpii-cooking", tmp_path, folds=column).folds for column in (None, "subject"))
    assert (len(own), len(every), all(fold in every for fold in own)) == (7, 12, True)
