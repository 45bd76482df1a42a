"""ActivityNet 1.2 and 1.3."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import Entries, distinct, find, read_json, read_text
from tadbench.datasets.folds import single_fold
from tadbench.datasets.formats.json_labels import read_key, read_labels
from tadbench.datasets.synthetic.script import Layout, Shot, scripts
from tadbench.datasets.truth import Truth

from .specification import Benchmark, Edges, TestSet

LABEL_FILE = r"activity_net\.v1-[23].*\.json(\.gz)?"
EDGES = Edges(tuple(np.linspace(0, 1, 6)[1:-1].tolist()), (30, 60, 120, 180), (1, 4, 8))


def seen_classes() -> list[str]:
    """The 100 classes of release 1.2, by their names in release 1.3."""
    return read_text(Path(__file__).with_name("activitynet_seen.txt")).splitlines()


def find_labels(root: Path) -> Truth | None:
    """Read the official label file under `root`: release 1.3 if it is there, else 1.2."""
    paths = find(root, LABEL_FILE)
    paths = [path for path in paths if "v1-3" in path.name] or paths
    if not paths:
        return None
    truth, *others = [read_labels(path, distinct(path, read_json(path, Entries))) for path in paths]
    for other in others:
        if other.sha256() != truth.sha256():
            raise InputError(f"{truth.source} and {other.source} hold different labels. Move one away.")
    return replace(truth, benchmark=BENCHMARK.name)


def is_official(truth: Truth) -> bool:
    """Whether labels have its many classes, on YouTube's videos."""
    return len(truth.classes) >= 100 and all(len(video) in (11, 13) for video in truth.spans.videos[:100])


def sample(seed: int, scale: float) -> Layout:
    """One class a video, at 6 frames a second, with actions long enough to need the resampling to 3."""
    shots: list[Shot] = []
    database = {}
    for part, (subset, videos) in enumerate((("training", 25), ("validation", 10))):
        for number, script in enumerate(
            scripts(max(round(videos * scale), 2), 3, 2 * seed + part, stretch=2, one_class=True)
        ):
            name = f"gen-{subset[:3]}_{number:03}"
            shots.append((f"videos/v_{name}.{ {1: 'mkv', 4: 'webm'}.get(number, 'mp4') }", script, 6))
            annotations = [
                {"segment": [action.start / 6, action.end / 6], "label": label}
                for action in script.actions
                for label in action.labels
            ]
            database[name] = {"subset": subset, "duration": script.frames / 6, "annotations": annotations}
    labels = {"version": "VERSION 1.3", "taxonomy": [], "database": database}
    return shots, {"activity_net.v1-3.min.json": msgspec.json.encode(labels)}


BENCHMARK = Benchmark(
    name="activitynet",
    title="ActivityNet",
    label_files=(LABEL_FILE, r"anet1\.3_\w+_filtered\.json(\.gz)?"),
    example="activity_net.v1-3.min.json",
    folds=partial(single_fold, train="training", test="validation"),  # The test labels are not public.
    find_labels=find_labels,
    read_json=read_labels,  # Its layout is everybody's, and so are its thresholds.
    read_column=lambda truth, key: read_key(Path(truth.source), key),
    label_set=lambda truth: "" if is_official(truth) else "other data in ActivityNet's layout",
    thresholds=tuple(np.linspace(0.5, 0.95, 10).tolist()),
    diagnoses_every_threshold=True,
    test_set=TestSet(videos=4926, classes=200, subset="validation"),
    uses_video_scores=True,
    is_official=is_official,
    edges=EDGES,
    seen_classes=seen_classes,
    sample=sample,
)
