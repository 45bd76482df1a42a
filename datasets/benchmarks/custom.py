"""The custom layout: `videos/` and an `annotations.csv` of video, start, end, label and subset."""

import math
from collections import Counter
from pathlib import Path

from tadbench.datasets.dataset import Dataset, single_fold
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import find, read_text
from tadbench.datasets.formats.sheets import Sheet, Table
from tadbench.datasets.names import fold, video_stem
from tadbench.datasets.truth import Span, Truth, subset_key

LABEL_FILE = r"annotations\.csv(\.gz)?"
TEXTS = ("video", "label", "subset")
NUMBERS = ("start", "end")


def read_labels(table: Table) -> Truth:
    """Read the rows. One with only a video and a subset lists a video with no action."""
    table.require("video", "subset")
    listed = set(table.texts["video"][1])
    videos = [stem if (stem := video_stem(name)) in listed else name for name in table.text("video")]
    labels = table.text("label")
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
    return Truth.of(table.source, "custom", spans, subset_of)


def find_labels(root: Path) -> Truth:
    """Read the `annotations.csv` nearest to `root`."""
    paths = sorted(find(root, LABEL_FILE), key=lambda path: len(path.parts))
    if not paths:
        raise InputError(f"{root} holds no annotations.csv with the columns video,start,end,label,subset.")
    if len(paths) > 1 and len(paths[0].parts) == len(paths[1].parts):
        raise InputError(f"{root} holds both {paths[0]} and {paths[1]}. Name the folder of one.")
    return read_labels(Sheet(paths[0], read_text(paths[0]), TEXTS + NUMBERS).read(TEXTS, NUMBERS, ["subset"]))


def load(root: Path) -> Dataset:
    """Train on the subset `train` and test on `test`."""
    truth = find_labels(root)
    return Dataset.of(root, truth, single_fold(truth, "train", "test"))
