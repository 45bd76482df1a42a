"""From every method's saved outputs to `results.json` and the report."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from tadbench.baselines.cascade.imagenet import RANDOM
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.method import Detection, Output, Progress, Proposal, Work
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_json, write, write_json
from tadbench.datasets.formats.results import as_json
from tadbench.datasets.segments import Segments
from tadbench.datasets.truth import Truth
from tadbench.harness.claims.cost import cost, count_networks, multiply_adds
from tadbench.harness.claims.departures import changed_settings, departures, is_papers_method
from tadbench.harness.claims.paper import join
from tadbench.harness.inference import as_segments
from tadbench.harness.metrics.proposals import recall
from tadbench.harness.metrics.scoring import evaluate
from tadbench.harness.timelines import run_timeline
from tadbench.reports.pages.reproduction import reproduction_page
from tadbench.reports.render.page import write_page
from tadbench.reports.results import Cost, GatePoint, MethodResult, Provenance, Results, Transfer
from tadbench.reports.scores import DetectionScores, RecallScores

from .folder import Answer
from .machine import hardware, versions
from .plan import Plan
from .privacy import public
from .profiling import measure

PROFILED_FRAMES = 3000
Outputs = Mapping[str, Output]
Answers = dict[str, dict[str, Answer]]
"""By "benchmark/method", then by video."""


class Scorer:
    """Scores on one data set's test videos, by that benchmark's own protocols."""

    def __init__(self, plan: Plan, benchmark: str, every: Answers) -> None:
        self.plan, self.benchmark, self.data = plan, benchmark, plan.data[benchmark]
        self.truth = self.data.truth.subset_holding(self.data.test_videos)
        answers = {
            method: {video: every[f"{benchmark}/{method}"][video] for video in self.data.test_videos}
            for method in plan.methods
        }
        self.outputs = {name: {v: a.output for v, a in own.items()} for name, own in answers.items()}
        self.unreadable = {v: a.unreadable for own in answers.values() for v, a in own.items() if a.unreadable}
        self.readable = [video for video in self.data.test_videos if video not in self.unreadable]
        work = {video: self.outputs[plan.methods[0]][video].work for video in self.readable}
        rates = {video: own.source_frames / own.duration for video, own in work.items()}
        durations = {video: own.duration for video, own in work.items()}
        self.truth = replace(self.truth, rates=dict.fromkeys(self.unreadable, 30.0) | rates, durations=durations)

    def detection(self, found: Segments, *, detailed: bool = False) -> DetectionScores:
        """mAP; if `detailed`, with intervals and the diagnosis."""
        scores = evaluate(found, self.truth, bootstrap=1000 * detailed, diagnose=detailed)
        scores.synthetic = self.plan.synthetic
        return scores

    def proposals(self, outputs: Outputs) -> RecallScores:
        """Class-blind recall. On THUMOS14 it is comparable with the published curves, but forgets no video."""
        protocol = "turn" if self.benchmark == "thumos14" else "activitynet"
        scores = recall(proposals_of(outputs), self.truth, protocol=protocol, every_video=True)
        scores.synthetic = self.plan.synthetic
        return scores

    def transfer(self) -> Transfer:
        """AR@100 on the videos with seen classes, and on those with unseen ones."""
        spans, found = self.truth.spans, proposals_of(self.outputs["coarse-only"])
        seen = spans.with_labels(self.plan.seen_classes(self.benchmark))
        parts = [self.truth.where(rows & (spans.label >= 0)) for rows in (seen, ~seen)]
        own = [found[found.in_videos(part.instances.compact().videos)] for part in parts]
        return Transfer(*(recall(rows, part).AR[-1] for rows, part in zip(own, parts, strict=True)))

    def detections(self, method: str) -> Segments | None:
        """A method's detections. Outside video-level scores, if given, label the cascade's own proposals."""
        outputs, scores = self.outputs[method], self.plan.video_scores
        if method == "coarse-only" or any(output.detections is None for output in outputs.values()):
            return None
        if method == "cascade" and scores:
            return as_segments(
                {video: fused(own.unpadded or [], scores.get(video, [])) for video, own in outputs.items()}
            )
        return as_segments({video: output.detections or [] for video, output in outputs.items()})

    def gate(self, counts: Cost) -> list[GatePoint]:
        """Accuracy and cost at the recipe's watershed threshold and at those of the sweep."""
        outputs, recipe = self.outputs["cascade"], self.plan.recipe
        levels = {recipe.candidates.threshold: {v: (o.candidates, o.detections or []) for v, o in outputs.items()}}
        for video, output in outputs.items():
            for variant in output.sweep:
                levels.setdefault(variant.threshold, {})[video] = variant.candidates, variant.detections
        points = []
        for level, found in sorted(levels.items()):
            candidates = {video: pair[0] for video, pair in found.items()}
            count = sum(map(len, candidates.values()))
            score = evaluate(as_segments({video: pair[1] for video, pair in found.items()}), self.truth, tiou=0.5)
            spent = multiply_adds(counts, int(counts.measured.windows), count)
            points.append(GatePoint(level, count, spent, recall_lost(candidates, self.truth), score.mAP[0]))
        return points

    def folds(self, found: Segments) -> dict[str, float]:
        """Each fold's own mAP at tIoU 0.5, where there are several."""
        parts = {fold.name: self.truth.only(fold.test) for fold in self.data.folds if fold.name}
        return {
            name: evaluate(found[found.in_videos(part.videos)], part, tiou=0.5).mAP[0]
            for name, part in parts.items()
            if len(part.instances)
        }


