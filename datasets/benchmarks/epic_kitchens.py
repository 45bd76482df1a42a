"""EPIC-KITCHENS-100. An instance's class is its action, "verb,noun"; the two other tasks take a half of that."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_text
from tadbench.datasets.folds import single_fold
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.names import class_id
from tadbench.datasets.truth import Truth

from .specification import Benchmark

VERBS, NOUNS = 97, 300
_VIDEO_INFO = "EPIC_100_video_info.csv"


def read_labels(sheet: Sheet) -> Truth | None:
    """Read the official table, with the durations and rates of `EPIC_100_video_info.csv` if that lies beside it."""
    if not sheet.has("verbclass", "nounclass"):
        return None
    table = sheet.read(["video"], ["start", "end", "verbclass", "nounclass"])
    table.require("video", *table.numbers)
    if any(cell.count(":") == 1 for cell in sheet.read(["start"], []).texts["start"][1]):
        raise InputError(
            f"{sheet.path}: its times have lost their hours, as in a spreadsheet. Use the file as it came."
        )
    videos, (start, end, verbs, nouns) = table.text("video"), (own.tolist() for own in table.numbers.values())
    labels = [f"{verb:g},{noun:g}" for verb, noun in zip(verbs, nouns, strict=True)]
    subset = re.search("train|validation", sheet.path.name.lower())
    subset_of = dict.fromkeys(videos, subset[0] if subset else "all")
    truth = Truth.of(sheet.path, zip(videos, start, end, labels, strict=True), subset_of)
    if not (path := sheet.path.with_name(_VIDEO_INFO)).is_file():
        return truth.counting_frames() if table.in_frames else truth
    info = Sheet(path, read_text(path), ("video", "duration", "fps")).read(["video"], ["duration", "fps"])
    durations, rates = (dict(zip(info.text("video"), own.tolist(), strict=True)) for own in info.numbers.values())
    return replace(truth.counting_frames() if table.in_frames else truth, durations=durations, rates=rates)


def class_in(task: str, label: str) -> str:
    """A label's class in a task. A submission's row may have an action of its own after its verb and its noun."""
    ids = [class_id(part.strip()) for part in label.split(",")]
    if len(ids) not in (2, 4) or None in ids:
        return label
    if any(int(own or 0) >= limit for own, limit in zip(ids, (VERBS, NOUNS) * 2, strict=False)):
        raise InputError(
            f"{label!r} is no action of EPIC-KITCHENS-100, which has {VERBS} verbs and {NOUNS} nouns, from 0."
        )
    return {"verb": str(ids[0]), "noun": str(ids[1]), "action": f"{ids[-2]},{ids[-1]}"}[task]


def is_class(truth: Truth, label: str) -> bool:
    """Whether a label is a class of the task, though it may have no instance."""
    if truth.task == "action":
        return re.fullmatch(r"\d+,\d+", label) is not None
    return int(class_id(label) or NOUNS) < {"verb": VERBS, "noun": NOUNS}.get(truth.task, 0)


def recognise(truth: Truth) -> Truth | None:
    """Conversions have one task's classes."""
    is_own = (
        len(truth.classes) >= 70
        and len(truth.videos) >= 130
        and all(re.fullmatch(r"P\d\d_\d{2,3}", video) for video in truth.videos)
    )
    return truth if is_own else None


BENCHMARK = Benchmark(
    name="epic-kitchens-100",
    title="EPIC-KITCHENS-100",
    label_files=(r"EPIC_100_(train|validation)\.csv(\.gz)?", r"epic_kitchens_100_(verb|noun)\.json(\.gz)?"),
    example="EPIC_100_validation.csv",
    folds=partial(single_fold, train="train", test="validation"),  # The test labels are not public.
    read_table=read_labels,
    recognise=recognise,
    thresholds=tuple(np.linspace(0.1, 0.5, 5).tolist()),
    tasks={task: partial(class_in, task) for task in ("verb", "noun", "action")},
    is_class=is_class,
    is_official=lambda truth: bool(truth.task) or all(re.fullmatch(r"\d+,\d+", name) for name in truth.classes),
)
