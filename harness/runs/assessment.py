"""From a method's answers to its scores, its profile and its provenance."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tadbench.baselines.method import Detection, Output, Progress, Proposal
from tadbench.baselines.recipes import flat
from tadbench.baselines.training.devices import choose_device
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.files import write
from tadbench.datasets.formats.writing import as_json
from tadbench.datasets.segments import Segments
from tadbench.harness.metrics.proposals import recall
from tadbench.harness.metrics.scoring import evaluate
from tadbench.reports.results import MethodResult, Provenance, Results
from tadbench.reports.scores import DetectionScores, RecallScores

from .folder import Answer
from .machine import hardware, versions
from .plan import Plan
from .testing import Tested
from .timeline import run_timeline

PROFILED_FRAMES = 3000
PROFILED_FEATURES = 10


class Scorer:
    """Scores on one data set's test videos, by that benchmark's own protocols. The run's own method is `first`."""

    def __init__(self, plan: Plan, benchmark: str, answers: Mapping[str, Mapping[str, Answer[Any]]]) -> None:
        self.plan, self.benchmark, self.data, self.first = plan, benchmark, plan.data[benchmark], next(iter(answers))
        videos, truth = self.data.test_videos, self.data.truth
        self.protocol = BENCHMARKS[benchmark].official_protocol if plan.setup.keeps_kit else None
        self.answers = {name: {video: own[video] for video in videos} for name, own in answers.items()}
        self.outputs = {name: {video: a.output for video, a in own.items()} for name, own in self.answers.items()}
        self.unreadable = {v: a.unreadable for own in self.answers.values() for v, a in own.items() if a.unreadable}
        self.readable = {video: own for video, own in self.answers[self.first].items() if video not in self.unreadable}
        self.truth = replace(
            truth.pooled(videos) if plan.options.folds else truth.subset_holding(videos),
            rates=dict.fromkeys(self.unreadable, 30.0) | {v: a.frames / a.duration for v, a in self.readable.items()},
            durations={video: own.duration for video, own in self.readable.items()},
        )

    def detections(self, method: str) -> Segments | None:
        """A method's detections. Outside video-level scores, if given, label the run's own proposals."""
        outputs, scores = self.outputs[method], self.plan.video_scores
        if method == self.first and scores:
            return as_segments({v: fused(own_proposals(own), scores.get(v, [])) for v, own in outputs.items()})
        if any(output.detections is None for output in outputs.values()):
            return None
        return as_segments({video: output.detections for video, output in outputs.items()})

    def proposals(self, method: str) -> Segments:
        """One table of a method's proposals."""
        rows = {v: own_proposals(o) if o.proposals is None else o.proposals for v, o in self.outputs[method].items()}
        return as_segments(
            {video: [(start, end, "", score) for start, end, score in own] for video, own in rows.items()}
        )

    def detection_scores(self, found: Segments | None, *, detailed: bool = False) -> DetectionScores | None:
        """mAP; if `detailed`, with intervals and the diagnosis."""
        if found is None:
            return None
        scores = evaluate(found, self.truth, protocol=self.protocol, bootstrap=1000 * detailed, diagnose=detailed)
        scores.synthetic = self.plan.synthetic
        return scores

    def recall_scores(self, method: str) -> RecallScores:
        """Class-blind recall, comparable with the benchmark's published curves, though it forgets no video."""
        protocol = BENCHMARKS[self.benchmark].recall_protocol
        scores = recall(self.proposals(method), self.truth, protocol=protocol, every_video=True)
        scores.synthetic = self.plan.synthetic
        return scores

    def folds(self, found: Segments) -> dict[str, float]:
        """Each fold's own mAP at tIoU 0.5, where there are several."""
        parts = {fold.name: self.truth.only(fold.test) for fold in self.data.folds if fold.name}
        return {
            name: evaluate(found[found.in_videos(part.videos)], part, protocol=self.protocol, tiou=0.5).mAP[0]
            for name, part in parts.items()
            if len(part.instances)
        }


def as_segments(detections: Mapping[str, Iterable[Detection]]) -> Segments:
    """One table from each video's detections."""
    return Segments.of([(video, *row) for video, rows in detections.items() for row in rows], list(detections))


def own_proposals(output: Output) -> list[Proposal]:
    """The proposals without any that only fill up the curves. Failing those, each detected span with its best score."""
    if (own := output.proposals if output.unpadded is None else output.unpadded) is not None:
        return own
    best: dict[tuple[float, float], float] = {}
    for start, end, _, score in output.detections or []:
        best[start, end] = max(score, best.get((start, end), score))
    return [(*span, score) for span, score in best.items()]


def fused(proposals: Iterable[Proposal], classes: list[tuple[str, float]]) -> list[Detection]:
    """Each proposal under each of the video's classes, with the product of their scores."""
    return [(start, end, label, score * weight) for start, end, score in proposals for label, weight in classes]


def assess(plan: Plan, tested: Tested, processes: int, progress: Progress) -> Results:
    """Score and profile, and write the run's detections and proposals."""
    setup, options, folder = plan.setup, plan.options, plan.run.folder
    scorers = {name: Scorer(plan, name, tested.answers[name]) for name in setup.benchmarks}
    scorer = scorers[setup.benchmarks[0]]
    first, *others = scorer.outputs
    found = scorer.detections(first)
    results = Results(
        method=setup.method,
        input=plan.main.inputs.kind,
        synthetic=plan.synthetic,
        dataset=options.dataset,
        name=setup.title,
        comparable=plan.comparable,
        papers_method=False,
        detection=scorer.detection_scores(found, detailed=True),
        proposals=scorer.recall_scores(first),
        methods={
            n: MethodResult(scorer.detection_scores(scorer.detections(n)), scorer.recall_scores(n)) for n in others
        },
        multiply_adds=sum(own.multiply_adds for own in scorer.readable.values()) if setup.counted else None,
        test_videos=sum(len(data.test_videos) for data in plan.data.values()),
        unreadable={video: cause for own in scorers.values() for video, cause in own.unreadable.items()},
        untrained_on=tested.untrained_on,
        excluded=plan.excluded,
        fused_video_scores=options.video_scores.name if options.video_scores else None,
        supplied_weights=plan.run.identity().supplied or None,
        fold_column=options.folds,
        settings=flat(setup.recipe),
        provenance=Provenance(
            command=plan.command(),
            seed=plan.seed,
            precision="",
            engine="",
            hardware=hardware(choose_device(setup.device)),
            processes=processes,
            versions=versions(),
            label_hashes=dict(plan.label_hashes),
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
        ),
    )
    assert tested.method
    if found is not None:
        results.detections, results.folds = len(found), scorer.folds(found)
        results.timeline = run_timeline(scorer.truth.only(scorer.readable), scorer.data.inputs, found)
        write(folder / "detections.json", as_json(found, plan.synthetic))
    if scorer.readable and len(scorers) == 1:
        inputs = scorer.data.inputs.only(_profiled(scorer))
        results.profile = setup.profile(tested.method, inputs, 3, plan.synthetic, progress, PROFILED_FRAMES)
    write(folder / "proposals.json", as_json(scorer.proposals(first), plan.synthetic))
    setup.complete(results, scorers, tested.method)
    return results


def _profiled(scorer: Scorer) -> list[str]:
    """The first test videos, up to some thousand frames. Features take far less time, so there are more of them."""
    if scorer.data.inputs.layout:
        return list(scorer.readable)[:PROFILED_FEATURES]
    videos, frames = [], 0
    for video, answer in scorer.readable.items():
        if frames < PROFILED_FRAMES:
            videos.append(video)
            frames += answer.frames
    return videos
