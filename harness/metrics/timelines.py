"""Choosing the stretches of video that a report shows."""

from collections.abc import Sequence

import numpy as np

from tadbench.datasets.segments import Segments
from tadbench.reports.results import Timeline

from .matching import Matching

_MOST_INSTANCES = 12
Row = list[tuple[float, float, str]]


def row_of(segments: Segments, video: str) -> Row:
    """A video's segments in time order."""
    return sorted(row[1:4] for row in segments[segments.in_videos([video])].ordered().rows())


def best_row(found: Segments, video: str, count: int) -> Row:
    """A video's top-scored detections, as many as it has instances."""
    own = found[found.in_videos([video])]
    return row_of(own[np.argsort(-own.score, kind="stable")[:count]], video)


def excerpt(video: str, rows: dict[str, Row], duration: float | None = None) -> Timeline:
    """The whole video, or as much as holds its first few instances."""
    truth = rows["Truth"]
    end = duration or 1.05 * max(span[1] for row in rows.values() for span in row)
    end = max(truth[_MOST_INSTANCES][0] if len(truth) > _MOST_INSTANCES else end, 0.1)
    return Timeline(video, (0, end), {name: [span for span in row if span[0] < end] for name, row in rows.items()})


def contested_timelines(names: Sequence[str], matchings: Sequence[Matching], count: int = 3) -> list[Timeline]:
    """The videos in which the methods' top-scored detections differ most in how many instances they match."""
    truth = matchings[0].aligned.truth.instances
    totals, matched = np.bincount(truth.video, minlength=len(truth.videos)), []
    for matching in matchings:
        found, hits = matching.found, matching.order[matching.hits[0].places]
        order = np.lexsort((-found.score, found.video))
        rank = np.empty(len(found), int)
        rank[order] = np.arange(len(found)) - np.searchsorted(found.video[order], found.video[order])
        videos = found.video[hits]
        matched.append(np.bincount(videos[rank[hits] < totals[videos]], minlength=len(totals)))
    gap = np.ptp(matched, axis=0)
    timelines = []
    for code in np.lexsort((-totals, -gap))[: min(count, np.count_nonzero(totals))].tolist():
        video = truth.videos[code]
        rows = {name: best_row(m.found, video, totals[code]) for name, m in zip(names, matchings, strict=True)}
        rows = {f"{name} (method)" if name == "Truth" else name: row for name, row in rows.items()}
        timelines.append(excerpt(video, {"Truth": row_of(truth, video), **rows}))
    return timelines
