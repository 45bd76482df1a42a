"""Labels as JSON with an entry for each video: ActivityNet's, MMAction2's and BSN's, and that of super-events."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import Entries, distinct, parse_json, read_json
from tadbench.datasets.truth import Span, Truth

JsonObject = Mapping[str, msgspec.Raw]


class _Annotation(msgspec.Struct, gc=False):
    segment: tuple[float, float]
    label: str | int
    label_id: int | None = None
    coverage: float | None = None


class _Video(msgspec.Struct, gc=False):
    annotations: list[_Annotation] | None = None
    actions: list[tuple[int | str, float, float]] | None = None
    subset: str = "all"
    duration: float | None = None
    duration_second: float | None = None
    fps: float | None = None


def _entries(path: Path, top: JsonObject) -> JsonObject:
    return distinct(path, parse_json(path, top["database"], Entries, ", 'database'")) if "database" in top else top


def _video(path: Path, name: str, entry: msgspec.Raw) -> _Video:
    video, text = parse_json(path, entry, _Video, f", video {name!r}"), bytes(entry)
    if text.count(b'"annotations"') > 1:
        distinct(f"{path}, video {name!r},", parse_json(path, entry, Entries))
    if video.annotations is None and b'"segment"' in text:
        raise InputError(f"{path}, video {name!r}: its segments must stand under the key 'annotations'.")
    return video


def read_labels(path: Path, top: JsonObject) -> Truth:
    """Read each video's `annotations`, or its `actions` of class id, start and end. `database` may hold the videos."""
    unknown = InputError(f"{path} holds no labels: it needs a 'database', or 'annotations' for each video.")
    if "database" not in top and ("results" in top or any(memoryview(own)[0] != ord("{") for own in top.values())):
        raise unknown
    videos = {name: _video(path, name, entry) for name, entry in _entries(path, top).items()}
    if "database" not in top and all(own.annotations is None and own.actions is None for own in videos.values()):
        raise unknown
    spans: list[Span] = []
    numbered, coverage = [], []
    for name, video in videos.items():
        triples = () if video.annotations else video.actions or ()
        for own in video.annotations or [_Annotation((start, end), label) for label, start, end in triples]:
            spans.append((name, *own.segment, str(own.label)))
            coverage.append(own.coverage)
            if own.label_id is not None:
                numbered.append((str(own.label_id), str(own.label)))
    return replace(
        Truth.of(path, spans, {name: video.subset for name, video in videos.items()}, numbered=numbered),
        durations={name: seconds for name, own in videos.items() if (seconds := own.duration or own.duration_second)},
        rates={name: video.fps for name, video in videos.items() if video.fps},
        coverage=None if None in coverage else np.array(coverage, float),
    )


def read_key(path: Path, key: str) -> dict[str, str]:
    """Each video's value for a key of its entry; "" where it has none."""
    top = distinct(path, read_json(path, Entries))
    entries = {video: msgspec.json.decode(entry) for video, entry in _entries(path, top).items()}
    values = {video: entry.get(key) for video, entry in entries.items() if isinstance(entry, dict)}
    if any(isinstance(value, list | dict) for value in values.values()):
        raise InputError(f"{path}: {key!r} holds more than one value for a video. Name a key such as 'subject'.")
    return {video: "" if value is None else str(value).strip() for video, value in values.items()}
