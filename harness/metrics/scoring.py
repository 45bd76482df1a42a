"""Scoring detections: `evaluate`."""

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.benchmarks.labels import TruthLike, read_truth
from tadbench.datasets.errors import InputError
from tadbench.datasets.formats.class_lists import ClassesLike
from tadbench.datasets.formats.results import SegmentsLike, read_results
from tadbench.datasets.formats.side_files import Rates, VideoList
from tadbench.reports.scores import DetectionScores, Intervals

from . import retrieval
from .alignment import align, for_task, refuse_idle_rates
from .audit import audit_detections
from .matching import Matching
from .official import official_scores
from .protocols import PROTOCOLS, Thresholds, choose, parse_thresholds


def evaluate(
    detections: SegmentsLike,
    truth: TruthLike,
    *,
    subset: str | None = None,
    protocol: str | None = None,
    tiou: Thresholds = None,
    task: str | None = None,
    metric: str = "segment",
    classes: ClassesLike = None,
    exclude: VideoList = None,
    fps: Rates = None,
    bootstrap: int = 0,
    seed: int = 0,
    diagnose: bool = False,
) -> DetectionScores:
    """Score detections against labels, exactly as the protocol's own evaluator does.

    Args:
        detections: A result file; a DataFrame with the columns video, start, end, label and score; ActivityNet's
            results dictionary; or ActionFormer's dictionary of lists, arrays or tensors.
        truth: A label file or folder, a DataFrame with video, start, end and label, or what `read_truth` returned.
        subset: The labelled subset. It may be left out where only one holds the detections' videos.
        protocol: "activitynet", "opentad" or "thumos14". The default is that of today's papers on the benchmark.
        tiou: The thresholds. The default is the benchmark's usual ones.
        task: For EPIC-KITCHENS-100, "verb", "noun" or, by default, "action".
        metric: "segment", or "frame" for Charades' mAP of per-frame scores.
        classes: What numeric labels mean: a file, a mapping from id to name, or a list of names that counts from 0.
        exclude: Videos to leave out of both sides, as a file or a list.
        fps: The frame rates for labels or detections that are given in frames.
        bootstrap: The rounds for 95% intervals, or 0 for none.
        seed: The bootstrap's seed.
        diagnose: Whether to add DETAD's analyses.

    Raises:
        InputError: With the file, the place and the remedy.
    """
    labels = for_task(read_truth(truth, fps), task)
    benchmark = BENCHMARKS[labels.benchmark]
    if choose("metric", metric, {"segment": False, "frame": True}):
        from .frames import score_frames

        options = {"protocol": protocol, "tiou": tiou, "classes": classes, "fps": fps, "bootstrap": bootstrap}
        if given := [name for name, value in (options | {"diagnose": diagnose}).items() if value]:
            raise InputError(f"--{given[0]} is about segments, and has no use with --metric frame. Leave it out.")
        return score_frames(detections, labels, subset, exclude)
    rules = choose("protocol", protocol or benchmark.protocol, PROTOCOLS)
    thresholds, file = parse_thresholds(tiou, benchmark.thresholds), read_results(detections)
    refuse_idle_rates(fps, labels.in_frames or file.in_frames)
    aligned = align(file, labels, subset=subset, classes=classes, exclude=exclude, ignore_unknown=rules.lenient)
    matching = Matching(aligned, rules, thresholds)
    scores = summarise(matching)
    scores.official = official_scores([(matching, level) for level in thresholds])
    if bootstrap:
        _add_intervals(scores, matching, bootstrap, seed)
    if diagnose:
        from . import diagnosis

        scores.diagnosis = diagnosis.diagnose(matching)
    return scores


def summarise(matching: Matching) -> DetectionScores:
    """A matching's scores with their audit."""
    means, truth = matching.table.mean(axis=1), matching.aligned.truth
    benchmark = BENCHMARKS[truth.benchmark]
    return DetectionScores(
        protocol=matching.protocol.name,
        thresholds=matching.thresholds,
        mAP=means.tolist(),
        average_mAP=float(means.mean()),
        AP=dict(zip(matching.classes, matching.table.T.tolist(), strict=True)),
        audit=audit_detections(matching),
        subset=matching.aligned.subset,
        synthetic=matching.aligned.synthetic,
        labels=benchmark.describe(truth),
        task=truth.task,
        recall=retrieval.RULES[benchmark.recall_kx](matching),
    )


def _add_intervals(scores: DetectionScores, matching: Matching, rounds: int, seed: int) -> None:
    from . import uncertainty

    uncertainty.check_rounds(rounds, seed)
    if finding := uncertainty.too_few(matching.aligned.truth):
        scores.audit.append(finding)
        return
    groups = uncertainty.video_groups([matching], seed)
    left_out = uncertainty.leave_each_out(matching, groups)
    spreads = map(uncertainty.Spread.of, [*scores.mAP, scores.average_mAP], [*left_out, left_out.mean(axis=0)])
    *each, mean = (uncertainty.interval(spread, len(groups), rounds, seed) for spread in spreads)
    scores.intervals = Intervals(rounds, seed, each, mean)
