"""The tuned engine against the literal one, and the operation counts, which depend on no machine."""

import numpy as np
import pytest
import torch
from helpers import load_networks
from msgspec.structs import replace
from torch.utils.flop_counter import FlopCounterMode

from tadbench.baselines.cascade import cascade
from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.output import Work
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.training.devices import seeded
from tadbench.datasets.video.frames import open_video
from tadbench.harness.claims.cost import cost, count_networks


@pytest.fixture(scope="module")
def video(small_sample):
    return open_video(small_sample / "test/video_test_0000001.mp4")


def networks(recipe, *settings):
    """Untrained, but with batch norms that do something and a last layer that gives logits of some size."""
    made = LearnedNetworks(load_recipe(recipe, settings=settings), "AB")
    with torch.no_grad(), seeded(0):
        for layer in (*made.classifier.modules(), *made.detector.modules()):
            if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                for values, low in ((layer.running_mean, -0.5), (layer.running_var, 0.5), (layer.bias, -0.5)):
                    values.uniform_(low, low + 1)
        made.classifier.conv1.weight.normal_(std=0.1)
        made.classifier.fc.weight.mul_(20)
    return made


def logits(made, video):
    with made.read(video, 8192) as reading:
        reading.window_scores(len(video))
        assert reading.gate.scored.all()
        return reading.gate.logits


@pytest.mark.parametrize("frames", [1, 9, 32, 33, 129, 700])
@pytest.mark.parametrize("samples", [32, 16, 8])
def test_tuned_gives_the_literal_logits(video, frames, samples):
    settings = f"windows.samples={samples}", "detector.stages=0"
    literal, tuned = (
        logits(networks("quick", *settings, f"engine={e}"), video.head(frames)) for e in ("literal", "tuned")
    )
    assert np.abs(literal).max() > 0.1
    np.testing.assert_allclose(tuned, literal, atol=1e-4, rtol=0)


def test_both_stages_agree_at_the_papers_size(video):
    answers, frames = [], np.array([np.arange(-8, 56, 2), np.arange(0, 128, 4)])
    for settings in (["engine=literal"], [], ["precision=bf16"]):
        made = networks("paper", *settings)
        with made.read(video.head(100), 8192) as reading:
            fine = [np.column_stack([o.action, o.classes, o.distances]) for o in reading.frame_outputs(frames)]
        answers.append(np.concatenate([logits(made, video.head(100)).ravel(), np.ravel(fine)]))
    np.testing.assert_allclose(answers[1], answers[0], atol=1e-4, rtol=0)
    assert 1e-4 < np.abs(answers[2] - answers[0]).max() < 0.2


def same(first, second):
    assert first
    assert [row[2] for row in first] == [row[2] for row in second]
    np.testing.assert_allclose(*([(*row[:2], row[3]) for row in rows] for rows in (first, second)), atol=1e-3)


def test_trained_engines_give_the_same_detections(tiny_run, video):
    loaded = [load_networks(tiny_run.folder, engine) for engine in ("literal", "tuned")]
    same(*(Cascade(made.recipe, made).detect(video).detections for made in loaded))


@pytest.mark.parametrize("engine", ["literal", "tuned"])
def test_a_short_memory_changes_nothing(tiny_run, video, monkeypatch, engine):
    made = load_networks(tiny_run.folder, engine)
    recipe = made.recipe.updated({"windows.lengths": [32, 64], "candidates.longest": 96})
    made.recipe = recipe
    found = []
    for block in (100_000, 50):
        monkeypatch.setattr(cascade, "BLOCK", block)
        found.append(Cascade(recipe, made).detect(video).detections)
    same(*found)


@pytest.fixture(scope="module")
def paper():
    made = LearnedNetworks(load_recipe("paper"), [str(number) for number in range(20)])
    return made, *count_networks(made)


def test_the_counts_are_those_worked_out_by_hand(paper):
    _, classifier, detector = paper
    assert classifier.parameters == 904_242
    assert classifier.layers[0].multiply_adds == (32 * 56 * 56) * 16 * (3 * 3 * 7 * 7)
    assert (round(classifier.multiply_adds / 1e9, 2), round(detector.multiply_adds / 1e9, 1)) == (1.01, 26.4)
    assert "aten::max_pool3d" in classifier.uncounted


def counted_by_torch(job):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        job()
    return counter.get_total_flops() / 2


def test_fvcore_agrees_with_torchs_own_counter(paper):
    made, classifier, detector = paper
    clip = torch.zeros(1, 32, 3, 112, 112)
    # fvcore also counts the batch norms and average pools, which are about 1% of the work.
    assert 1 < classifier.multiply_adds / counted_by_torch(lambda: made.classifier.eval()(clip)) < 1.01
    assert 1 < detector.multiply_adds / counted_by_torch(lambda: made.detector.eval()(clip, torch.ones(1))) < 1.01


def test_the_tuned_stem_sees_each_frame_once(video, monkeypatch):
    made, seen = networks("quick", "detector.stages=0"), []
    taps = made.engine.stem.taps
    monkeypatch.setattr(made.engine.stem, "taps", lambda frames: seen.append(len(frames)) or taps(frames))
    logits(made, video)
    assert sum(seen) == len(video)


def test_the_equations_give_the_papers_saving_as_printed_and_less_as_corrected(paper):
    light, heavy = replace(paper[1], multiply_adds=9007), replace(paper[2], multiply_adds=16021)
    counts = cost(light, heavy, Work(1024, 200, 200, 10), 2, 0.7)
    savings = [(f.Cdec - f.Cour) / f.windows / 100 for f in (counts.printed, counts.corrected, counts.measured)]
    assert savings == pytest.approx([85.13, 22.08, 160.21 * 0.95 - 90.07], abs=0.005)
    assert (counts.printed.windows, counts.break_even_pass_rate) == (33, pytest.approx(1 - 90.07 / 160.21))
