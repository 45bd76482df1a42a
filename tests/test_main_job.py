"""The whole job with the real networks. These take minutes; `-m "not slow"` leaves them out."""

import json

import numpy as np
import pytest
from helpers import flat, found, nearly, tadbench

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.imagenet import load_imagenet
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.training.weights import load_tensors
from tadbench.datasets.benchmarks.adapters import load_dataset
from tadbench.datasets.segments import pairwise_tiou
from tadbench.datasets.video.frames import open_video
from tadbench.harness import detect, evaluate, reproduce
from tadbench.harness.inference import as_segments

pytestmark = pytest.mark.slow


def test_training_solves_the_generated_sample_and_untrained_networks_do_not(tmp_path):
    assert "GENERATED DATA" in tadbench("reproduce", "thumos14", cwd=tmp_path).stdout
    run = tmp_path / "runs/thumos14-sample-quick-seed0"
    assert json.loads((run / "results.json").read_text())["detection"]["mAP"][2] >= 0.80
    data, recipe = load_dataset("thumos14", run / "sample"), load_recipe("quick")
    networks = LearnedNetworks(recipe, data.truth.classes)
    load_imagenet(networks.detector.trunk, recipe.detector.weights)
    untrained = {
        name: Cascade(recipe, networks).detect(open_video(data.files[name])).detections for name in data.test_videos
    }
    assert evaluate(as_segments(untrained), data.truth, subset="test").at(0.5) < 0.10


def test_the_paper_recipe_lowers_both_losses_and_fine_tunes_the_trunk(small_sample, tmp_path):
    settings = ["frames.size=32", "classifier.size=32", "classifier.steps=80", "detector.steps=20", "detector.batch=8"]
    results = reproduce("thumos14", small_sample, recipe="paper", settings=settings, out=tmp_path).results
    for losses in results.losses.values():
        assert sum(losses[-3:]) < 0.95 * sum(losses[:3])
    recipe = load_recipe("paper")
    trunk = LearnedNetworks(recipe, "A").detector.trunk
    load_imagenet(trunk, recipe.detector.weights)
    assert not load_tensors(tmp_path / "detector.safetensors")["trunk.conv1.weight"].equal(trunk.conv1.weight)


@pytest.fixture(scope="module")
def kth_run(reference, tmp_path_factory):
    settings = ["methods=[]", "curves.sweep=[]"]
    return reproduce("custom", reference / "kth", recipe="fast", settings=settings, out=tmp_path_factory.mktemp("kth"))


def test_real_video_is_learned_and_a_single_file_detected(reference, kth_run):
    """Which gait a single action is called varies with the training. Where the actions lie does not."""
    results, name = kth_run.results, "person07_walking_d2_uncomp"
    assert not results.synthetic
    assert results.detection.at(0.5) >= 0.60
    assert results.proposals.recall_at_AN.at(0.5) >= 0.90
    alone = detect(kth_run.folder, reference / f"kth/videos/{name}.avi", kth_run.folder / "alone/detections.json")
    assert flat(found(kth_run.folder / "alone")) == nearly({name: found(kth_run.folder)[name]})
    walks = np.array([[0, 3.92], [7.40, 11.36], [13.64, 17.92], [21.08, 25.44]])
    overlaps = pairwise_tiou(alone.detections.spans, walks)
    assert overlaps[:4].max(axis=1).min() > 0.3
    assert overlaps[alone.detections.with_labels(["walking"])].max(axis=0).min() > 0.3
