"""Simulated test sets and detectors, in which a video is hard for all methods alike, and for each on its own."""

import numpy as np

from tadbench.datasets.segments import Segments
from tadbench.datasets.truth import Truth
from tadbench.harness.metrics import uncertainty
from tadbench.harness.metrics.alignment import Aligned
from tadbench.harness.metrics.matching import Matching
from tadbench.harness.metrics.protocols import PROTOCOLS

CLEAR_LEAD = 1.5
"""In the odds' logarithm; about 25 points of mAP."""


def labelled_videos(rng, videos, classes):
    counts = rng.integers(3, 9, videos)
    video = np.repeat(np.arange(videos), counts)
    start, names = 20.0 * np.arange(len(video)), tuple(map(str, range(videos)))
    label = rng.integers(classes, size=len(video))
    spans = Segments(names, tuple(map(str, range(classes))), video, start, start + 8, label, np.ones(len(video)))
    return Truth("simulated", "custom", spans, {"all": names}), rng.normal(0, 0.7, videos)


def detector(rng, truth, ease, skill):
    instances = truth.instances
    odds = skill + (ease + rng.normal(0, 0.7, len(ease)))[instances.video]
    is_seen = rng.random(len(odds)) < 1 / (1 + np.exp(-odds - 1))
    seen, false = np.flatnonzero(is_seen), np.flatnonzero(rng.random(len(odds)) < 0.7)
    rows = instances[np.concatenate([seen, false])]
    start, end = rows.spans.T + np.concatenate([rng.normal(0, 1, (2, len(seen))), np.full((2, len(false)), 9)], axis=1)
    score = rng.normal(np.concatenate([1 + odds[seen] / 2, np.zeros(len(false))]))
    found = Segments(rows.videos, rows.labels, rows.video, start, end, rows.label, score)
    return Matching(Aligned(found, truth, []), PROTOCOLS["activitynet"], [0.3, 0.5, 0.7])


def rates(videos, trials, seed, classes=3):
    """The limit is the score on 50,000 videos; the typical score is the mean over the trials."""
    rng, rows = np.random.default_rng(seed), []
    limit = detector(rng, *labelled_videos(rng, 50_000, classes), 0).table.mean()
    for trial in range(trials):
        test_set = labelled_videos(rng, videos, classes)
        methods = [detector(rng, *test_set, skill) for skill in (0, 0, CLEAR_LEAD)]
        groups = uncertainty.video_groups(methods, trial)
        first, *others = (
            uncertainty.Spread.of(own.table.mean(), uncertainty.leave_each_out(own, groups).mean(axis=0))
            for own in methods
        )
        tests = [uncertainty.differences([first, other], trial)[0, 1].p_value < 0.05 for other in others]
        rows.append([first.score, *uncertainty.interval(first, videos, 200, trial), *tests])
    score, low, high, alarm, seen = np.array(rows).T
    return {
        "false alarms": alarm.mean(),
        "power": seen.mean(),
        "covers the typical score": np.mean((low <= score.mean()) & (score.mean() <= high)),
        "covers the limit": np.mean((low <= limit) & (limit <= high)),
    }


if __name__ == "__main__":
    for videos, classes in ((8, 3), (20, 3), (20, 20), (200, 3), (200, 20)):
        found = rates(videos, 2000, seed=1, classes=classes)
        print(f"{videos} videos, {classes} classes:", ", ".join(f"{name} {own:.1%}" for name, own in found.items()))
