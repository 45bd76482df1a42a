"""Scoring proposals: average recall against the average number of proposals, whatever their classes."""

from dataclasses import replace

import numpy as np

from tadbench.datasets.benchmarks.labels import TruthLike, read_truth
from tadbench.datasets.errors import InputError
from tadbench.datasets.formats.results import SegmentsLike, read_results
from tadbench.datasets.formats.side_files import Rates, VideoList
from tadbench.datasets.segments import Floats, Ints, Segments
from tadbench.reports.scores import RecallAtAN, RecallScores

from .alignment import Aligned, align, refuse_idle_rates
from .arrays import inverse, least_passing, near_pairs, paired_tiou, ranking
from .audit import audit_segments
from .protocols import ACTIVITYNET_THRESHOLDS, choose

_SHARES = np.arange(1, 101) / 100
_TURN_THRESHOLDS: list[float] = np.linspace(0.5, 1, 11).tolist()
_TURN_CURVE: list[float] = (0.05 + 0.05 * np.arange(20)).tolist()


def recall(
    proposals: SegmentsLike,
    truth: TruthLike,
    *,
    subset: str | None = None,
    protocol: str = "activitynet",
    an: int = 100,
    units: str = "seconds",
    fps: Rates = None,
    exclude: VideoList = None,
    every_video: bool = False,
) -> RecallScores:
    """Score proposals, exactly as the protocol's official code does.

    Args:
        proposals: A file or a DataFrame with video, start, end and score. Without scores, the first row ranks best.
        truth: As for `evaluate`, and so are `subset` and `exclude`.
        protocol: "activitynet" or "turn".
        an: The average number of proposals a video for recall against tIoU. Under "activitynet", AR ends there too.
        units: "seconds" or "frames".
        fps: One frame rate, or a file or mapping with each video's. THUMOS14's are built in.
        every_video: Under "turn", count the videos without proposals too; the official code forgets them.
    """
    score = choose("proposal protocol", protocol, {"activitynet": _activitynet, "turn": _turn})
    in_frames = choose("unit", units, {"seconds": False, "frames": True})
    if an < 1:
        raise InputError(f"--an {an}: give 1 or more.")
    labels, file = read_truth(truth, fps), read_results(proposals, labelled=False)
    file = replace(file, in_frames=in_frames or file.in_frames)
    refuse_idle_rates(fps, labels.in_frames or file.in_frames or score is _turn)
    aligned = align(file, labels, subset=subset, exclude=exclude, labelled=False)
    thresholds, numbers, recalls, at_an = score(aligned, an, every_video)
    average = recalls.mean(axis=0)
    area = float(np.sum(np.diff(numbers) * (average[1:] + average[:-1]) / 2) / numbers[-1]) if numbers[-1] else 0.0
    marks = [mark for mark in sorted({1, 5, 10, 50, 100, 200, 500, 1000, an}) if numbers[0] - 1e-6 <= mark]
    marks = [mark for mark in marks if mark <= max(numbers[-1] + 1e-6, an)]
    return RecallScores(
        protocol=protocol.lower() + (", every video" if every_video and score is _turn else ""),
        thresholds=thresholds,
        AN=numbers.tolist(),
        AR=average.tolist(),
        AUC_percent=100 * area,
        recall_at_AN=at_an,
        AR_at={str(mark): float(np.interp(mark, numbers, average)) for mark in marks},
        audit=list(audit_segments(aligned, "proposal")),
        subset=aligned.subset,
        synthetic=aligned.synthetic,
    )


def _recall(found: Segments, targets: Segments, thresholds: list[float], budgets: Ints) -> Floats:
    """The (thresholds, B) recall when video v may use its best `budgets[v, b]` proposals."""
    counts = np.bincount(found.video, minlength=len(found.videos))
    order = ranking(found.video, found.score, np.arange(len(found))[::-1])
    rank = inverse(order) - (np.cumsum(counts) - counts)[found.video]
    usable = np.flatnonzero(rank < budgets.max(axis=1)[found.video])
    found, rank = found[usable], rank[usable]
    rows, hit = near_pairs(found, targets, by_class=False)
    best = least_passing(rank[rows], hit, paired_tiou(found, targets, rows, hit), thresholds, len(targets), 1 << 62)
    allowed = budgets[targets.video]
    return np.array([np.count_nonzero(own[:, None] < allowed, axis=0) for own in best]) / len(targets)


Curves = tuple[list[float], Floats, Floats, RecallAtAN]


def _activitynet(aligned: Aligned, an: int, every_video: bool) -> Curves:
    found, targets = aligned.found, aligned.truth.instances
    labelled = np.bincount(targets.video, minlength=len(found.videos)) > 0
    videos, counts = int(labelled.sum()), np.bincount(found.video, minlength=len(found.videos))
    kept = np.minimum((counts * (an * videos / max(len(found), 1))).astype(int), counts) * labelled
    total = max(int(kept.sum()), 1)
    shares = _SHARES * (an * videos / total)
    budgets = np.minimum((kept[:, None] * shares).astype(int), kept[:, None])
    thresholds = list(ACTIVITYNET_THRESHOLDS)
    recalls = _recall(found, targets, thresholds, budgets)
    return thresholds, shares * (total / videos), recalls, RecallAtAN(an, thresholds, recalls[:, -1].tolist())


def _turn(aligned: Aligned, an: int, every_video: bool) -> Curves:
    """Whole frames with both ends included, Ambiguous spans as targets, and only the videos that have proposals."""
    truth, frames = aligned.truth, aligned.frames

    def in_frames(segments: Segments) -> Floats:
        return np.round(segments.spans * truth.rates_of(segments)[:, None])

    def inclusive(segments: Segments, spans: Floats) -> Segments:
        return replace(segments, start=spans[:, 0], end=spans[:, 1] + 1)

    found = inclusive(aligned.found, in_frames(aligned.found) if frames is None else frames.spans)
    targets = inclusive(truth.spans, in_frames(truth.spans) if truth.frames is None else truth.frames)
    counts = np.bincount(found.video, minlength=len(found.videos))
    counted = counts > 0
    if every_video or not counted[targets.video].any():
        counted[targets.video] = True
    videos = int(counted.sum())
    budgets = (counts[:, None] * np.append(_SHARES, videos * float(an) / max(len(found), 1))).astype(int)
    recalls = _recall(found, targets[counted[targets.video]], _TURN_THRESHOLDS + _TURN_CURVE, budgets)
    at_an = RecallAtAN(an, list(_TURN_CURVE), recalls[len(_TURN_THRESHOLDS) :, -1].tolist())
    return list(_TURN_THRESHOLDS), _SHARES * (len(found) / videos), recalls[: len(_TURN_THRESHOLDS), :-1], at_an
