"""Reading and writing detections and proposals: ActivityNet JSON, THUMOS14 text, CSV and DataFrames."""

from __future__ import annotations

import csv
import gzip
import io
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike, as_text, is_json, parse_json, read_bytes, read_utf8
from tadbench.datasets.ownership import OutputFolder
from tadbench.datasets.segments import Segments, Vocabulary

from .sheets import Sheet, Table, read_frame

if TYPE_CHECKING:
    import pandas as pd

SegmentsLike: TypeAlias = "PathLike | pd.DataFrame | Segments"
COLUMNS = ("video", "start", "end", "label", "score")
JSON_OPENINGS = tuple(
    b'{"version":"VERSION 1.3",' + mark + b'"external_data":{},"results":{' for mark in (b"", b'"synthetic":true,')
)
"""How every result file that tadbench writes as JSON starts, to the byte."""

_ROWS_AT_ONCE = 1000
_PROPOSAL_LAYOUTS = (COLUMNS, ("video", "start", "end", "score"), ("video", "start", "end"))


class _Span(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    start: float
    end: float


class _Proposal(msgspec.Struct, gc=False):
    segment: _Span
    score: float
    label: str | int | None = None


class _Detection(msgspec.Struct, gc=False):
    segment: _Span
    score: float
    label: str | int


class _Results(msgspec.Struct):
    results: dict[str, msgspec.Raw]


def describe(source: SegmentsLike) -> str:
    """What to call the source in a message."""
    return str(source) if isinstance(source, str | os.PathLike) else "The detections"


def read_segments(source: SegmentsLike, *, labelled: bool = True) -> Segments:
    """Read detections or, if not `labelled`, proposals. Proposals without scores are ranked by their order."""
    if isinstance(source, Segments):
        return source
    texts = ["video", "label"] if labelled else ["video"]
    numbers, optional = ["start", "end", "score"], [] if labelled else ["score"]
    if not isinstance(source, str | os.PathLike):
        return _from_table(read_frame(source, texts, numbers, optional))
    path = Path(source)
    content = read_utf8(path)
    if is_json(content):
        return _from_json(path, content, list[_Detection] if labelled else list[_Proposal])
    sheet = Sheet(path, as_text(path, content), COLUMNS, [COLUMNS] if labelled else _PROPOSAL_LAYOUTS)
    return _from_table(sheet.read(texts, numbers, optional))


def _from_table(table: Table) -> Segments:
    table.require(*COLUMNS)
    rows = len(table.lines)
    video, videos = table.texts["video"]
    label, labels = table.texts.get("label", (np.zeros(rows, int), ("",)))
    score = table.numbers.get("score", -np.arange(rows, dtype=float))
    return Segments(videos, labels, video, table.numbers["start"], table.numbers["end"], label, score)


def _from_json(path: Path, content: memoryview, kind: Any) -> Segments:
    """Decode a video at a time, and turn its rows into columns while they are in the processor's cache."""
    results = parse_json(path, content, _Results).results
    labels, counts = Vocabulary(), []
    numbers, codes = [np.empty((3, 0))], [np.empty(0, int)]
    for video, entry in results.items():
        every = parse_json(path, entry, kind, f", video {video!r}")
        counts.append(len(every))
        for rows in (every[at : at + _ROWS_AT_ONCE] for at in range(0, len(every), _ROWS_AT_ONCE)):
            values = (
                [row.segment.start for row in rows] + [row.segment.end for row in rows] + [row.score for row in rows]
            )
            numbers.append(np.frombuffer(struct.pack(f"{len(values)}d", *values)).reshape(3, -1))
            codes.append(labels.encode([row.label for row in rows]))
    start, end, score = np.concatenate(numbers, axis=1)
    video_codes = np.repeat(np.arange(len(results)), counts)
    read = Segments(tuple(results), labels.names, video_codes, start, end, np.concatenate(codes), score)
    if not (finite := np.isfinite(start) & np.isfinite(end) & np.isfinite(read.score)).all():
        video = read.videos[video_codes[np.argmin(finite)]]
        raise InputError(f"{path}, video {video!r}: a time or a score is NaN or infinite. Give a number.")
    return read


def as_cell(text: str) -> str:
    """Text that a spreadsheet shows as it is, and does not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_segments(
    segments: Segments, path: PathLike, *, class_ids: Mapping[str, str] | None = None, synthetic: bool = False
) -> None:
    """Write ActivityNet JSON (.json) or THUMOS14 text (.txt, with `class_ids`), gzipped if the name ends in .gz.

    A file that is there is replaced only if tadbench wrote it.
    """
    path = Path(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".json":
        content = as_json(segments, synthetic)
    elif suffix == ".txt":
        content = _as_text(segments, path, class_ids or {})
    else:
        raise InputError(f"{path}: name it .json for ActivityNet's format or .txt for THUMOS14's.")
    packed = gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content
    result_folder(path.parent, content).write({path.name: packed})


def result_folder(folder: Path, content: bytes = b"") -> OutputFolder:
    """A folder for result files. One that its ledger lacks is known by its JSON's two ends, or by being `content`."""

    def is_own(path: Path) -> bool:
        with suppress(InputError):
            there = bytes(read_bytes(path))
            return there == content or (there.startswith(JSON_OPENINGS) and there.endswith(b"}}"))
        return False

    return OutputFolder(folder, is_own)


def as_json(segments: Segments, synthetic: bool) -> bytes:
    """Segments in ActivityNet's format."""
    results: dict[str, list[dict[str, object]]] = {video: [] for video in segments.videos}
    for video, start, end, label, score in segments.rows():
        results[video].append({"segment": (start, end), "score": score} | ({"label": label} if label else {}))
    marks = {"synthetic": True} if synthetic else {}
    return msgspec.json.encode({"version": "VERSION 1.3", **marks, "external_data": {}, "results": results})


def _as_text(segments: Segments, path: Path, class_ids: Mapping[str, str]) -> bytes:
    id_of = {name: number for number, name in class_ids.items()}
    rows = segments.rows()
    if missing := sorted({row[3] for row in rows} - id_of.keys()):
        raise InputError(f"{path}: THUMOS14 text needs a class id for {some(missing)}. Use labels that have a list.")
    if spaced := [video for video in segments.videos if len(video.split()) != 1]:
        raise InputError(f"{path}: THUMOS14 text cannot hold a video id with a blank ({some(spaced)}). Write .json.")
    stream = io.StringIO()
    csv.writer(stream, delimiter=" ", lineterminator="\n").writerows((*row[:3], id_of[row[3]], row[4]) for row in rows)
    return stream.getvalue().encode()


def is_synthetic(source: SegmentsLike) -> bool:
    """Whether a JSON file says that it comes from generated data."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() != ".json":
        return False
    with Path(source).open("rb") as stream:
        return b'"synthetic":true' in stream.read(100)
