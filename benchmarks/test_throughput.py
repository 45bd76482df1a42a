"""Throughput on generated inputs, with the paper's networks untrained. `tox -e bench` runs these."""

import numpy as np
import pytest
from inputs import make_video, noisy_detections

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.decoding import Group, Vote, frame_nms
from tadbench.baselines.cascade.engines import Pass
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.pool import cut_into_pieces
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.method import TrainingSet, silent
from tadbench.baselines.training.loop import Trainer
from tadbench.datasets.formats.writing import write_segments
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import open_video
from tadbench.datasets.video.inputs import Inputs
from tadbench.harness import evaluate

# With a threshold of 0 the gate passes everything, so the work does not depend on the weights.
RECIPE = load_recipe("paper", settings=["candidates.threshold=0", "classifier.batch=2", "detector.batch=1"])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return open_video(make_video(tmp_path_factory.mktemp("video") / "generated.mp4", 1000))


@pytest.fixture(scope="module")
def networks():
    return LearnedNetworks(RECIPE, "ABCDE")


@pytest.fixture(scope="module")
def decoded(video, networks):
    """Starts a pass over frames that are decoded already."""
    chunks = list(video.head(256).chunks(112))
    return lambda: Pass(networks.engine, video.head(256), iter(chunks), 256)


def test_decoding(holds_its_speed, video):
    holds_its_speed(lambda: sum(map(len, video.chunks(112))))


def test_coarse_stage(holds_its_speed, decoded):
    holds_its_speed(lambda: decoded().window_scores(256))


def test_fine_stage(holds_its_speed, decoded):
    holds_its_speed(lambda: decoded().frame_outputs(np.array([np.arange(0, 64, 2), np.arange(16, 80, 2)])))


def test_nms(holds_its_speed):
    rng, groups = np.random.default_rng(0), []
    for start, length, score in rng.uniform([0, 30, 0.5], [100_000, 300, 1], (5000, 3)).tolist():
        votes = [Vote(int(start) + frame, start, start + length, score) for frame in range(16)]
        groups.append(Group(start, start + length, score, votes))
    holds_its_speed(lambda: frame_nms(groups, RECIPE.decoding))


def test_end_to_end(holds_its_speed, video, networks):
    holds_its_speed(lambda: Cascade(RECIPE, networks).detect(video.head(128)))


@pytest.mark.parametrize("network", ["classifier", "detector"])
def test_training_step(holds_its_speed, video, tmp_path, network):
    truth = Truth.of("", "custom", [(video.name, 5, 9, "A")], {video.name: "train"})
    training, networks = TrainingSet(truth, Inputs({video.name: video.path}), 0, tmp_path), LearnedNetworks(RECIPE, "A")
    with networks.task(
        network, cut_into_pieces(training, RECIPE, tmp_path, silent), training, tmp_path, silent
    ) as task:
        trainer = Trainer(task, networks.device)
        holds_its_speed(lambda: trainer.step(0, task.draw(0)))


def test_scoring(holds_its_speed, tmp_path):
    spans = [(f"v{video}", 20 * at, 20 * at + 9, f"c{video % 20}") for video in range(200) for at in range(15)]
    truth = Truth.of("", "custom", spans, {span[0]: "test" for span in spans})
    write_segments(noisy_detections(truth, 1000), tmp_path / "detections.json")
    holds_its_speed(lambda: evaluate(tmp_path / "detections.json", truth))
