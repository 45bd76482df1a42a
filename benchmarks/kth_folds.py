"""A recipe's pooled score on KTH's training persons, each tested by networks that never saw them.

python benchmarks/kth_folds.py KTH_FOLDER RECIPE [KEY=VALUE...]

This is the score to choose settings by. The test person is not used.
"""

import sys
import tempfile
from pathlib import Path

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.method import TrainingSet, silent
from tadbench.datasets.benchmarks.adapters import load_dataset
from tadbench.datasets.video.frames import open_video
from tadbench.harness import evaluate, recall
from tadbench.harness.inference import as_segments
from tadbench.harness.runs.assessment import proposals_of

LEFT_OUT = (("01", "14"), ("04", "15", "16"), ("20", "21", "23", "25"))

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, recipe = load_dataset("custom", sys.argv[1]), load_recipe(sys.argv[2], "custom", sys.argv[3:])
    truth, outputs = data.truth.subset("train"), {}
    with tempfile.TemporaryDirectory() as scratch:
        for persons in LEFT_OUT:
            held_out = [video for video in truth.videos if video.removeprefix("person")[:2] in persons]
            cascade = Cascade(recipe, LearnedNetworks(recipe, truth.classes), curves=True)
            training = TrainingSet(truth.without(held_out), data.files, 0, Path(scratch, "cache"))
            cascade.fit(training, Path(scratch, persons[0]), silent)
            outputs |= {video: cascade.detect(open_video(data.files[video], video)) for video in held_out}
    scores = evaluate(as_segments({video: own.detections for video, own in outputs.items()}), truth, tiou=0.5)
    print(f"mAP@0.5 {scores.mAP[0]:.3f}, recall {recall(proposals_of(outputs), truth).recall_at_AN.at(0.5):.3f}")
    print(scores.AP)
