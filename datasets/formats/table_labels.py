"""Labels as a table of video, start, end, label and subset."""

import math
from collections import Counter
from pathlib import Path

from tadbench.datasets.files import read_text
from tadbench.datasets.names import fold, video_stem
from tadbench.datasets.truth import Span, Truth, subset_key

from .sheets import Sheet, Table, column_name

TEXTS = ("video", "label", "subset")
NUMBERS = ("start", "end")


def read_labels(table: Table, benchmark: str) -> Truth:
    """Read the rows. One with only a video and a subset lists a video with no action."""
    table.require("video", "subset")
    videos, labels = _videos(table), table.text("label")
    subsets = table.text("subset") if "subset" in table.texts else ["all"] * len(videos)
    spelling = {fold(label): label for label, _ in reversed(Counter(labels).most_common())}
    subset_names: dict[str, str] = {}
    subset_of: dict[str, str] = {}
    spans: list[Span] = []
    times = zip(table.numbers["start"].tolist(), table.numbers["end"].tolist(), strict=True)
    for row, (video, (start, end), label, subset) in enumerate(zip(videos, times, labels, subsets, strict=True)):
        subset = subset_names.setdefault(subset_key(subset), subset.lower())
        if subset_of.setdefault(video, subset) != subset:
            raise table.error(row, f"{video} is already in the subset {subset_of[video]!r}. Keep a video in one.")
        if label and math.isfinite(start) and math.isfinite(end):
            spans.append((video, start, end, spelling[fold(label)]))
        elif label or not (math.isnan(start) and math.isnan(end)):
            raise table.error(row, "the start, the end or the label is empty or NaN. Give all three, or none.")
    return Truth.of(table.source, benchmark, spans, subset_of)


def _videos(table: Table) -> list[str]:
    listed = set(table.texts["video"][1])
    return [stem if (stem := video_stem(name)) in listed else name for name in table.text("video")]


def read_column(path: Path, heading: str) -> dict[str, str]:
    """Each video's value in a further column. One of its rows is enough to give it."""
    column = column_name(heading)
    table = Sheet(path, read_text(path), (*TEXTS, *NUMBERS, column)).read(list({"video", column}), NUMBERS)
    spelling: dict[str, str] = {}
    values: dict[str, str] = {}
    for row, (video, cell) in enumerate(zip(_videos(table), table.text(column), strict=True)):
        value = spelling.setdefault(fold(cell), cell)
        if value and values.setdefault(video, value) != value:
            raise table.error(row, f"{video} already has the {heading} {values[video]!r}. Give a video only one.")
    return values
