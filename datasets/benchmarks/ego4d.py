"""Ego4D's Moment Queries. Each clip counts as a video, and times run from the clip's start."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from tadbench.datasets.files import parse_json
from tadbench.datasets.folds import single_fold
from tadbench.datasets.formats.json_labels import JsonObject
from tadbench.datasets.names import class_id
from tadbench.datasets.truth import Truth

from .specification import Benchmark


class _Moment(msgspec.Struct):
    label: str
    start_time: float
    end_time: float
    primary: bool = True


class _FlatClip(msgspec.Struct):
    annotations: list[_Moment]
    subset: str = "all"
    parent_start_sec: float = 0
    parent_end_sec: float = 0


class _Annotator(msgspec.Struct):
    labels: list[_Moment] = []


class _Clip(msgspec.Struct):
    clip_uid: str
    annotations: list[_Annotator] = []
    video_start_sec: float = 0
    video_end_sec: float = 0


class _Video(msgspec.Struct):
    clips: list[_Clip]
    split: str = "all"


def read_labels(path: Path, top: JsonObject) -> Truth | None:
    """Read the release, or the flat form that the official evaluator reads."""
    if "videos" in top and b'"clip_uid"' in bytes(top["videos"]):
        clips = _flattened(parse_json(path, top["videos"], list[_Video], ", 'videos'"))
    elif "database" not in top and any(b'"clip_id"' in bytes(own) for own in list(top.values())[:1]):
        clips = {name: parse_json(path, own, _FlatClip, f", clip {name!r}") for name, own in top.items()}
    else:
        return None
    spans = [
        (name, own.start_time, own.end_time, own.label) for name, clip in clips.items() for own in clip.annotations
    ]
    durations = {name: clip.parent_end_sec - clip.parent_start_sec for name, clip in clips.items()}
    truth = Truth.of(path, spans, {name: clip.subset for name, clip in clips.items()})
    return replace(truth, durations={name: seconds for name, seconds in durations.items() if seconds > 0})


def _flattened(videos: list[_Video]) -> dict[str, _FlatClip]:
    """As the baseline does it: all annotators' primary labels, repeats included, and no clip that has none."""
    clips: dict[str, _FlatClip] = {}
    for video in videos:
        for clip in video.clips:
            if moments := [own for annotator in clip.annotations for own in annotator.labels if own.primary]:
                flat = _FlatClip([], video.split, clip.video_start_sec, clip.video_end_sec)
                clips.setdefault(clip.clip_uid, flat).annotations += moments
    return clips


BENCHMARK = Benchmark(
    name="ego4d-mq",
    title="Ego4D Moment Queries",
    label_files=(r"moments_(train|val)\.json(\.gz)?", r"clip_annotations\.json(\.gz)?"),
    example="moments_val.json",
    folds=partial(single_fold, train="train", test="val"),  # The test labels are not public.
    read_json=read_labels,
    thresholds=(0.1, 0.2, 0.3, 0.4, 0.5),
    recall_kx="ego4d",
    is_class=lambda truth, label: not class_id(label),  # A label file names only the classes that it has.
)
