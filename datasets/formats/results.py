"""Reading detections and proposals: ActivityNet's JSON and its kin, tables, and what a training loop has in memory."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import (
    PathLike,
    as_text,
    encoded,
    is_json,
    parse_json,
    read_utf8,
)
from tadbench.datasets.segments import Segments

from . import json_results
from .arrays import Arrays
from .headings import meanings, plain
from .sheets import Sheet
from .tables import Columns

if TYPE_CHECKING:
    import pandas as pd

SegmentsLike: TypeAlias = "PathLike | pd.DataFrame | Mapping[str, Any] | Segments | ResultFile"
COLUMNS = ("video", "start", "end", "label", "score")

_PROPOSAL_LAYOUTS = (COLUMNS, ("video", "start", "end", "score"), ("video", "start", "end"))


@dataclass(frozen=True)
class ResultFile:
    """A method's segments, and what their file says of them. `retrieved` is Ego4D's second table, for recall."""

    found: Segments
    name: str = "The detections"
    synthetic: bool = False
    in_frames: bool = False
    rates: Mapping[str, float] = field(default_factory=dict)
    retrieved: Segments | None = None


def read_results(source: SegmentsLike, *, labelled: bool = True) -> ResultFile:
    """Read detections or, if not `labelled`, proposals. Proposals without scores are ranked by their order."""
    if isinstance(source, ResultFile | Segments):
        return source if isinstance(source, ResultFile) else ResultFile(source)
    if isinstance(source, Mapping) and "start" not in meanings([plain(key) for key in source]):
        return _from_json("The dictionary", json_results.read("The dictionary", encoded(source), labelled))
    if not isinstance(source, str | os.PathLike):
        return _from_columns(Arrays(source), labelled)
    path = Path(source)
    if read := json_results.read_in_pieces(path, labelled):
        return _from_json(str(path), read)
    content = read_utf8(path)
    if is_json(content) and re.match(rb"\s*\[", content):
        rows = Arrays(parse_json(path, content, list[dict[str, Any]]) or {})
        rows.source = str(path)
        return _from_columns(rows, labelled)
    if is_json(content):
        return _from_json(str(path), json_results.read(str(path), content, labelled))
    if re.match(rb"\s*\S+(\s+[-+.\deE]+){50}", content[:5000].tobytes().partition(b"\n")[0]):
        raise InputError(f"{path} has a score for each class on each line, not segments. Pass --metric frame.")
    layouts = [COLUMNS] if labelled else _PROPOSAL_LAYOUTS
    return _from_columns(Sheet(path, as_text(path, content), COLUMNS, layouts), labelled)


def _from_columns(columns: Columns, labelled: bool) -> ResultFile:
    texts, optional = (["video", "label"], []) if labelled else (["video"], ["score"])
    table = columns.read(texts, ["start", "end", "score"], optional)
    table.require(*COLUMNS)
    rows = len(table.lines)
    video, videos = table.texts["video"]
    label, labels = table.texts.get("label", (np.zeros(rows, int), ("",)))
    score = table.numbers.get("score", -np.arange(rows, dtype=float))
    found = Segments(videos, labels, video, table.numbers["start"], table.numbers["end"], label, score)
    has_rates = table.in_frames and columns.has("fps")
    rates = columns.read(["fps"], []).per_video(table.text("video"), "fps") if has_rates else {}
    return ResultFile(found, columns.source, in_frames=table.in_frames, rates=rates)


def _from_json(name: str, read: json_results.Read) -> ResultFile:
    return ResultFile(read[0], name, read[2], retrieved=read[1])
