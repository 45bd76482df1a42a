"""ActivityNet 1.2 and 1.3, and any labels in its JSON layout, such as the conversions of THUMOS14."""

import math
from dataclasses import replace
from pathlib import Path

import msgspec

from tadbench.datasets.dataset import Dataset, single_fold
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import find, parse_json, read_text, read_utf8
from tadbench.datasets.truth import Benchmark, Span, Truth

LABEL_FILE = r"activity_net\.v1-[23].*\.json(\.gz)?"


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


def seen_classes() -> list[str]:
    """The 100 classes of release 1.2, by their names in release 1.3."""
    return read_text(Path(__file__).with_name("activitynet_seen.txt")).splitlines()


def read_labels(path: Path, content: memoryview) -> Truth:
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
    is_thumos = all(name.startswith(("video_test_", "video_validation_")) for name in videos)
    benchmark: Benchmark = "thumos14" if is_thumos else "activitynet"
    return replace(
        Truth.of(path, benchmark, spans, {name: video.subset for name, video in videos.items()}),
        class_ids=ids,
        durations={name: video.duration for name, video in videos.items() if video.duration},
        rates={name: video.fps for name, video in videos.items() if video.fps},
    )


def find_labels(root: Path) -> Truth:
    """Read the official label file under `root`: release 1.3 if it is there, else 1.2."""
    paths = find(root, LABEL_FILE)
    paths = [path for path in paths if "v1-3" in path.name] or paths
    if not paths:
        raise InputError(f"{root} holds no activity_net.v1-3.min.json (docs/datasets.md).")
    truth, *others = [read_labels(path, read_utf8(path)) for path in paths]
    for other in others:
        if other.sha256() != truth.sha256():
            raise InputError(f"{truth.source} and {other.source} hold different labels. Move one away.")
    return truth


def load(root: Path) -> Dataset:
    """Train on `training` and test on `validation`: the test labels are not public."""
    truth = find_labels(root)
    return Dataset.of(root, truth, single_fold(truth, "training", "validation"))
