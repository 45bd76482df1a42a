"""Choosing the stretches of video that a report shows."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from tadbench.baselines.method import Output
from tadbench.datasets.segments import Segments
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import Video, open_video
from tadbench.harness.metrics.matching import Matching
from tadbench.reports.results import Timeline

_MOST_INSTANCES = 12
_FRAMES = 8
Row = list[tuple[float, float, str]]


def _row(segments: Segments, video: str) -> Row:
    return sorted(row[1:4] for row in segments[segments.in_videos([video])].ordered().rows())


def _best(found: Segments, video: str, count: int) -> Row:
    """A video's top-scored detections, as many as it has instances."""
    own = found[found.in_videos([video])]
    return _row(own[np.argsort(-own.score, kind="stable")[:count]], video)


def _excerpt(video: str, rows: dict[str, Row], duration: float | None = None) -> Timeline:
    """The whole video, or as much as holds its first few instances."""
    truth = rows["Truth"]
    end = duration or 1.05 * max(span[1] for row in rows.values() for span in row)
    end = max(truth[_MOST_INSTANCES][0] if len(truth) > _MOST_INSTANCES else end, 0.1)
    return Timeline(video, (0, end), {name: [span for span in row if span[0] < end] for name, row in rows.items()})


def run_timeline(
    truth: Truth, files: Mapping[str, Path], outputs: Mapping[str, Output], found: Segments
) -> Timeline | None:
    """The first test video that has an action, whether or not the cascade does well on it."""
    if not len(truth.instances):
        return None
    name = truth.instances.compact().videos[0]
    video, actions = open_video(files[name]), _row(truth.instances, name)
    coarse = [(start, end, "") for start, end, _ in outputs[name].candidates]
    rows = {"Truth": actions, "Coarse": coarse, "Fine": _best(found, name, len(actions))}
    timeline = _excerpt(name, rows, video.duration)
    times = (np.arange(_FRAMES) + 0.5) / _FRAMES * min(timeline.seconds[1], video.duration)
    timeline.frames = [(time, _thumbnail(video, int(video.frames(np.array(time))))) for time in times.tolist()]
    return timeline


def _thumbnail(video: Video, frame: int) -> str:
    image, stream = Image.fromarray(video.read(160, frame, frame + 1)[0]), io.BytesIO()
    image.resize((160, max(round(160 / video.aspect), 1))).save(stream, "JPEG", quality=80)
    return base64.b64encode(stream.getvalue()).decode()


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
        rows = {name: _best(m.found, video, totals[code]) for name, m in zip(names, matchings, strict=True)}
        rows = {f"{name} (method)" if name == "Truth" else name: row for name, row in rows.items()}
        timelines.append(_excerpt(video, {"Truth": _row(truth, video), **rows}))
    return timelines
