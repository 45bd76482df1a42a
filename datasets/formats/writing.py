"""Writing detections and proposals: ActivityNet's JSON and THUMOS14's text."""

import csv
import gzip
import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike, read_bytes
from tadbench.datasets.ownership import OutputFolder
from tadbench.datasets.segments import Ints, Segments

JSON_OPENINGS = tuple(
    b'{"version":"VERSION 1.3",' + mark + b'"external_data":{},"results":{' for mark in (b"", b'"synthetic":true,')
)
"""How every result file that tadbench writes as JSON starts, to the byte: of real data, and of generated."""

_ROWS_AT_ONCE = 10_000


class _Row(msgspec.Struct, omit_defaults=True, gc=False):
    segment: tuple[float, float]
    score: float
    label: str = ""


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
            there = read_bytes(path)
            return (bytes(there[:100]).startswith(JSON_OPENINGS) and bytes(there[-2:]) == b"}}") or there == content
        return False

    return OutputFolder(folder, is_own)


def _batches(segments: Segments, rows: Ints) -> Iterator[list[tuple[str, float, float, str, float]]]:
    """A row in Python's objects takes several times the memory of its text, so only a few are made at once."""
    return (segments[rows[at : at + _ROWS_AT_ONCE]].rows() for at in range(0, len(rows), _ROWS_AT_ONCE))


def as_json(segments: Segments, synthetic: bool) -> bytes:
    """Segments in ActivityNet's format."""
    videos = {name: code for code, name in enumerate(dict.fromkeys(segments.videos))}
    video = np.array([videos[name] for name in segments.videos], int)[segments.video]
    order, bounds = np.argsort(video, kind="stable"), np.cumsum([0, *np.bincount(video, minlength=len(videos))])
    stream, encode = io.BytesIO(), msgspec.json.encode
    stream.write(JSON_OPENINGS[synthetic])
    for (name, code), (first, last) in zip(videos.items(), pairwise(bounds), strict=True):
        stream.write(b"," * (code > 0) + encode(name) + b":[")
        for count, rows in enumerate(_batches(segments, order[first:last])):
            stream.write(b"," * (count > 0) + encode([_Row(row[1:3], row[4], row[3]) for row in rows])[1:-1])
        stream.write(b"]")
    stream.write(b"}}")
    return stream.getvalue()


def _as_text(segments: Segments, path: Path, class_ids: Mapping[str, str]) -> bytes:
    id_of = {name: number for number, name in class_ids.items()}
    if missing := sorted({segments.labels[code] for code in np.unique(segments.label)} - id_of.keys()):
        raise InputError(f"{path}: THUMOS14 text needs a class id for {some(missing)}. Use labels that have a list.")
    if spaced := [video for video in segments.videos if len(video.split()) != 1]:
        raise InputError(f"{path}: THUMOS14 text cannot hold a video id with a blank ({some(spaced)}). Write .json.")
    stream = io.BytesIO()
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    writer = csv.writer(text, delimiter=" ", lineterminator="\n")
    for rows in _batches(segments, np.arange(len(segments))):
        writer.writerows((*row[:3], id_of[row[3]], row[4]) for row in rows)
    text.flush()
    return stream.getvalue()
