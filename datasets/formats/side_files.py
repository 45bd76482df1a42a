"""The small files that go with labels: frame rates, and lists of videos."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import Entries, PathLike, as_text, distinct, is_json, parse_json, read_utf8
from tadbench.datasets.names import match_videos

from .arrays import Arrays
from .cells import positive_number
from .sheets import BLANKS, COMMENT, SEPARATORS, NoTable, Sheet, split_line

VideoList: TypeAlias = PathLike | Iterable[str] | None
Rates: TypeAlias = float | PathLike | Mapping[str, float] | None

_YES_AND_NO = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"1", "0"}, {"x", ""}, {"yes", ""})


def read_rates(source: float | PathLike | Mapping[str, float], videos: Collection[str]) -> dict[str, float]:
    """These videos' frames a second: one for all, such as 25 or "30000/1001", or each one's from JSON or a table."""
    if hasattr(source, "items"):
        given = {str(video): _rate(rate) for video, rate in source.items()}
    elif isinstance(source, os.PathLike) or (
        isinstance(source, str) and not re.fullmatch(r"(?i)-?[\d.,/]+ ?(fps|hz)?", source)
    ):
        given = _rates_in(Path(source), videos)
    else:
        given = dict.fromkeys(videos, _rate(source))
    rates: dict[str, float] = {}
    for video, rate in zip(match_videos(given, videos, by_name=True), given.values(), strict=True):
        if rates.setdefault(video, rate) != rate:
            raise InputError(f"--fps gives {video} both {rates[video]:g} and {rate:g}. Give a video only one rate.")
    if videos and rates.keys().isdisjoint(videos):
        raise InputError(f"--fps names no video of the labels: {some(given, 2)} against {some(videos, 2)}.")
    return rates


def _rate(value: object) -> float:
    if not (rate := positive_number(str(value))) or rate >= 1e6:
        raise InputError(f"--fps: every frame rate must be a number above 0, and {str(value)[:40]!r} is none.")
    return rate


def _rates_in(path: Path, videos: Collection[str]) -> dict[str, float]:
    content = read_utf8(path)
    if is_json(content):
        entries = {
            video: parse_json(path, own, Any)
            for video, own in distinct(path, parse_json(path, content, Entries)).items()
        }
        return {video: _rate(own.get("fps") if isinstance(own, dict) else own) for video, own in entries.items()}
    if rate := positive_number(text := as_text(path, content)):
        return dict.fromkeys(videos, rate)
    table = Sheet(path, text, ("video", "fps"), [("video", "fps")]).read(["video", "fps"], [])
    table.require("video")
    for cell in filter(None, table.texts["fps"][1]):
        _rate(cell)
    return table.per_video(table.text("video"), "fps")


def read_video_list(source: VideoList, known: Collection[str] = ()) -> list[str]:
    """Video ids from a JSON list, a table's `video` column or, with no header, the column with `known` ids."""
    if hasattr(source, "columns"):
        return Arrays(source).read(["video"], []).text("video")
    if not isinstance(source, str | os.PathLike):
        return [] if source is None else [str(video) for video in source]
    path = Path(source)
    content = read_utf8(path)
    if is_json(content):
        return [str(video).strip() for video in parse_json(path, content, list[str | int])]
    text, names = as_text(path, content), set(known)

    def are_known(cells: Iterable[str]) -> bool:
        return not names.isdisjoint(match_videos(cells, names, by_name=True))

    try:
        sheet = Sheet(path, text, ["video"], least=1)
        if not are_known([*sheet.written, *(cell for row in sheet.above for cell in row)]):
            return _video_column(sheet)
    except NoTable:
        pass
    lines = [re.sub(r"\s#.*", "", line).strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not re.match(COMMENT, line)]
    separator = next((own for own in SEPARATORS if any(own in line for line in lines)), ",")
    splits = [[[line] for line in lines], *([split_line(line, own) for line in lines] for own in (separator, BLANKS))]
    splits = [[[cell.strip("'\"[]:, ") for cell in row] for row in rows] for rows in splits]
    rows = max(splits, key=lambda rows: sum(map(are_known, rows))) if names else splits[1]
    if len(rows) == 1:
        return [cell for cell in rows[0] if cell]
    columns = [[row[at] for row in rows if row[at:] and row[at]] for at in range(max(map(len, rows), default=0))]
    listing = [column for column in columns if are_known(column)]
    if len(listing) > 1:
        raise InputError(f"{path}: several columns hold video ids. Give one id a line, or head their column 'video'.")
    return next(iter(listing or columns), [])


def _video_column(sheet: Sheet) -> list[str]:
    others = [name for name in sheet.header if name and sheet.header.count(name) == 1]
    table = sheet.read(list({"video", *others}), [])
    for name, (_, cells) in table.texts.items():
        answers = {cell.lower() for cell in cells}
        if name != "video" and any(answers == own for own in _YES_AND_NO):
            raise InputError(f"{sheet.path}: the column {name!r} says yes and no. List only the videos to leave out.")
    return [video for video in table.text("video") if video]
