"""MPII Cooking Activities (2012): one table of frame ranges, and seven folds that each leave a person out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tadbench.datasets.errors import InputError, UnreadableVideo
from tadbench.datasets.files import find, read_text
from tadbench.datasets.folds import Fold, leave_out
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.synthetic.script import CLASSES, Layout, Shot, scripts
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.finding import find_videos

from .specification import Benchmark, TestSet

LABEL_FILE = r"detectionGroundtruth-1-0\.csv(\.gz)?"
COLUMNS = ("subject", "video", "start", "end", "id", "label")
LEFT_OUT = (8, 10, 16, 17, 18, 19, 20)
NOMINAL_FPS = 29.4
_BACKGROUND = "Background activity"


def read_labels(sheet: Sheet, root: Path) -> Truth:
    """Read the table, whose frames count from 1 with both ends included.

    Each video's rate comes from its file under `root`; without the file it is the nominal one. The subsets are `train`
    (the persons who always train), `test` (the seven others) and one for each of those seven, such as `s08`.
    """
    table = sheet.read(["video", "label"], ["subject", "start", "end", "id"])
    table.require(*COLUMNS)
    videos, labels = table.text("video"), [label.replace("\\&", "&") for label in table.text("label")]
    subject_of = dict(sorted(zip(videos, table.numbers["subject"].astype(int).tolist(), strict=True)))
    rows = zip(videos, (table.numbers["start"] - 1).tolist(), table.numbers["end"].tolist(), labels, strict=True)
    spans = [span for span in rows if span[3].lower() != _BACKGROUND.lower()]
    subset_of = {video: "test" if subject in LEFT_OUT else "train" for video, subject in subject_of.items()}
    truth = Truth.of(sheet.path, BENCHMARK.name, spans, subset_of)
    persons = {f"s{person:02}": [video for video in subject_of if subject_of[video] == person] for person in LEFT_OUT}
    truth = replace(
        truth,
        subsets={**truth.subsets, **{name: own for name, own in persons.items() if own}},
        class_ids={str(int(number)): label for number, label in zip(table.numbers["id"], labels, strict=True)},
        frames=truth.spans.spans + np.array([0, -1]),
    )
    from tadbench.datasets.video.frames import open_video  # Scoring the other benchmarks starts faster without it.

    rates = {}
    for video, path in find_videos(root, truth.videos).items() if find_spec("av") else ():
        with suppress(UnreadableVideo):
            rates[video] = open_video(path).source_rate
    return at_rates(truth, rates)


def at_rates(truth: Truth, rates: Mapping[str, float]) -> Truth:
    """Turn the labelled frames into seconds at each video's rate, or at the nominal one where it has none."""
    assert truth.frames is not None
    rate_of = {video: rates.get(video, NOMINAL_FPS) for video in truth.spans.videos}
    rate = np.array(list(rate_of.values()))[truth.spans.video]
    spans = replace(truth.spans, start=truth.frames[:, 0] / rate, end=(truth.frames[:, 1] + 1) / rate)
    nominal = None if rates.keys() >= rate_of.keys() else NOMINAL_FPS
    return replace(truth, spans=spans, rates=rate_of, nominal_rate=nominal)


def find_labels(root: Path) -> Truth:
    """Read the official table under `root`."""
    paths = find(root, LABEL_FILE)
    if not paths:
        raise InputError(f"{root} holds no detectionGroundtruth-1-0.csv (docs/datasets.md).")
    return read_labels(Sheet(paths[0], read_text(paths[0]), COLUMNS, [COLUMNS]), root)


def read_column(truth: Truth, column: str) -> dict[str, str]:
    """Each video's person, as in `s08`. No other column describes a whole video."""
    path = Path(truth.source)
    table = Sheet(path, read_text(path), COLUMNS, [COLUMNS]).read(["video"], ["subject"])
    persons = (f"s{int(person):02}" for person in table.numbers["subject"])
    return dict(zip(table.text("video"), persons, strict=True)) if column.lower() == "subject" else {}


def folds(truth: Truth) -> list[Fold]:
    """One fold for each of the seven test persons, trained on everybody else."""
    tested = {f"s{person:02}" for person in LEFT_OUT}
    persons = {video: person for video, person in read_column(truth, "subject").items() if person in tested}
    if not persons:
        raise InputError(f"{truth.source} has none of the test persons {LEFT_OUT}. Use the official file.")
    return leave_out(truth.videos, persons)


def sample(seed: int, scale: float) -> Layout:
    shots: list[Shot] = []
    rows = ""
    persons = sorted((*LEFT_OUT, 11, 12, 13, 14, 15))
    for person, script in zip(persons, scripts(len(persons), max(round(5 * scale), 1), seed), strict=True):
        name = f"s{person:02}-d01-cam-002"
        shots.append((f"videos/{name}.avi", script, Fraction(147, 5)))
        rows += f"{person},{name},1,{script.actions[0].start},1, Background activity\n"
        for action in script.actions:
            for label in action.labels:
                rows += f"{person},{name},{action.start + 1},{action.end},{CLASSES.index(label) + 2},{label}\n"
    return shots, {"detectionGroundtruth-1-0.csv": rows}


BENCHMARK = Benchmark(
    name="mpii-cooking",
    title="MPII Cooking",
    label_files=(LABEL_FILE,),
    find_labels=find_labels,
    folds=folds,
    table_layouts=(COLUMNS,),
    read_table=lambda sheet: read_labels(sheet, sheet.path.parent) if {"subject", "id"} <= {*sheet.header} else None,
    read_column=read_column,
    at_rates=at_rates,
    thresholds=(0.5,),
    test_set=TestSet(videos=1, classes=64, folds=7),
    sample=sample,
)
