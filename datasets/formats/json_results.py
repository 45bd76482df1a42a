"""Results in ActivityNet's JSON, and in the submissions to EPIC-KITCHENS and Ego4D that follow it."""

import re
import struct
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tadbench.datasets import files
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import Entries, Key, as_key, distinct, parse_json
from tadbench.datasets.segments import Segments, Vocabulary

_TABLES = ("results", "detect_results", "retrieve_results")
_BYTES_AT_ONCE = 1 << 17

Read = tuple[Segments, Segments | None, bool]
"""The results, any second table for recall, and whether the file says that its data is generated."""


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


class _Rows:
    """Turns each batch of videos' rows into columns while it is in the processor's cache."""

    def __init__(self, name: str, opening: bytes | memoryview, size: int, labelled: bool) -> None:
        first = re.search(rb'\{[^{}]*"segment"[^{}]*\}', opening[:1_000_000])
        keys = set(re.findall(rb'"(\w+)"\s*:', first[0])) if first else set()
        has_pairs = {b"verb", b"noun"} <= keys and (b"action" in keys or b"label" not in keys)
        self.kind: Any = list[_Proposal] if not labelled else list[_VerbAndNoun] if has_pairs else list[_Detection]
        most = size // len('{"segment":[0,0],"score":0}')  # Memory that stays untouched costs nothing.
        self._numbers, self._codes, self._done = [np.empty(most) for _ in range(3)], np.empty(most, int), 0
        self._name, self._labels, self._counts = name, Vocabulary(), dict[Key, int]()

    def add(self, batch: dict[Key, list[Any]]) -> None:
        self._counts.update(zip(batch, map(len, batch.values()), strict=True))
        rows, (start, end, score) = list(chain.from_iterable(batch.values())), self._numbers
        pack, done = struct.Struct(f"{len(rows)}d").pack_into, self._done
        pack(start.data, 8 * done, *[row.segment.start for row in rows])
        pack(end.data, 8 * done, *[row.segment.end for row in rows])
        pack(score.data, 8 * done, *[row.score for row in rows])
        self._done += len(rows)
        self._codes[done : self._done] = self._labels.encode([row.label for row in rows])

    def ending_with(self, entries: Entries) -> Segments:
        for key, entry in entries.items():
            self.add({key: parse_json(self._name, entry, self.kind, f", video {key.name!r}")})
        videos, counts = tuple(distinct(self._name, self._counts)), [*self._counts.values()]
        video, (start, end, score) = (
            np.repeat(np.arange(len(videos)), counts),
            (own[: self._done] for own in self._numbers),
        )
        if not (finite := np.isfinite(start) & np.isfinite(end) & np.isfinite(score)).all():
            place = videos[video[np.argmin(finite)]]
            raise InputError(f"{self._name}, video {place!r}: a time or a score is NaN or infinite. Give a number.")
        return Segments(videos, self._labels.names, video, start, end, self._codes[: self._done], score)


def read(name: str, content: memoryview, labelled: bool, earlier: _Rows | None = None) -> Read:
    """Read a JSON object. `earlier` has the videos that were cut out of it."""
    keyed = parse_json(name, content, Entries)
    top = distinct(name, keyed)
    tables = {key: parse_json(name, top[key], Entries, f", {key!r}") for key in _TABLES if key in top}
    table = tables.get("results", tables.get("detect_results", keyed))
    if table is keyed and not all(memoryview(entry)[0] == ord("[") for entry in top.values()):
        raise InputError(f"{name} has no 'results' with a list for each video. See docs/formats.md for the layout.")
    found, second = (earlier or _Rows(name, content, len(content), labelled)).ending_with(table), tables.get(_TABLES[2])
    retrieved = None if second is None else _Rows(name, content, len(content), labelled).ending_with(second)
    return found, retrieved, bytes(top.get("synthetic", b"")) == b"true"


def read_in_pieces(path: Path, labelled: bool) -> Read | None:
    """Read a plain file a few videos at a time, in one pass and little memory. None means that it must be read whole.

    A piece decodes only if it was cut between two videos of `results`. So a wrong cut, like any fault, gives None.
    """
    try:
        if not path.is_file() or not _BYTES_AT_ONCE < (size := path.stat().st_size) <= files.MAX_BYTES:
            return None
        with path.open("rb") as stream:
            head = stream.read(10_000)
            opening = re.match(rb'\s*\{[^\[]*?"results"\s*:\s*\{', head)
            if not opening or opening[0].count(b"{") - opening[0].count(b"}") != 2:
                return None
            rows, waiting = _Rows(str(path), head, size, labelled), bytearray(b"{" + head[opening.end() :])
            decode = msgspec.json.Decoder(dict[Key, rows.kind], strict=False, dec_hook=as_key).decode  # type: ignore[name-defined]
            while block := stream.read(min(_BYTES_AT_ONCE, size - stream.tell())):
                if cut := re.search(rb"\}\s*(\])\s*,", block):
                    waiting += block[: cut.end(1)] + b"}"
                    rows.add(decode(waiting))
                    waiting = bytearray(b"{")
                waiting += memoryview(block)[cut.end() if cut else 0 :]
        return read(str(path), memoryview(opening[0] + waiting[1:]), labelled, rows)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, InputError):
        return None
