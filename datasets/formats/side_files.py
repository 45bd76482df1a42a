"""The small files that go with labels: frame rates, and lists of videos."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import Entries, PathLike, as_text, distinct, is_json, parse_json, read_utf8
from tadbench.datasets.names import match_videos

from .sheets import BLANKS, COMMENT, SEPARATORS, NoTable, Sheet, split_line

VideoList: TypeAlias = PathLike | Iterable[str] | None
Rates: TypeAlias = float | PathLike | Mapping[str, float] | None


class _Rate(msgspec.Struct):
    fps: float


def read_rates(source: float | PathLike | Mapping[str, float], videos: Collection[str]) -> dict[str, float]:
    """These videos' frames a second: one for all, such as 25 or "30000/1001", or each one's from JSON or a table."""
    if isinstance(source, str) and (one := re.fullmatch(r"(-?\d*[.,]?\d+)(?:/([1-9]\d*))? ?(?:fps)?", source)):
        source = float(one[1].replace(",", ".")) / int(one[2] or 1)
    if isinstance(source, int | float | np.number):
        given = dict.fromkeys(videos, float(source))
    else:
        given = dict(source) if isinstance(source, Mapping) else _rates_in(Path(source))
    if wrong := [rate for rate in given.values() if not 0 < rate < 1e6]:
        raise InputError(f"--fps: every frame rate must be a number above 0, and {wrong[0]:g} is none.")
    rates = dict(zip(match_videos(given, videos, by_name=True), given.values(), strict=True))
    if videos and rates.keys().isdisjoint(videos):
        raise InputError(f"--fps names no video of the labels: {some(given, 2)} against {some(videos, 2)}.")
    return rates


def _rates_in(path: Path) -> dict[str, float]:
    content = read_utf8(path)
    if is_json(content):
        entries = distinct(path, parse_json(path, content, Entries))
        read = {video: parse_json(path, own, float | _Rate, f", video {video!r}") for video, own in entries.items()}  # type: ignore[arg-type]
        return {video: own.fps if isinstance(own, _Rate) else own for video, own in read.items()}
    table = Sheet(path, as_text(path, content), ("video", "fps"), [("video", "fps")]).read(["video"], ["fps"])
    table.require("video", "fps")
    rates: dict[str, float] = {}
    for row, (video, rate) in enumerate(zip(table.text("video"), table.numbers["fps"].tolist(), strict=True)):
        if rates.setdefault(video, rate) != rate:
            raise table.error(row, f"{video} already has the rate {rates[video]:g}. Give a video only one.")
    return rates


def read_video_list(source: VideoList, known: Collection[str] = ()) -> list[str]:
    """Video ids from a JSON list, a table's `video` column or, with no header, the column with `known` ids."""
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
            return [video for video in sheet.read(["video"], []).text("video") if video]
    except NoTable:
        pass
    lines = [line for line in map(str.strip, text.splitlines()) if line and not re.match(COMMENT, line)]
    separator = next((own for own in SEPARATORS if any(own in line for line in lines)), ",")
    splits = [[[line] for line in lines], *([split_line(line, own) for line in lines] for own in (separator, BLANKS))]
    splits = [[[cell.strip("'\"[] ") for cell in row] for row in rows] for rows in splits]
    rows = max(splits, key=lambda rows: sum(map(are_known, rows))) if names else splits[1]
    if len(rows) == 1:
        return [cell for cell in rows[0] if cell]
    columns = [[row[at] for row in rows if row[at:] and row[at]] for at in range(max(map(len, rows), default=0))]
    listing = [column for column in columns if are_known(column)]
    if len(listing) > 1:
        raise InputError(f"{path}: several columns hold video ids. Give one id a line, or head their column 'video'.")
    return next(iter(listing or columns), [])
