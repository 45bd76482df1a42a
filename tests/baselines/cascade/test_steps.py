"""The cascade's steps, one by one and then together with the labels for networks."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tadbench.baselines.cascade.decoding import FrameOutputs, Group, Vote, decode, frame_nms, locality_aware_nms
from tadbench.baselines.cascade.methods import METHODS
from tadbench.baselines.cascade.networks import Prediction, detection_loss
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.cascade.windows import add_context, confidence, sample_frames, sliding_windows, watershed
from tadbench.datasets.video.frames import Video
from tadbench.harness import InputError, evaluate, read_truth
from tadbench.harness.runs.assessment import as_segments

PAPER = load_recipe("paper")


def test_windows_move_by_a_quarter_and_reach_the_end():
    assert sliding_windows(50, (32, 64, 128)).tolist() == [[0, 32], [8, 40], [16, 48], [24, 56], [0, 64]]
    assert sliding_windows(9, (32, 64)).tolist() == [[0, 32]]
    assert len(sliding_windows(100_000, PAPER.windows.lengths)) / 100_000 == pytest.approx(0.242, abs=0.001)
    assert sample_frames(np.array([[16, 80]]), 32).tolist() == [list(range(16, 80, 2))]


def test_a_frames_confidence_is_the_best_window_over_it():
    assert confidence(np.array([0.1, 0.9, 0.2])).tolist() == [0.1, 0.9, 0.9, 0.9, 0.9, 0.2]


def test_the_watershed_bridges_a_gap_only_within_the_tolerance():
    cells = np.array([1] * 10 + [0] + [1] * 10 + [0] * 5 + [1] * 3)
    assert watershed(cells, 0.5, 0.1, 100) == [(0, 21), (26, 29)]
    assert watershed(cells, 0.5, 0.3, 100) == [(0, 29)]
    assert watershed(cells, 0.5, 0.0, 8) == [(0, 8), (8, 10), (11, 19), (19, 21), (26, 29)]


@given(st.integers(0, 5000), st.integers(32, 2048))
def test_context_lies_on_both_sides(start, length):
    ((first, last),) = add_context(np.array([[start, start + length]]), 0.5, 32)
    assert 0.25 * length <= min(start - first, last - start - length)
    assert last - first <= 3.2 * length


def outputs(first, last):
    action = np.zeros(32)
    action[first:last] = 0.8
    distances = np.stack([np.arange(32) - 7.0, 21.0 - np.arange(32)], axis=1)
    return FrameOutputs(np.arange(100, 164, 2), action, np.full((32, 1), 0.5), distances)


def test_short_candidates_use_runs_and_long_ones_distances():
    ((*short, _),), ((*long, _),) = (
        decode(outputs(10, 20), 0, is_long, 999, PAPER.decoding) for is_long in (False, True)
    )
    assert short == pytest.approx([119.5, 139.5, 0.4])
    assert long == pytest.approx([114.5, 142.5, 0.4])


def test_a_run_that_reaches_the_edge_is_ranked_down_unless_the_video_ends_there():
    assert decode(outputs(20, 32), None, False, 999, PAPER.decoding)[0].score == pytest.approx(0.08)
    assert decode(outputs(20, 32), None, False, 163, PAPER.decoding)[0].score == pytest.approx(0.8)


def test_frames_merge_by_score_and_weak_ones_are_filtered():
    votes = [Vote(5, 0, 10, 0.9), Vote(6, 4, 14, 0.6), Vote(7, 0, 20, 0.1), Vote(50, 40, 60, 0.5)]
    groups = [Group(*vote[1:], [vote]) for vote in votes]
    assert np.allclose([group[:3] for group in frame_nms(groups, PAPER.decoding)], [(1.6, 11.6, 0.75), (40, 60, 0.5)])
    assert [len(group.votes) for group in locality_aware_nms(votes, 0.35)] == [3, 1]


def test_the_regression_loss_is_minus_log_tiou():
    sure, yes = torch.full((1, 1, 1), 50.0), torch.ones(1, 1, dtype=torch.bool)
    prediction = Prediction(sure[0], sure, torch.tensor([[[1.0, 3.0]]]))
    loss = detection_loss(prediction, yes, yes[None], torch.tensor([[[2.0, 2.0]]]), yes, PAPER.detector)
    assert loss.item() == pytest.approx(-math.log(3 / 5), abs=1e-5)


def test_the_oracle_reaches_090_on_the_real_thumos14_labels(reference):
    truth = read_truth(reference / "thumos14").subset("test")
    about = pd.read_csv(reference / "thumos14/meta/turn_fps_frames.csv", index_col="video")
    oracle = METHODS["oracle"](PAPER, None, truth)
    videos = [Video.regular(name, about.frames[name], about.fps[name]) for name in truth.videos]
    assert (
        evaluate(as_segments({video.name: oracle.detect(video).detections for video in videos}), truth).by_kit().at(0.5)
        >= 0.90
    )


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ("thumos14", (850, 6000, 1500, 0.55, 0.35)),
        ("activitynet", (1500, 11000, 2600, 0.37, 0.25)),
        ("mpii-cooking", (850, 6000, 1500, 0.5, 0.4)),
    ],
)
def test_the_paper_recipe_has_the_papers_settings(dataset, expected):
    recipe = load_recipe("paper", dataset)
    coarse, fine = recipe.classifier, recipe.detector
    assert (
        coarse.decay_every,
        fine.steps,
        fine.decay_every,
        recipe.candidates.threshold,
        recipe.decoding.nms_threshold,
    ) == expected
    assert (coarse.steps, coarse.batch, fine.frozen) == (3000, 32, False)
    assert {(own.optimizer, own.learning_rate, own.momentum) for own in (coarse, fine)} == {("sgd", 0.01, 0.9)}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("classifier.step=1", "nearest is 'classifier.steps'"),
        ("candidates.threshold=2", "<= 1.0 for candidates.threshold"),
        ("classifier.steps=many", "Expected `int`"),
        ("windows.lengths=[30]", "multiple of `samples`"),
        ("steps", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        load_recipe("quick", settings=[setting])
