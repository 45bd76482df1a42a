"""ELAN's tab-delimited and CSV exports, with a row for each annotation or a column for each tier."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise, product, takewhile
from pathlib import Path
from urllib.parse import unquote

from tadbench.datasets.errors import InputError
from tadbench.datasets.truth import Truth

from .cells import TIMECODE, clock_seconds, is_number
from .elan import Annotation, as_labels
from .headings import plain
from .sheets import SEPARATORS, split_line

_SPELLING = r" - (hh:mm:ss\.ms|ss\.msec|msec|PAL.*|NTSC.*)$"
_Row = tuple[int, str, list[str]]
"""A line's number, its media file and its cells."""


def has_tier_columns(text: str) -> bool:
    """Whether a text has the header of a column for each tier, in any language."""
    return re.search(r" - (hh:mm:ss\.ms|ss\.msec|msec|PAL|NTSC)[^\n]* - \1", text[:10_000]) is not None


def read_labels(path: Path, text: str) -> Truth | None:
    """Read an export; None if the text is none. Its video is the media file or .eaf that it names, or else its name."""
    lines = text.splitlines()
    for separator in SEPARATORS:
        rows = list(_rows(path, lines, separator))
        annotations = _by_tier(path, rows) if has_tier_columns(text) else _by_annotation(rows)
        if annotations:
            return as_labels(path, annotations)
    return None


def _rows(path: Path, lines: Sequence[str], separator: str) -> Iterator[_Row]:
    media, is_first = Path(path.name.removesuffix(".gz")).stem, True
    for number, line in enumerate(lines, 1):
        if named := re.match(r'"?#(.+?)(?: -- offset: (-?\d+)|\.eaf"?\W*$)', line):
            if is_first and int(named[2] or 0):
                raise InputError(f"{path}, line {number}: the times may or may not include this offset. Pass the .eaf.")
            media, is_first = unquote(named[1]) if is_first else media, is_first and not named[2]
        elif any(cells := split_line(line, separator)):
            file = next((cell.removesuffix(".eaf") for cell in reversed(cells) if cell.endswith(".eaf")), media)
            is_first = True
            yield number, file, cells


def _seconds(cell: str, in_milliseconds: bool) -> float:
    clock = clock_seconds(cell)
    return float(cell.replace(",", ".")) / (1000 if in_milliseconds else 1) if clock is None else clock


def _by_annotation(rows: list[_Row]) -> list[Annotation]:
    """No header says which options were ticked, so find the columns under which every row adds up.

    A row has a tier and a participant or fewer, then a begin, an end and perhaps a duration, each in one to four
    spellings, and then the value. One name before times in one spelling could be a video in any table, and two times
    alone add up to nothing: those are taken only with little else beside them.
    """
    rows = list(dropwhile(lambda row: not any(map(is_number, row[2])), rows))
    for spellings, times, names in product((4, 3, 2, 1), (3, 2), (2, 1, 0)):
        last = names + spellings * times
        is_bare = all(len(own) == last + 1 and not any(own[1:names]) for _, _, own in rows)
        if (names, spellings) == (1, 1) or (last == names + 2 and not is_bare):
            continue
        blocks = [cells[names:last] for _, _, cells in rows]
        in_milliseconds = spellings == 1 and all(cell.isdigit() for own in blocks for cell in own)
        read = list(takewhile(bool, (_times(own, spellings, times, in_milliseconds) for own in blocks)))
        # Whole seconds, as a spreadsheet saves them, look like very few milliseconds.
        if rows and len(read) == len(rows) and not (in_milliseconds and max(own[1] - own[0] for own in read) < 0.5):
            values = [cells[last] if cells[last:] and not cells[last].endswith(".eaf") else "" for _, _, cells in rows]
            return [
                Annotation(media, cells[0] if names else "", own[0], own[1], value)
                for (_, media, cells), own, value in zip(rows, read, values, strict=True)
            ]
    return []


def _times(cells: list[str], spellings: int, times: int, in_milliseconds: bool) -> list[float]:
    """A row's begin, end and any duration; nothing if its cells are not such times, or if they disagree."""
    groups = [cells[at : at + spellings] for at in range(0, len(cells), spellings)]
    groups = [own[:1] + [cell for cell in own[1:] if not re.fullmatch(TIMECODE, cell)] for own in groups]
    if len(cells) < spellings * times or not all(is_number(cell) for own in groups for cell in own):
        return []
    seconds = [_seconds(own[0], in_milliseconds) for own in groups]
    gaps = [abs(seconds[1] - seconds[0] - duration) for duration in seconds[2:]]
    for own, time in zip(groups, seconds, strict=True):
        gaps += [min(abs(_seconds(cell, unit) - time) for unit in (False, True)) for cell in own[1:]]
    return seconds if seconds[1] >= seconds[0] and max(gaps, default=0) < 0.002 else []


def _by_tier(path: Path, rows: list[_Row]) -> list[Annotation]:
    top = next((at for at, row in enumerate(rows) if sum(bool(re.search(_SPELLING, c)) for c in row[2]) > 1), None)
    if top is None:
        return []
    header = rows[top][2]
    spellings = [found[1] if (found := re.search(_SPELLING, cell)) else "" for cell in header]
    best = next((own for own in ("ss.msec", "msec", "hh:mm:ss.ms") if spellings.count(own) > 1), None)
    times = [at for at, own in enumerate(spellings) if own == best][:2]
    tiers = [at for at, own in enumerate(spellings) if not own and plain(header[at]) not in ("", "file", "filepath")]
    annotations: list[Annotation] = []
    for line, media, cells in (row for row in rows[top:] if row[2] != header):
        cells += [""] * (len(header) - len(cells))
        if not times or not all(cells[at].isdigit() if best == "msec" else is_number(cells[at]) for at in times):
            raise InputError(f"{path}, line {line}: there are no times in seconds, milliseconds or hh:mm:ss.ms.")
        start, end = (_seconds(cells[at], best == "msec") for at in times)
        if header[times[1]].lower().startswith(("dur", "dauer", "duur")):
            start, end = (
                (start - end, start)
                if header[times[0]].lower().startswith(("end", "ein", "fin"))
                else (start, start + end)
            )
        annotations += [
            Annotation(media, header[at], start, end, cells[at])
            for at in tiers
            if cells[at] and not cells[at].endswith(".eaf")
        ]
    starts = {(own.media, own.start, own.tier) for own in annotations}
    for first, second in pairwise(sorted(annotations)):
        goes_on = first[:2] == second[:2] and first.value == second.value and first.end == second.start
        others = (header[at] for at in tiers if header[at] != first.tier)
        if goes_on and any((own.media, own.start, tier) in starts for tier in others for own in (first, second)):
            raise InputError(
                f"{path}: {first.value!r} at {first.end:g} s may be one annotation that the export sliced or repeated. "
                "Pass the .eaf."
            )
    return annotations
