"""Section 4.5 for one run: the cascade's cost, its speed stage by stage, and what its gate loses."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.output import CascadeOutput, Work
from tadbench.baselines.method import Progress, Proposal
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_json
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import open_video
from tadbench.datasets.video.inputs import Input, Inputs
from tadbench.harness.metrics.scoring import evaluate
from tadbench.harness.runs.assessment import Scorer, as_segments
from tadbench.harness.runs.profiling import measure
from tadbench.reports.results import Cost, GatePoint, Profile, Results

from .cost import cost, count_networks, multiply_adds


class _Clocked(Cascade):
    """Keeps the work and the time of the videos since `lap` was last called."""

    work, seconds = Work(), 0.0

    def detect(self, video: Input) -> CascadeOutput:
        started = time.perf_counter()
        output = super().detect(video)
        self.work, self.seconds = self.work + output.work, self.seconds + time.perf_counter() - started
        return output


def profile_stages(
    networks: LearnedNetworks,
    inputs: Inputs,
    repeats: int,
    synthetic: bool,
    progress: Progress,
    most_frames: int | None,
) -> Profile:
    """Time the cascade from file to detections, and each of its stages. Decoding is timed alone."""
    recipe, cascade, works = networks.recipe, _Clocked(networks.recipe, networks), []

    def lap() -> dict[str, float]:
        clock, started = networks.engine.seconds, time.perf_counter()
        for video in map(open_video, inputs.files.values()):
            for _ in video.head(most_frames or len(video)).resampled(recipe.rate).chunks(recipe.frames.size):
                pass
        stages = {"decode": time.perf_counter() - started, "coarse": clock["coarse"], "fine": clock["fine"]}
        stages["postprocess"] = cascade.seconds - sum(clock.values())
        works.append(cascade.work)
        clock.clear()
        cascade.work, cascade.seconds = Work(), 0.0
        return stages

    measured = measure(cascade, inputs, recipe.device, repeats, synthetic, progress, most_frames, lap)
    counts = cost(*count_networks(networks), works[0], len(recipe.windows.lengths), recipe.windows.positive_tiou)
    spent = multiply_adds(counts, works[0].classified, works[0].refined)
    return replace(measured, multiply_adds=spent, cost=counts, engine=recipe.engine, precision=recipe.precision)


def add_costs(results: Results, scorer: Scorer, networks: LearnedNetworks) -> None:
    """Each method's multiply-adds over the test set, the gate's sweep, and its candidates in the timeline."""
    recipe, outputs = networks.recipe, scorer.outputs[scorer.first]
    work = {name: sum((output.work for output in own.values()), Work()) for name, own in scorer.outputs.items()}
    counted = results.profile.cost if results.profile else None
    both = (counted.classifier, counted.detector) if counted else count_networks(networks)
    results.cost = cost(*both, work[scorer.first], len(recipe.windows.lengths), recipe.windows.positive_tiou)
    results.multiply_adds = multiply_adds(results.cost, work[scorer.first].classified, work[scorer.first].refined)
    results.gate = _gate(outputs, recipe.candidates.threshold, scorer, results.cost)
    for name, method in results.methods.items():
        method.multiply_adds = multiply_adds(results.cost, work[name].classified, work[name].refined)
    if "oracle" in results.methods:
        results.methods["oracle"].multiply_adds = None
    if shown := results.timeline:
        coarse = [(start, end, "") for start, end, _ in outputs[shown.video].candidates if start < shown.seconds[1]]
        truth, fine = shown.rows.values()
        shown.rows = {"Truth": truth, "Coarse": coarse, "Fine": fine}


def _gate(outputs: Mapping[str, CascadeOutput], threshold: float, scorer: Scorer, counts: Cost) -> list[GatePoint]:
    """Accuracy and cost at the recipe's watershed threshold and at those of the sweep."""
    levels = {threshold: {video: (own.candidates, own.detections or []) for video, own in outputs.items()}}
    for video, output in outputs.items():
        for variant in output.sweep:
            levels.setdefault(variant.threshold, {})[video] = variant.candidates, variant.detections
    points = []
    for level, found in sorted(levels.items()):
        candidates = {video: pair[0] for video, pair in found.items()}
        count = sum(map(len, candidates.values()))
        detections = as_segments({video: pair[1] for video, pair in found.items()})
        score = evaluate(detections, scorer.truth, protocol=scorer.protocol, tiou=0.5)
        spent = multiply_adds(counts, int(counts.measured.windows), count)
        points.append(GatePoint(level, count, spent, recall_lost(candidates, scorer.truth), score.mAP[0]))
    return points


def recall_lost(candidates: Mapping[str, list[Proposal]], truth: Truth) -> float:
    """The share of instances of which no candidate covers half, so that the detector never gets a fair look."""
    lost = [
        all(min(end, last) - max(start, first) < (end - start) / 2 for first, last, _ in candidates.get(video, []))
        for video, start, end, _, _ in truth.instances.rows()
    ]
    return float(np.mean(lost))


def losses(folder: Path) -> dict[str, list[float]]:
    """Each training's mean loss over each tenth of its steps."""
    steps = {}
    for path in sorted(folder.glob("*.training.json")):
        with suppress(InputError):  # A damaged log is not worth the result.
            steps[path.name.split(".")[0]] = read_json(path, dict[str, list[float]]).get("loss", [])
    return {n: [float(p.mean()) for p in np.array_split(own, min(10, len(own)))] for n, own in steps.items() if own}
