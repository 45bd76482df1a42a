"""Recall@kx: the instances found by k times as many detections as their video has instances of their class."""

import numpy as np

from tadbench.datasets.segments import Floats, Ints, Segments
from tadbench.reports.scores import RecallKx

from .arrays import least_passing, near_pairs, paired_tiou
from .matching import Matching


def actionformer(matching: Matching) -> RecallKx:
    """The best-scored detections count, and the mean is over the classes."""
    found, instances, present = matching.found, matching.instances, matching.totals > 0
    tiou = np.where(np.isinf(matching.pair_tiou), 0, matching.pair_tiou)  # 0/0 recalls nothing.
    pairs = matching.pair_places, matching.pair_instances, tiou
    best = least_passing(*pairs, matching.thresholds, len(instances), len(found))
    # Each video's places in order; a class's places follow one another.
    listed, video = np.sort(found.video * len(found) + matching.place), instances.video * len(found)
    rank = np.searchsorted(listed, video + best) - np.searchsorted(
        listed, video + matching.class_starts[instances.label]
    )
    recall = {}
    for k in (1, 5):
        recalled = (best < len(found)) & (rank < k * _fellows(instances))
        shares = [
            np.bincount(instances.label, own, len(present))[present] / matching.totals[present] for own in recalled
        ]
        recall[f"{k}x"] = np.mean(shares, axis=1).tolist()
    return RecallKx(matching.thresholds, recall)


def ego4d(matching: Matching) -> RecallKx:
    """The first rows of the file count, a tIoU must be above the threshold, and the instances are pooled."""
    aligned, thresholds = matching.aligned, [0.3, 0.5, 0.7]
    found, instances = aligned.found if aligned.retrieved is None else aligned.retrieved, aligned.truth.instances
    rows, targets = near_pairs(found, instances, by_class=True)
    tiou = paired_tiou(found, instances, rows, targets, hull=True)
    first = least_passing(rows, targets, tiou, np.nextafter(thresholds, 1).tolist(), len(instances), len(found))
    listed, group = np.sort(_groups(found) * len(found) + np.arange(len(found))), _groups(instances) * len(found)
    rank = np.searchsorted(listed, group + first) - np.searchsorted(listed, group)
    shares: dict[int, Floats] = {
        k: ((first < len(found)) & (rank < k * _fellows(instances))).mean(axis=1) for k in range(1, 6)
    }
    return RecallKx(thresholds, {f"{k}x": own.tolist() for k, own in shares.items()})


RULES = {"actionformer": actionformer, "ego4d": ego4d}


def _groups(segments: Segments) -> Ints:
    return segments.video * len(segments.labels) + segments.label


def _fellows(instances: Segments) -> Ints:
    """How many instances of its class each instance's video has."""
    _, codes, counts = np.unique(_groups(instances), return_inverse=True, return_counts=True)
    return counts[codes]
