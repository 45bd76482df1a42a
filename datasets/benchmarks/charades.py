"""Charades. Its licence lets nobody pass its labels on, so they come only from its makers."""

import re
from dataclasses import replace
from functools import partial

from tadbench.datasets.folds import single_fold
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.truth import Span, Truth

from .specification import Benchmark

CLASS_IDS = {str(number): f"c{number:03}" for number in range(157)}
_ACTION = r"\s*(c\d{3})\s+(-?\d+\.?\d*)\s+(-?\d+\.?\d*)\s*"
_HEADINGS = ("id", "actions", "length")


def read_labels(sheet: Sheet) -> Truth | None:
    """Read the official table, in which a video's `actions` are like "c077 12.10 18.00;c079 0.00 4.50"."""
    if not sheet.has(*_HEADINGS):
        return None
    table = sheet.read(["id", "actions"], ["length"])
    table.require("id", "length")
    videos, spans, classes = table.text("id"), list[Span](), set(CLASS_IDS.values())
    durations = dict(zip(videos, table.numbers["length"].tolist(), strict=True))
    if len(durations) < len(videos):
        row = next(row for row, video in enumerate(videos) if videos.index(video) < row)
        raise table.error(row, f"{videos[row]} has a row already. Keep one.")
    for row, (video, actions) in enumerate(zip(videos, table.text("actions"), strict=True)):
        for action in filter(str.strip, actions.split(";")):
            if not (found := re.fullmatch(_ACTION, action)) or found[1] not in classes:
                raise table.error(row, f"{action[:40]!r} is no action like 'c077 12.10 18.00', from c000 to c156.")
            spans.append((video, float(found[2]), float(found[3]), found[1]))
    subset = re.search("train|test", sheet.path.name.lower())
    truth = Truth.of(sheet.path, spans, dict.fromkeys(videos, subset[0] if subset else "all"), CLASS_IDS.values())
    return replace(truth, class_ids=CLASS_IDS, durations=durations)


def recognise(truth: Truth) -> Truth | None:
    """Conversions have its five-character ids, and nearly all its classes. Those of super-events have only numbers."""
    if not 140 <= len(truth.classes) <= len(CLASS_IDS) or not all(
        re.fullmatch(r"[0-9A-Z]{5}", own) for own in truth.videos
    ):
        return None
    is_numbered = set(truth.classes) <= CLASS_IDS.keys()
    return replace(truth.renamed(CLASS_IDS), class_ids=CLASS_IDS) if is_numbered else truth


BENCHMARK = Benchmark(
    name="charades",
    title="Charades",
    label_files=(r"Charades_v1_(train|test)\.csv(\.gz)?", r"charades\.json(\.gz)?"),
    example="Charades_v1_test.csv",
    folds=partial(single_fold, train="train", test="test"),
    table_headings=_HEADINGS,
    read_table=read_labels,
    recognise=recognise,
    protocol="opentad",
    thresholds=tuple(tenths / 10 for tenths in range(1, 10)),
    scored_frames=25,
)
