"""Choosing the adapter for a data set or a label file, and the side files that go with labels."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import msgspec
import numpy as np

from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike, as_text, find, is_json, parse_json, read_utf8
from tadbench.datasets.formats.sheets import Sheet, column_name, read_frame
from tadbench.datasets.names import match_videos
from tadbench.datasets.truth import Truth

from . import activitynet, custom, mpii, thumos14

if TYPE_CHECKING:
    import pandas as pd

TruthLike: TypeAlias = "PathLike | pd.DataFrame | Truth"
VideoList: TypeAlias = PathLike | Iterable[str] | None
Rates: TypeAlias = float | PathLike | Mapping[str, float] | None

LOADERS: dict[str, Callable[[Path], Dataset]] = {
    "thumos14": thumos14.load,
    "activitynet": activitynet.load,
    "mpii-cooking": mpii.load,
    "custom": custom.load,
}
TITLES = {
    "thumos14": "THUMOS14",
    "activitynet": "ActivityNet",
    "mpii-cooking": "MPII Cooking",
    "generalization": "unseen classes",
    "custom": "custom data",
}


def load_dataset(name: str, root: PathLike) -> Dataset:
    """Find a benchmark's labels and videos under `root`."""
    if name not in LOADERS:
        raise InputError(f"There is no data set {name!r}. Choose from: {', '.join(LOADERS)}.")
    return LOADERS[name](Path(root))


def read_truth(source: TruthLike, fps: Rates = None) -> Truth:
    """Read labels from a THUMOS14 folder, an ActivityNet-style JSON, the MPII, DAPs or a custom CSV, or a DataFrame.

    `fps` is one frame rate for all videos, or a file or mapping with one for each. It replaces the labels' own.
    """
    if isinstance(source, Truth):
        truth = source
    elif isinstance(source, str | os.PathLike):
        truth = _read_labels(Path(source))
    else:
        truth = custom.read_labels(read_frame(source, custom.TEXTS, custom.NUMBERS, ["subset"]))
    if fps is None:
        return truth
    given = dict.fromkeys(truth.videos, float(fps)) if isinstance(fps, int | float | np.number) else _read_rates(fps)
    if not all(0 < rate < 1e6 for rate in given.values()):
        raise InputError(f"--fps {fps}: every frame rate must be a number above 0.")
    rates = dict(zip(match_videos(given, truth.spans.videos), given.values(), strict=True))
    return mpii.at_rates(truth, rates) if truth.benchmark == "mpii-cooking" else replace(truth, rates=rates)


def _read_labels(path: Path) -> Truth:
    if path.is_dir():
        found = [(file, own) for own in (thumos14, custom, activitynet, mpii) for file in find(path, own.LABEL_FILE)]
        nearest = min(found, key=lambda pair: (len(pair[0].parts), pair[1] is thumos14), default=(path, thumos14))[1]
        if nearest is not thumos14:
            return nearest.find_labels(path)
        return thumos14.read_labels(path)
    content = read_utf8(path)
    if is_json(content):
        return activitynet.read_labels(path, content)
    sheet = Sheet(path, as_text(path, content), custom.TEXTS + custom.NUMBERS, [mpii.COLUMNS])
    if "subject" in sheet.header and "id" in sheet.header:
        return mpii.read_labels(sheet, path.parent)
    if "labelidx" in sheet.header:
        return thumos14.read_daps(sheet)
    return custom.read_labels(sheet.read(custom.TEXTS, custom.NUMBERS, ["subset"]))


class _Rate(msgspec.Struct):
    fps: float


def _read_rates(source: PathLike | Mapping[str, float]) -> dict[str, float]:
    if isinstance(source, Mapping):
        return dict(source)
    path = Path(source)
    content = read_utf8(path)
    if is_json(content):
        entries = parse_json(path, content, dict[str, float | _Rate])
        return {video: entry.fps if isinstance(entry, _Rate) else entry for video, entry in entries.items()}
    table = Sheet(path, as_text(path, content), ("video", "fps"), [("video", "fps")]).read(["video"], ["fps"])
    table.require("video", "fps")
    return dict(zip(table.text("video"), table.numbers["fps"].tolist(), strict=True))


def read_video_list(source: VideoList) -> list[str]:
    """Video ids from a JSON list, or from the first column of a text file."""
    if not isinstance(source, str | os.PathLike):
        return [] if source is None else [str(video) for video in source]
    path = Path(source)
    content = read_utf8(path)
    if is_json(content):
        return [str(video) for video in parse_json(path, content, list[str | int])]
    cells = (re.split("[,;\t]", line)[0].strip().strip('"') for line in as_text(path, content).splitlines())
    return [cell for cell in cells if cell and not cell.startswith("#") and column_name(cell) != "video"]
