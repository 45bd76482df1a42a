"""BORIS's exports of aggregated and of tabular events, from version 7 on. A state is an instance of its behaviour."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from tadbench.datasets.errors import InputError, counted
from tadbench.datasets.names import media_ids
from tadbench.datasets.truth import Truth

from .cells import is_number
from .headings import plain
from .sheets import Sheet
from .tables import Table

HEADINGS = ("observationid", "behavior", "behaviortype", "status", "mediafilepath", "totallength", "subject")
_FILES = ("mediafilename", "mediafilepath", "mediafile")
_TEXTS = ("observationid", "observationtype", "subject", "source", "mediaduration", "timeoffset", *_FILES)
_NO_FILE = ("", "NA", "LIVE", "Not found")


class _State(NamedTuple):
    row: int
    start: float
    end: float


def is_export(sheet: Sheet) -> bool:
    """Whether a table is one of the two."""
    return sheet.has("behavior", "behaviortype") or sheet.has("behavior", "status", "mediafilepath")


def read_labels(sheet: Sheet) -> Truth:
    """Read the states, in seconds of their own media file. Point events have no length, and are left out."""
    kind, times = (
        "behaviortype" if sheet.has("behaviortype") else "status",
        ["start", "end"] if sheet.has("start") else ["time"],
    )
    modifiers = [heading for heading in sheet.headings if heading.startswith("modifier")]
    table = sheet.read([kind, "behavior", *_TEXTS, *modifiers], times, _TEXTS)
    table.require(kind, "behavior", times[0])
    if any("picture" in own or "image" in own for own in table.text("observationtype")):
        raise InputError(f"{sheet.path} has an observation of pictures, which have no video time. Export the others.")
    kinds, labels = [own.upper() for own in table.text(kind)], table.text("behavior")
    observations, subjects = table.text("observationid"), table.text("subject")
    keys = list(zip(observations, subjects, labels, *map(table.text, modifiers), strict=True))
    states = sorted(_paired(table, kinds, keys) if "time" in times else _whole(table, kinds))
    placed = list(_in_media(sheet, table, states))
    coded = defaultdict(list)
    for media, (row, start, end) in placed:
        coded[media, subjects[row], labels[row]].append((start, end, row))
    for first, second in (pair for own in coded.values() for pair in pairwise(sorted(own))):
        if second[0] < first[1] and observations[first[2]] != observations[second[2]]:
            raise table.error(second[2], "two observations code this action. Export only one observation of a video.")
    files = [*(media for media, _ in placed), *(own for own in _files(table) if own not in _NO_FILE)]
    ids = media_ids(files)
    spans = [(ids[media], start, end, labels[row]) for media, (row, start, end) in placed]
    points = kinds.count("POINT")
    notes = [f"{counted(points, 'point event')} of BORIS left out, having no length."] * (points > 0)
    truth = Truth.of(sheet.path, spans, dict.fromkeys(ids.values(), "all"))
    return replace(truth, notes=[*truth.notes, *notes])


def _whole(table: Table, kinds: list[str]) -> Iterator[_State]:
    for row, (start, end) in enumerate(
        zip(table.numbers["start"].tolist(), table.numbers["end"].tolist(), strict=True)
    ):
        if kinds[row] != "POINT":
            if not end >= start:
                raise table.error(row, "this state has no stop after its start. Close it in BORIS.")
            yield _State(row, start, end)


def _paired(table: Table, kinds: list[str], keys: list[tuple[str, ...]]) -> Iterator[_State]:
    """Pair each START with the next STOP of its subject, behaviour and modifiers, in whatever order the rows stand."""
    times, running = table.numbers["time"].tolist(), defaultdict[tuple[str, ...], list[int]](list)
    for row in sorted(range(len(times)), key=lambda row: (times[row], kinds[row])):
        if kinds[row] == "START":
            running[keys[row]].append(row)
        elif kinds[row] == "STOP" and running[keys[row]]:
            first = running[keys[row]].pop(0)
            yield _State(first, times[first], times[row])
        elif kinds[row] != "POINT":
            raise table.error(row, f"this {kinds[row]} has no START before it. Fix the unpaired events in BORIS.")
    if unpaired := [row for rows in running.values() for row in rows]:
        raise table.error(unpaired[0], "this START has no STOP. Fix the unpaired events in BORIS.")


def _files(table: Table) -> list[str]:
    return table.text(next((name for name in _FILES if name in table.texts), ""))


def _in_media(sheet: Sheet, table: Table, states: list[_State]) -> Iterator[tuple[str, _State]]:
    """BORIS adds the observation's offset to each time, and its clock runs on through the first player's files."""
    above = defaultdict[str, list[str]](list)
    for cells in filter(lambda cells: len(cells) > 1, sheet.above):
        above[plain(cells[0])].append(cells[1])
    files, observations = _files(table), table.text("observationid")
    sources, lengths, offsets = map(table.text, ("source", "mediaduration", "timeoffset"))
    played = defaultdict[str, dict[str, None]](dict)
    for row, (observation, file) in enumerate(zip(observations, files, strict=True)):
        if above["player1"] and file not in (*above["player1"], *_NO_FILE):
            raise table.error(row, f"{file} is not the media file that the top of the export names. Join no exports.")
        played[observation] |= dict.fromkeys(above["player1"] or [file] * (file not in _NO_FILE))
    for row, start, end in states:
        listed = re.split(r"player #\d+:", sources[row])[1:2]
        media = [own for part in listed for own in map(str.strip, part.strip("| ").split(";")) if own]
        media = media or [*played[observations[row]]] or [observations[row] or [*above["observationid"], "live"][0]]
        offset = _number(table, row, offsets[row] or [*above["timeoffset"], "0"][0])
        start, end, index, bounds = start - offset, end - offset, 0, [0.0]
        if len(media) > 1:
            durations = [own for own in lengths[row].split("|")[0].split(";") if own.strip()]
            if len(durations) != len(media):
                raise table.error(
                    row,
                    "several media files share one clock, and this export lacks their lengths. Export it with BORIS 9.",
                )
            bounds = [0.0, *accumulate(_number(table, row, own) for own in durations)]
            index = sum(start >= bound for bound in bounds[1:-1])
            if index < len(media) - 1 and end > bounds[index + 1] + 0.1:
                raise table.error(row, "this state runs over several media files. Stop it at the end of the first.")
        yield media[index], _State(row, round(start - bounds[index], 6), round(end - bounds[index], 6))


def _number(table: Table, row: int, cell: str) -> float:
    if not is_number(cell := cell.strip()) or ":" in cell:
        raise table.error(row, f"the time offset or media duration {cell!r} is not a number of seconds.")
    return float(cell.replace(",", "."))
