"""The whole job with the real networks. These take minutes; `-m "not slow"` leaves them out."""

import json

import numpy as np
import pytest
from helpers import flat, found, nearly, tadbench

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.imagenet import load_imagenet
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.pool import cut_into_pieces
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.method import TrainingSet, silent
from tadbench.baselines.training.devices import seeded
from tadbench.baselines.training.loop import Trainer
from tadbench.datasets.dataset import load_dataset
from tadbench.datasets.segments import pairwise_tiou
from tadbench.datasets.video.frames import open_video
from tadbench.harness import detect, evaluate, reproduce
from tadbench.harness.runs.assessment import as_segments

pytestmark = pytest.mark.slow


def test_training_solves_the_generated_sample_and_untrained_networks_do_not(tmp_path):
    alone = "--set", "methods=[]", "--set", "curves.sweep=[]"  # The tiny run has the other methods and the sweep.
    assert "GENERATED DATA" in tadbench("reproduce", "thumos14", *alone, cwd=tmp_path).stdout
    run = tmp_path / "runs/thumos14-sample-quick-seed0"
    assert json.loads((run / "results.json").read_text())["detection"]["mAP"][2] >= 0.80
    data, recipe = load_dataset("thumos14", run / "sample"), load_recipe("quick")
    networks = LearnedNetworks(recipe, data.truth.classes)
    load_imagenet(networks.detector.backbone, recipe.detector.weights)
    untrained = {
        name: Cascade(recipe, networks).detect(open_video(data.files[name])).detections for name in data.test_videos
    }
    assert evaluate(as_segments(untrained), data.truth, subset="test").at(0.5) < 0.10


@pytest.mark.parametrize(("name", "first_layer"), [("classifier", "conv1.weight"), ("detector", "trunk.conv1.weight")])
def test_the_paper_recipe_fits_a_batch_and_trains_the_first_layer(small_sample, tmp_path, name, first_layer):
    """One batch over and over, since a short training's loss depends much on which clips it happens to draw."""
    settings = ["frames.size=32", "classifier.size=32", "classifier.batch=8", "detector.batch=2", "device=cpu"]
    data, recipe = load_dataset("thumos14", small_sample), load_recipe("paper", settings=settings)
    networks, training = LearnedNetworks(recipe, data.truth.classes), TrainingSet(data.truth, data.inputs, 0, tmp_path)
    load_imagenet(networks.detector.backbone, recipe.detector.weights)
    with networks.task(name, cut_into_pieces(training, recipe, tmp_path, silent), training, tmp_path, silent) as task:
        trainer, batch, before = (
            Trainer(task, networks.device),
            task.draw(0),
            task.network.state_dict()[first_layer].clone(),
        )
        with seeded(0):
            losses = [trainer.step(step, batch) for step in range(20)]
    assert min(losses[-5:]) < 0.3 * losses[0]  # Four seeds gave 0.04 or less.
    assert not task.network.state_dict()[first_layer].equal(before)


def test_real_video_is_learned_and_a_single_file_detected(reference, tmp_path):
    """Which gait one action is called varies with the training, so the bars are on scores and places.

    Over five seeds, on one thread and two instruction sets, mAP was 0.84 or more and recall 1.
    """
    kth_run = reproduce(
        "custom", reference / "kth", recipe="fast", settings=["methods=[]", "curves.sweep=[]"], out=tmp_path
    )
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
