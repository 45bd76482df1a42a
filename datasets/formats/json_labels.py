"""Labels in ActivityNet's JSON layout, which the conversions of most other data sets have too."""

import math
from dataclasses import replace
from pathlib import Path

import msgspec

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import parse_json, read_json
from tadbench.datasets.truth import Span, Truth


class _Annotation(msgspec.Struct):
    segment: tuple[float, float]
    label: str | int
    label_id: int | None = None


class _Video(msgspec.Struct):
    annotations: list[_Annotation] = []
    subset: str = "all"
    duration: float | None = None
    fps: float | None = None


class _Labels(msgspec.Struct):
    database: dict[str, msgspec.Raw]


def read_labels(path: Path, content: memoryview, benchmark: str) -> Truth:
    """Read `database` -> video -> `subset` and `annotations`."""
    videos = {
        name: parse_json(path, entry, _Video, f", video {name!r}")
        for name, entry in parse_json(path, content, _Labels).database.items()
    }
    spans: list[Span] = []
    ids = {}
    for name, video in videos.items():
        for annotation in video.annotations:
            if not all(map(math.isfinite, annotation.segment)):
                raise InputError(f"{path}, video {name!r}: a segment's time is NaN or infinite. Give a number.")
            spans.append((name, *annotation.segment, str(annotation.label)))
            if annotation.label_id is not None:
                ids[str(annotation.label_id)] = str(annotation.label)
    return replace(
        Truth.of(path, benchmark, spans, {name: video.subset for name, video in videos.items()}),
        class_ids=ids,
        durations={name: video.duration for name, video in videos.items() if video.duration},
        rates={name: video.fps for name, video in videos.items() if video.fps},
    )


def read_key(path: Path, key: str) -> dict[str, str]:
    """Each video's value for a key of its entry; "" where it has none."""
    entries = {video: msgspec.json.decode(entry) for video, entry in read_json(path, _Labels).database.items()}
    values = {video: entry.get(key) for video, entry in entries.items()}
    if any(isinstance(value, list | dict) for value in values.values()):
        raise InputError(f"{path}: {key!r} holds more than one value for a video. Name a key such as 'subject'.")
    return {video: "" if value is None else str(value).strip() for video, value in values.items()}
