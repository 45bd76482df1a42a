"""Reading detections and proposals: ActivityNet's JSON and its kin, tables, and what a training loop has in memory."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import Entries, PathLike, as_text, distinct, is_json, parse_json, read_utf8
from tadbench.datasets.segments import Segments, Vocabulary

from .arrays import Arrays
from .headings import meanings, plain
from .sheets import Sheet
from .tables import Columns

if TYPE_CHECKING:
    import pandas as pd

SegmentsLike: TypeAlias = "PathLike | pd.DataFrame | Mapping[str, Any] | Segments | ResultFile"
COLUMNS = ("video", "start", "end", "label", "score")

_ROWS_AT_ONCE = 1000
_PROPOSAL_LAYOUTS = (COLUMNS, ("video", "start", "end", "score"), ("video", "start", "end"))


@dataclass(frozen=True)
class ResultFile:
    """A method's segments, and what their file says of them. `retrieved` is Ego4D's second table, for recall."""

    found: Segments
    name: str = "The detections"
    synthetic: bool = False
    in_frames: bool = False
    retrieved: Segments | None = None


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


class _VerbAndNoun(msgspec.Struct, gc=False):
    """A row of an EPIC-KITCHENS submission."""

    segment: _Span
    score: float
    verb: int
    noun: int
    action: str

    @property
    def label(self) -> str:
        """ "verb,noun"; and then the action's own pair, if that is another."""
        pair = f"{self.verb},{self.noun}"
        return pair if self.action == pair else f"{pair},{self.action}"


class _Results(msgspec.Struct):
    results: Entries | None = None
    detect_results: Entries | None = None
    retrieve_results: Entries | None = None
    synthetic: Any = False


def read_results(source: SegmentsLike, *, labelled: bool = True) -> ResultFile:
    """Read detections or, if not `labelled`, proposals. Proposals without scores are ranked by their order."""
    if isinstance(source, ResultFile | Segments):
        return source if isinstance(source, ResultFile) else ResultFile(source)
    if isinstance(source, Mapping) and "start" not in meanings([plain(key) for key in source]):
        return _from_json("The dictionary", _as_json(source), labelled)
    if not isinstance(source, str | os.PathLike):
        return _from_columns(Arrays(source), labelled)
    path = Path(source)
    content = read_utf8(path)
    if is_json(content):
        return _from_json(str(path), content, labelled)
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
    return ResultFile(found, columns.source, in_frames=table.in_frames)


def _as_json(results: Mapping[str, Any]) -> memoryview:
    """A results dictionary goes the way of its file. Its numbers may be numpy's or torch's."""
    try:
        return memoryview(msgspec.json.encode(results, enc_hook=lambda value: value.tolist()))
    except (AttributeError, TypeError) as error:
        raise InputError(f"The dictionary holds more than numbers, text, lists and arrays ({error}).") from None


def _from_json(name: str, content: memoryview, labelled: bool) -> ResultFile:
    file = parse_json(name, content, _Results)
    table = file.detect_results if file.results is None else file.results
    if table is None:
        table = parse_json(name, content, Entries)
        if not all(memoryview(entry)[0] == ord("[") for entry in table.values()):
            raise InputError(f"{name} has no 'results' with a list for each video. See docs/formats.md for the layout.")
    found, retrieved = (
        None if own is None else _segments(name, distinct(name, own), labelled)
        for own in (table, file.retrieve_results)
    )
    assert found is not None
    return ResultFile(found, name, file.synthetic is True, retrieved=retrieved)


def _segments(name: str, entries: Mapping[str, msgspec.Raw], labelled: bool) -> Segments:
    """Decode a video at a time, and turn its rows into columns while they are in the processor's cache."""
    first = next((bytes(memoryview(entry)[:1000]) for entry in entries.values() if len(entry) > 20), b"")
    has_pairs = all(key in first for key in (b'"verb"', b'"noun"')) and (
        b'"action"' in first or b'"label"' not in first
    )
    kind: Any = list[_VerbAndNoun] if labelled and has_pairs else list[_Detection] if labelled else list[_Proposal]
    decode: Callable[[msgspec.Raw], Sequence[Any]] = msgspec.json.Decoder(kind, strict=False).decode
    counts: list[int] = []

    def batches() -> Iterable[list[Any]]:
        waiting: list[Any] = []
        for video, entry in entries.items():
            try:
                rows = decode(entry)
            except (msgspec.DecodeError, UnicodeDecodeError):
                rows = parse_json(name, entry, kind, f", video {video!r}")
            counts.append(len(rows))
            waiting += rows
            if len(waiting) >= _ROWS_AT_ONCE:
                yield from (waiting[at : at + 2 * _ROWS_AT_ONCE] for at in range(0, len(waiting), 2 * _ROWS_AT_ONCE))
                waiting = []
        yield waiting

    # No row is written in fewer bytes than this. Memory that stays untouched costs nothing.
    most = sum(map(len, entries.values())) // len('{"segment":[0,0],"score":0}')
    start, end, score, codes, done = np.empty(most), np.empty(most), np.empty(most), np.empty(most, int), 0
    labels = Vocabulary()
    for rows in batches():
        pack = struct.Struct(f"{len(rows)}d").pack_into
        pack(start.data, 8 * done, *[row.segment.start for row in rows])
        pack(end.data, 8 * done, *[row.segment.end for row in rows])
        pack(score.data, 8 * done, *[row.score for row in rows])
        codes[done : done + len(rows)] = labels.encode([row.label for row in rows])
        done += len(rows)
    video = np.repeat(np.arange(len(entries)), counts)
    read = Segments(tuple(entries), labels.names, video, start[:done], end[:done], codes[:done], score[:done])
    if not (finite := np.isfinite(read.start) & np.isfinite(read.end) & np.isfinite(read.score)).all():
        place = read.videos[video[np.argmin(finite)]]
        raise InputError(f"{name}, video {place!r}: a time or a score is NaN or infinite. Give a number.")
    return read
