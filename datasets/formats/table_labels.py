"""Labels as a table of video, start, end, label and subset."""

import math
from dataclasses import replace

from tadbench.datasets.names import class_id, fold, video_stem
from tadbench.datasets.truth import Span, Truth, subset_key

from .headings import plain
from .tables import Columns, Table

COLUMNS = ("video", "start", "end", "label", "subset")


def read_labels(columns: Columns) -> Truth:
    """Read the rows. One with only a video and a subset lists a video with no action."""
    optional = ["subset", "label_id", "videoduration"]
    table = columns.read(["video", "label", "subset", "label_id"], ["start", "end", "videoduration"], optional)
    table.require("video", "subset")
    videos, labels = _videos(table), table.text("label")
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
    truth = replace(truth, durations=_by_video(videos, table, "videoduration"))
    if not table.in_frames:
        return truth
    return replace(truth.counting_frames(), rates=_by_video(videos, columns.read([], ["start", "fps"], ["fps"]), "fps"))


def _videos(table: Table) -> list[str]:
    """An id with and without its file's suffix is one video, and so are ids that differ in blanks that do not show."""
    listed = {name: " ".join(name.split()) for name in table.texts["video"][1]}
    names = set(listed.values())
    own = {name: stem if (stem := video_stem(tidy)) in names else name for name, tidy in listed.items()}
    return [own[name] for name in table.text("video")]


def _by_video(videos: list[str], table: Table, name: str) -> dict[str, float]:
    values = table.numbers[name].tolist() if name in table.numbers else []
    return {video: value for video, value in zip(videos, values, strict=False) if 0 < value < math.inf}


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
