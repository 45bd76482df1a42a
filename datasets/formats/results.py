"""Reading detections and proposals: ActivityNet's JSON and its kin, tables, and what a training loop has in memory."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import (
    Entries,
    Key,
    PathLike,
    as_key,
    as_text,
    distinct,
    encoded,
    is_json,
    parse_json,
    read_utf8,
)
from tadbench.datasets.segments import Segments, Vocabulary

from .arrays import Arrays
from .headings import meanings, plain
from .sheets import Sheet
from .tables import Columns

if TYPE_CHECKING:
    import pandas as pd

SegmentsLike: TypeAlias = "PathLike | pd.DataFrame | Mapping[str, Any] | Segments | ResultFile"
COLUMNS = ("video", "start", "end", "label", "score")

_TABLES = ("results", "detect_results", "retrieve_results")
_BYTES_AT_ONCE = 1 << 17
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


def read_results(source: SegmentsLike, *, labelled: bool = True) -> ResultFile:
    """Read detections or, if not `labelled`, proposals. Proposals without scores are ranked by their order."""
    if isinstance(source, ResultFile | Segments):
        return source if isinstance(source, ResultFile) else ResultFile(source)
    if isinstance(source, Mapping) and "start" not in meanings([plain(key) for key in source]):
        return _from_json("The dictionary", encoded(source), labelled)
    if not isinstance(source, str | os.PathLike):
        return _from_columns(Arrays(source), labelled)
    path = Path(source)
    content = read_utf8(path)
    if is_json(content) and re.match(rb"\s*\[", content):
        rows = Arrays(parse_json(path, content, list[dict[str, Any]]) or {})
        rows.source = str(path)
        return _from_columns(rows, labelled)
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
    has_rates = table.in_frames and columns.has("fps")
    rates = columns.read(["fps"], []).per_video(table.text("video"), "fps") if has_rates else {}
    return ResultFile(found, columns.source, in_frames=table.in_frames, rates=rates)


def _from_json(name: str, content: memoryview, labelled: bool) -> ResultFile:
    kind = _row_type(content, labelled)
    pieces, rest = _pieces(content)
    try:
        return _from_pieces(name, pieces, rest, kind)
    except (msgspec.DecodeError, UnicodeDecodeError, InputError):
        if not pieces:
            raise
    return _from_pieces(name, [], content, kind)  # A cut fell in the wrong place, or there is a fault to name.


def _row_type(content: memoryview, labelled: bool) -> Any:
    first = re.search(rb'\{[^{}]*"segment"[^{}]*\}', content[:1_000_000])
    keys = set(re.findall(rb'"(\w+)"\s*:', first[0])) if first else set()
    has_pairs = {b"verb", b"noun"} <= keys and (b"action" in keys or b"label" not in keys)
    return _Proposal if not labelled else _VerbAndNoun if has_pairs else _Detection


def _pieces(content: memoryview) -> tuple[list[memoryview], memoryview]:
    """Runs of videos cut out of a large file's `results`, and the file without them.

    A run decodes in one pass, where finding each video's end takes a second one. It decodes only if it was cut right.
    """
    opening = re.match(rb'[^\[]{0,10000}?"results"\s*:\s*\{', content)
    if not opening or opening[0].count(b"{") - opening[0].count(b"}") != 2:
        return [], content
    pieces, start = [], opening.end()
    while cut := re.compile(rb"\}\s*(\])\s*,").search(content, start + _BYTES_AT_ONCE):
        pieces.append(content[start : cut.end(1)])
        start = cut.end()
    return pieces, memoryview(opening[0] + content[start:]) if pieces else content


def _from_pieces(name: str, pieces: list[memoryview], rest: memoryview, kind: Any) -> ResultFile:
    keyed = parse_json(name, rest, Entries)
    top = distinct(name, keyed)
    tables = {key: parse_json(name, top[key], Entries, f", {key!r}") for key in _TABLES if key in top}
    table = tables.get("results", tables.get("detect_results", keyed))
    if table is keyed and not all(memoryview(entry)[0] == ord("[") for entry in top.values()):
        raise InputError(f"{name} has no 'results' with a list for each video. See docs/formats.md for the layout.")
    decode = msgspec.json.Decoder(dict[Key, list[kind]], strict=False, dec_hook=as_key).decode

    def each_video(entries: Entries) -> Iterator[dict[Key, list[Any]]]:
        return ({key: parse_json(name, own, list[kind], f", video {key.name!r}")} for key, own in entries.items())

    size = len(rest) + sum(map(len, pieces))
    found = _segments(name, chain((decode(b"".join((b"{", piece, b"}"))) for piece in pieces), each_video(table)), size)
    retrieved = _segments(name, each_video(tables["retrieve_results"]), size) if "retrieve_results" in tables else None
    return ResultFile(found, name, bytes(top.get("synthetic", b"")) == b"true", retrieved=retrieved)


def _segments(name: str, batches: Iterable[dict[Key, list[Any]]], size: int) -> Segments:
    """Turn each batch of videos' rows into columns while it is in the processor's cache."""
    most = size // len('{"segment":[0,0],"score":0}')  # Memory that stays untouched costs nothing.
    start, end, score, codes, done = np.empty(most), np.empty(most), np.empty(most), np.empty(most, int), 0
    labels, counts = Vocabulary(), dict[Key, int]()
    for batch in batches:
        counts.update(zip(batch, map(len, batch.values()), strict=True))
        rows = list(chain.from_iterable(batch.values()))
        pack = struct.Struct(f"{len(rows)}d").pack_into
        pack(start.data, 8 * done, *[row.segment.start for row in rows])
        pack(end.data, 8 * done, *[row.segment.end for row in rows])
        pack(score.data, 8 * done, *[row.score for row in rows])
        codes[done : done + len(rows)] = labels.encode([row.label for row in rows])
        done += len(rows)
    videos, video = tuple(distinct(name, counts)), np.repeat(np.arange(len(counts)), [*counts.values()])
    read = Segments(videos, labels.names, video, start[:done], end[:done], codes[:done], score[:done])
    if not (finite := np.isfinite(read.start) & np.isfinite(read.end) & np.isfinite(read.score)).all():
        place = videos[video[np.argmin(finite)]]
        raise InputError(f"{name}, video {place!r}: a time or a score is NaN or infinite. Give a number.")
    return read