def proposals_of(outputs: Outputs) -> Segments:
    """One table of every video's proposals."""
    return as_segments({v: [(start, end, "", score) for start, end, score in o.proposals] for v, o in outputs.items()})


def fused(proposals: Iterable[Proposal], classes: list[tuple[str, float]]) -> list[Detection]:
    """Each proposal under each of the video's classes, with the product of their scores."""
    return [(start, end, label, score * weight) for start, end, score in proposals for label, weight in classes]


def recall_lost(candidates: Mapping[str, list[Proposal]], truth: Truth) -> float:
    """The share of instances of which no candidate covers half, so that the detector never gets a fair look."""
    lost = [
        all(min(end, last) - max(start, first) < (end - start) / 2 for first, last, _ in candidates.get(video, []))
        for video, start, end, _, _ in truth.instances.rows()
    ]
    return float(np.mean(lost))


def _losses(plan: Plan) -> dict[str, list[float]]:
    """Each training's mean loss over each tenth of its steps, in the first fold."""
    paths = sorted(plan.run.weights(plan.main.folds[0].name).glob("*.training.json"))
    losses = {}
    for path in paths:
        with suppress(InputError):  # A damaged log is not worth the result.
            losses[path.name.split(".")[0]] = read_json(path, dict[str, list[float]]).get("loss", [])
    return {n: [float(p.mean()) for p in np.array_split(own, min(10, len(own)))] for n, own in losses.items() if own}


def assess(
    plan: Plan,
    answers: Answers,
    networks: LearnedNetworks,
    untrained_on: dict[str, str],
    processes: int,
    progress: Progress,
) -> Results:
    """Score, profile and report. `results.json` is written last but for the report, so it marks a finished run."""
    scorers = {name: Scorer(plan, name, answers) for name in plan.benchmarks}
    scorer, method, recipe, folder = scorers[plan.benchmarks[0]], plan.methods[0], plan.recipe, plan.run.folder
    outputs, found = scorer.outputs[method], scorer.detections(method)
    results = Results(
        synthetic=plan.synthetic,
        dataset=plan.dataset,
        name=f"Cascade ({recipe.name})",
        comparable=plan.comparable,
        papers_method=is_papers_method(recipe),
        detection=None if found is None else scorer.detection(found, detailed=True),
        proposals=scorer.proposals(outputs),
        test_videos=sum(len(data.test_videos) for data in plan.data.values()),
        unreadable={video: cause for own in scorers.values() for video, cause in own.unreadable.items()},
        untrained_on=untrained_on,
        excluded=plan.excluded,
        fused_video_scores=plan.scores_file.name if plan.scores_file else None,
        losses=_losses(plan),
        settings=recipe.flat(),
        changed_settings=changed_settings(recipe, plan.dataset),
        departures=departures(recipe, plan.dataset),
        provenance=Provenance(
            command=plan.command,
            seed=plan.seed,
            precision=recipe.precision,
            engine=recipe.engine,
            hardware=hardware(networks.device),
            processes=processes,
            versions=versions(),
            label_hashes=dict(plan.label_hashes or {}),
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            imagenet_hash=None if (imagenet := plan.run.identity().imagenet) in ("", RANDOM) else imagenet,
        ),
    )
    if found is None:
        results.transfer = {name: own.transfer() for name, own in scorers.items()}
    else:
        results.detections, results.folds = len(found), scorer.folds(found)
        _add_costs(results, scorer, networks, progress)
        results.timeline = run_timeline(scorer.truth.only(scorer.readable), scorer.data.files, outputs, found)
        write(folder / "detections.json", as_json(found, plan.synthetic))
    write(folder / "proposals.json", as_json(proposals_of(outputs), plan.synthetic))
    results = public(results)
    paper = join([results])
    results.published, results.verdicts = paper.published, paper.verdicts
    write_json(folder / "results.json", results)
    write_page(reproduction_page(paper), folder, is_run=True)
    return results


def _add_costs(results: Results, scorer: Scorer, networks: LearnedNetworks, progress: Progress) -> None:
    plan, recipe = scorer.plan, scorer.plan.recipe
    work = {name: sum((own.work for own in outputs.values()), Work()) for name, outputs in scorer.outputs.items()}
    profiled, frames = [], 0
    for video in scorer.readable:
        if frames < PROFILED_FRAMES:
            profiled.append(scorer.data.files[video])
            frames += scorer.outputs["cascade"][video].work.source_frames
    if profiled:
        results.profile = measure(networks, profiled, 3, plan.synthetic, progress, PROFILED_FRAMES)
    counted = results.profile.cost if results.profile else None
    networks_counts = (counted.classifier, counted.detector) if counted else count_networks(networks)
    results.cost = cost(*networks_counts, work["cascade"], len(recipe.windows.lengths), recipe.windows.positive_tiou)
    results.gate = scorer.gate(results.cost)
    for name in plan.methods[1:]:
        found = scorer.detections(name)
        spent = None if name == "oracle" else multiply_adds(results.cost, work[name].classified, work[name].refined)
        detection = None if found is None else scorer.detection(found)
        results.methods[name] = MethodResult(detection, scorer.proposals(scorer.outputs[name]), spent)
