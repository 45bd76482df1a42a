"""MPII Cooking Activities (2012): one table of frame ranges, and seven folds that each leave a person out."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_text
from tadbench.datasets.folds import Fold, leave_out
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.synthetic.script import CLASSES, Layout, Shot, scripts
from tadbench.datasets.truth import Truth

from .specification import Benchmark, TestSet

LABEL_FILE = r"detectionGroundtruth-1-0\.csv(\.gz)?"
COLUMNS = ("subject", "video", "start", "end", "id", "label")
LEFT_OUT = (8, 10, 16, 17, 18, 19, 20)
_BACKGROUND = "Background activity"


def read_labels(sheet: Sheet) -> Truth | None:
    """Read the table, whose frames count from 1 with both ends included.

    The subsets are `train` (the persons who always train), `test` (the seven others) and one for each of those seven,
    such as `s08`.
    """
    if sheet.header != list(COLUMNS):
        return None
    table = sheet.read(["video", "label"], ["subject", "start", "end", "id"])
    table.require(*COLUMNS)
    videos, labels = table.text("video"), [label.replace("\\&", "&") for label in table.text("label")]
    subject_of = dict(sorted(zip(videos, table.numbers["subject"].astype(int).tolist(), strict=True)))
    rows = zip(videos, (table.numbers["start"] - 1).tolist(), table.numbers["end"].tolist(), labels, strict=True)
    spans = [span for span in rows if span[3].lower() != _BACKGROUND.lower()]
    subset_of = {video: "test" if subject in LEFT_OUT else "train" for video, subject in subject_of.items()}
    truth = Truth.of(sheet.path, spans, subset_of).counting_frames()
    persons = {f"s{person:02}": [video for video in subject_of if subject_of[video] == person] for person in LEFT_OUT}
    return replace(
        truth,
        subsets={**truth.subsets, **{name: own for name, own in persons.items() if own}},
        class_ids={str(int(number)): label for number, label in zip(table.numbers["id"], labels, strict=True)},
    )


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
    example="detectionGroundtruth-1-0.csv",
    folds=folds,
    table_layouts=(COLUMNS,),
    read_table=read_labels,
    read_column=read_column,
    nominal_rate=29.4,
    thresholds=(0.5,),
    test_set=TestSet(videos=1, classes=64, folds=7),
    sample=sample,
)
