"""Class lists: what the numbers in a result file or a label file mean."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any, TypeAlias

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import Entries, PathLike, as_text, distinct, is_json, parse_json, read_utf8
from tadbench.datasets.names import class_number, fold

from .headings import meanings, plain
from .sheets import COMMENT, SEPARATORS, split_line

ClassesLike: TypeAlias = PathLike | Mapping[int, str] | Mapping[str, str] | Mapping[str, int] | Sequence[str] | None

_ID = r"[\"']?(c?\d{1,18}(?:\.0+)?)[\"']?"
_BY_BLANKS = (rf"{_ID}[\s:=.)-]+(.+)", rf"{_ID}\s+(.+?)\s+(\d+)", rf"(.+?)[\s:=]+{_ID}")
_ID_HEADINGS = ("label_id", "id", "idx", "index", "number")
_NAME_HEADINGS = ("name", "key", "label", "names", "classes", "actions")

_Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class ClassList:
    """Each id's name. In a list of names alone the ids are `counted`, from 0."""

    source: str
    names: Mapping[str, str]
    counted: bool = False


def read_class_list(source: ClassesLike, known: Collection[str] = ()) -> ClassList:
    """Read ids with names, or names alone. Of the ways to read a text, the one with most `known` names is right."""
    if not isinstance(source, str | os.PathLike):
        return _from_values("The class list", () if source is None else source)
    path = Path(source)
    content = read_utf8(path)
    if is_json(content):
        values = parse_json(path, content, Any)
        if isinstance(values, dict):
            distinct(path, parse_json(path, content, Entries))
        return _from_values(str(path), values)
    text, wanted = as_text(path, content), {fold(name) for name in known}
    if re.fullmatch(r"\s*\{[^\n]*\}\s*", text):  # Python's dictionary, printed on one line.
        text = re.sub(r"(?<=['\"]),\s*(?=\d+:)", "\n", text)
    lines = [(at, line.rstrip(" \t,;}]").lstrip(" {[")) for at, line in enumerate(text.splitlines(), 1)]
    lines = [(at, line) for at, line in lines if line and (not re.match(COMMENT, line) or fold(line) in wanted)]
    readings = [own for rows in _splits(lines) for own in _readings(rows, wanted)]
    if not readings:
        raise InputError(f"{path} names no class. Write one a line, like '7 BaseballPitch'.")
    counted, entries = max(readings, key=lambda own: len(wanted & {fold(name) for _, _, name in own[1]}))
    names: dict[str, str] = {}
    for line, number, name in entries:
        if not number or not name:
            raise InputError(f"{path}, line {line}: a class needs an id and a name. Write it like '7 BaseballPitch'.")
        if names.setdefault(number, name) != name:
            raise InputError(f"{path}, line {line}: the id {number} already names another class. Keep one.")
    return ClassList(str(path), names, counted)


def _from_values(source: str, values: Any) -> ClassList:
    if isinstance(values, set | frozenset):
        raise InputError("A set of classes has no order, and so no ids. Give a list.")
    is_keyed = hasattr(values, "items")
    pairs = list(values.items() if is_keyed else enumerate(values))
    if pairs and all(isinstance(own, dict) and {"id", "name"} <= own.keys() for _, own in pairs):
        is_keyed, pairs = True, [(own["id"], own["name"]) for _, own in pairs]
    if is_keyed and len(pairs) == 1 and isinstance(pairs[0][1], list | dict):
        return _from_values(source, pairs[0][1])
    if any(isinstance(name, list | dict) for _, name in pairs):
        raise InputError(f'{source} must be a list of names, or give each id its name, like {{"7": "Diving"}}.')
    if not all(class_number(str(key)) for key, _ in pairs):
        pairs = [(number, name) for name, number in pairs]
    names: dict[str, str] = {}
    for key, name in pairs:
        if not (number := class_number(str(key))) or number in names:
            raise InputError(f"{source}: the id {key!r} is no whole number, or names two classes. Give each its own.")
        names[number] = str(name).strip()
    return ClassList(source, names, bool(names) and not is_keyed)


def _splits(lines: Sequence[tuple[int, str]]) -> Iterator[_Lines]:
    """The ways to cut the lines into cells that suit most of them, the likeliest first."""
    cuts = [[(at, split_line(line, own)) for at, line in lines] for own in SEPARATORS]
    for pattern in _BY_BLANKS:
        cuts.append([(at, [*own.groups()] if (own := re.fullmatch(pattern, line)) else [line]) for at, line in lines])
    for rows in cuts:
        if len(rows) == 1 and len(rows[0][1]) > 1 and not any(map(class_number, rows[0][1])):
            yield [(rows[0][0], [cell]) for cell in rows[0][1]]
        elif 2 * sum(len(cells) > 1 for _, cells in rows) >= len(rows):
            yield rows
    yield [(at, [line.removeprefix("- ")]) for at, line in lines]


def _readings(rows: _Lines, wanted: Collection[str]) -> Iterator[tuple[bool, list[tuple[int, str, str]]]]:
    """Each choice of a column of names: whether its ids are counted, and its (line, id, name) entries."""
    width = max((len(cells) for _, cells in rows), default=0)
    rows = [(at, [_unquoted(cell) for cell in cells] + [""] * (width - len(cells))) for at, cells in rows]
    places = range(width)
    numeric = [c for c in places if width > 1 and 2 * sum(bool(class_number(r[c])) for _, r in rows) >= len(rows)]

    def is_header(cells: list[str]) -> bool:
        return not any(fold(cell) in wanted for cell in cells) and bool({*_meant(cells)} & {*_NAME_HEADINGS})

    if numeric:
        body = list(dropwhile(lambda row: not any(class_number(row[1][c]) for c in numeric), rows))
    else:
        body = rows[next((at + 1 for at, (_, cells) in enumerate(rows[:3]) if is_header(cells)), 0) :]
    header = _meant(rows[-len(body) - 1][1]) if len(body) < len(rows) else [""] * width

    def first(columns: Sequence[int], headings: Sequence[str]) -> list[int]:
        return sorted(columns, key=lambda c: ([*headings, header[c]].index(header[c]), not header[c]))

    ids = first(numeric, _ID_HEADINGS)[:1]
    for column in first([c for c in places if c not in numeric] or [c for c in places if c not in ids], _NAME_HEADINGS):
        numbers = [class_number(r[ids[0]]) or "" for _, r in body] if ids else map(str, range(len(body)))
        entries = [(at, number, cells[column]) for (at, cells), number in zip(body, numbers, strict=True)]
        if len({name for _, _, name in entries}) > (len(entries) > 1):  # "gesture 1" and "gesture 2" are whole names.
            yield not ids, entries


def _meant(cells: Sequence[str]) -> list[str]:
    return meanings([plain(cell) for cell in cells])


def _unquoted(cell: str) -> str:
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] in "'\"" else cell
