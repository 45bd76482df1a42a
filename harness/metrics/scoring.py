"""Scoring detections: `evaluate`."""

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.benchmarks.labels import TruthLike, read_truth
from tadbench.datasets.formats.results import SegmentsLike
from tadbench.datasets.formats.side_files import Rates, VideoList
from tadbench.reports.scores import DetectionScores, Intervals

from .alignment import ClassList, align
from .audit import audit_detections
from .bootstrap import interval, resample
from .diagnosis import diagnose as diagnose_errors
from .matching import Matching
from .protocols import PROTOCOLS, Thresholds, choose, parse_thresholds


def evaluate(
    detections: SegmentsLike,
    truth: TruthLike,
    *,
    subset: str | None = None,
    protocol: str | None = None,
    tiou: Thresholds = None,
    classes: ClassList = None,
    exclude: VideoList = None,
    fps: Rates = None,
    bootstrap: int = 0,
    seed: int = 0,
    diagnose: bool = False,
) -> DetectionScores:
    """Score detections against labels, exactly as the protocol's official kit does.

    Args:
        detections: A result file, or a DataFrame with the columns video, start, end, label and score.
        truth: A label file or folder, a DataFrame with video, start, end and label, or what `read_truth` returned.
        subset: The labelled subset. It may be left out where only one holds the detections' videos.
        protocol: "thumos14", "activitynet" or "opentad". By default the first for a THUMOS14 folder, else the second.
        tiou: The thresholds. The default is the benchmark's usual ones.
        classes: What numeric labels mean: a file of `id name` lines, or a mapping.
        exclude: Videos to leave out of both sides, as a file or a list.
        fps: The frame rates for labels that are given in frames, as MPII Cooking's are.
        bootstrap: The rounds for 95% intervals, or 0 for none.
        seed: The bootstrap's seed.
        diagnose: Whether to sort the errors by kind.

    Raises:
        InputError: With the file, the place and the remedy.
    """
    labels = read_truth(truth, fps)
    rules = choose("protocol", protocol or labels.protocol, PROTOCOLS)
    thresholds = parse_thresholds(tiou, BENCHMARKS[labels.benchmark].thresholds)
    aligned = align(detections, labels, subset=subset, classes=classes, exclude=exclude, ignore_unknown=rules.lenient)
    return summarise(Matching(aligned, rules, thresholds), bootstrap, seed, diagnose)


def summarise(matching: Matching, bootstrap: int = 0, seed: int = 0, diagnose: bool = False) -> DetectionScores:
    """A matching's scores with their audit."""
    means = matching.table.mean(axis=1)
    intervals = None
    if bootstrap:
        (samples,) = resample([matching], bootstrap, seed)
        each = [interval(column, mean) for column, mean in zip(samples.T, means, strict=True)]
        intervals = Intervals(bootstrap, seed, each, interval(samples.mean(axis=1), means.mean()))
    return DetectionScores(
        protocol=matching.protocol.name,
        thresholds=matching.thresholds,
        mAP=means.tolist(),
        average_mAP=float(means.mean()),
        AP=dict(zip(matching.classes, matching.table.T.tolist(), strict=True)),
        audit=audit_detections(matching),
        subset=matching.aligned.subset,
        synthetic=matching.aligned.synthetic,
        intervals=intervals,
        diagnosis=diagnose_errors(matching) if diagnose else None,
    )
