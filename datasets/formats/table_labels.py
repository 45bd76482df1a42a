"""Labels as a table of video, start, end, label and subset."""

import math
import re
from dataclasses import replace

from tadbench.datasets.errors import InputError
from tadbench.datasets.names import class_id, fold, same_videos
from tadbench.datasets.truth import Span, Truth, subset_key

from .headings import plain
from .tables import Columns, Table

COLUMNS = ("video", "start", "end", "label", "subset")
_TOTAL = r"((grand|sub) ?)?totals?:?|sum:?|mean:?|average:?"


def read_labels(columns: Columns) -> Truth:
    """Read the rows. One with only a video and a subset lists a video with no action."""
    further = ["subset", "label_id", "videoduration"]
    table = columns.read(["video", "label", *further], ["start", "end"], further)
    table.require("video", "subset")
    videos, labels = _videos(table), table.text("label")
    if videos and re.fullmatch(_TOTAL, fold(videos[-1])) and videos.count(videos[-1]) == 1:
        raise table.error(len(videos) - 1, f"{videos[-1]!r} looks like a row of totals. Remove it.")
    subset_of: dict[str, str] = {}
    spans: list[Span] = []
    times = zip(table.numbers["start"].tolist(), table.numbers["end"].tolist(), strict=True)
    for row, (video, (start, end), label, cell) in enumerate(
        zip(videos, times, labels, table.text("subset"), strict=True)
    ):
        subset = cell.lower() or "all"
        if (earlier := subset_of.setdefault(video, subset)) != subset and subset_key(earlier) != subset_key(subset):
            raise table.error(row, f"{video} is already in the subset {earlier!r}. Keep a video in one.")
        if label and math.isfinite(start) and math.isfinite(end):
            spans.append((video, start, end, label))
        elif label or not (math.isnan(start) and math.isnan(end)):
            raise table.error(row, "the start, the end or the label is empty or NaN. Give all three, or none.")
    pairs = dict.fromkeys(zip(table.text("label_id"), labels, strict=True))
    numbered = [(number, label) for cell, label in pairs if label and (number := class_id(cell))]
    truth = Truth.of(table.source, spans, subset_of, numbered=numbered)
    if table.unit == "line" and (alike := [own for own in truth.namesakes() if not re.search(r"[/\\]", "".join(own))]):
        first, second = alike[0][:2]
        raise table.error(
            videos.index(second), f"{second!r} may be the video {first!r}. Spell them alike, or rename one."
        )
    truth = replace(truth, durations=table.per_video(videos, "videoduration"))
    if not table.in_frames:
        return truth
    frames = truth.spans.spans
    if frames.max(initial=0) < 1000 and (frames % 1).any():
        raise InputError(
            f"{table.source}: {frames[frames % 1 > 0][0]:.3f} is no whole frame. Remove any thousands separator."
        )
    return replace(truth.counting_frames(), rates=columns.read(["video", "fps"], [], ["fps"]).per_video(videos, "fps"))


def _videos(table: Table) -> list[str]:
    spelling = same_videos(table.texts["video"][1])
    return [spelling[name] for name in table.text("video")]


def read_column(columns: Columns, heading: str) -> dict[str, str]:
    """Each video's value in a further column. One of its rows is enough to give it."""
    column = plain(heading)
    table = columns.read(list({"video", column}), [])
    spelling: dict[str, str] = {}
    values: dict[str, str] = {}
    for row, (video, cell) in enumerate(zip(_videos(table), table.text(column), strict=True)):
        value = spelling.setdefault(fold(cell), cell)
        if value and values.setdefault(video, value) != value:
            raise table.error(row, f"{video} already has the {heading} {values[video]!r}. Give a video only one.")
    return values
