"""The small files that go with labels: frame rates, and lists of videos."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import msgspec

from tadbench.datasets.files import PathLike, as_text, is_json, parse_json, read_utf8

from .sheets import Sheet, column_name

VideoList: TypeAlias = PathLike | Iterable[str] | None
Rates: TypeAlias = float | PathLike | Mapping[str, float] | None


class _Rate(msgspec.Struct):
    fps: float


def read_rates(source: PathLike | Mapping[str, float]) -> dict[str, float]:
    """Each video's frames a second, from JSON or from a table."""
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
