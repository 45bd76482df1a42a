"""The whole job with the real networks. These take minutes; `-m "not slow"` leaves them out."""

import json

import pytest
from helpers import tadbench

from tadbench.baselines.cascade import Cascade
from tadbench.baselines.imagenet import load_imagenet
from tadbench.baselines.learned import LearnedNetworks
from tadbench.baselines.recipe import load_recipe
from tadbench.baselines.weights import load_tensors
from tadbench.datasets.adapters import load_dataset
from tadbench.datasets.video import open_video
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
    found = {
        name: Cascade(recipe, networks).detect(open_video(data.files[name])).detections for name in data.test_videos
    }
    assert evaluate(as_segments(found), data.truth, subset="test").at(0.5) < 0.10


def test_the_paper_recipe_lowers_both_losses_and_fine_tunes_the_trunk(small_sample, tmp_path):
    settings = ["frames.size=32", "classifier.size=32", "classifier.steps=80", "detector.steps=20", "detector.batch=8"]
    results = reproduce("thumos14", small_sample, recipe="paper", settings=settings, out=tmp_path).results
    for losses in results.losses.values():
        assert sum(losses[-3:]) < 0.95 * sum(losses[:3])
    recipe = load_recipe("paper")
    trunk = LearnedNetworks(recipe, "A").detector.trunk
    load_imagenet(trunk, recipe.detector.weights)
    assert not load_tensors(tmp_path / "detector.safetensors")["trunk.conv1.weight"].equal(trunk.conv1.weight)


@pytest.mark.parametrize("recipe", ["quick", "fast"])
def test_real_video_is_learned_and_a_single_file_detected(reference, tmp_path, recipe):
    results = reproduce("custom", reference / "kth", recipe=recipe, settings=["methods=[]"], out=tmp_path).results
    assert not results.synthetic
    assert results.detection.at(0.5) >= 0.60
    assert results.proposals.recall_at_AN.at(0.5) >= 0.90
    found = detect(tmp_path, reference / "kth/videos/person07_walking_d2_uncomp.avi").detections
    best = sorted(sorted(found.rows(), key=lambda row: -row[4])[:4])
    assert [row[3] for row in best] == ["walking"] * 4
    assert [(row[1] + row[2]) / 2 for row in best] == pytest.approx([1.96, 9.38, 15.78, 23.26], abs=0.7)
