"""The user's own data: `videos/` or `features/`, and `annotations.csv` or `annotations.json`."""

from pathlib import Path

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import as_text, find, is_json, read_utf8
from tadbench.datasets.folds import Fold, single_fold
from tadbench.datasets.formats import json_labels, table_labels
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.formats.table_labels import NUMBERS, TEXTS
from tadbench.datasets.synthetic.script import Layout, Shot, scripts
from tadbench.datasets.truth import Truth, subset_key

from .specification import Benchmark

LABEL_FILES = (r"annotations\.csv(\.gz)?", r"annotations\.json(\.gz)?")


def read_table(sheet: Sheet) -> Truth:
    """Read a table with the columns video, start, end, label and, if it has one, subset."""
    return table_labels.read_labels(sheet.read(TEXTS, NUMBERS, ["subset"]), BENCHMARK.name)


def find_labels(root: Path) -> Truth:
    """Read the `annotations.csv` nearest to `root`, or else the `annotations.json`."""
    paths = sorted(find(root, LABEL_FILES[0]) or find(root, LABEL_FILES[1]), key=lambda path: len(path.parts))
    if not paths:
        raise InputError(
            f"{root} holds no annotations.csv with the columns video,start,end,label,subset, and no annotations.json."
        )
    if len(paths) > 1 and len(paths[0].parts) == len(paths[1].parts):
        raise InputError(f"{root} holds both {paths[0]} and {paths[1]}. Name the folder of one.")
    if is_json(content := read_utf8(paths[0])):
        return json_labels.read_labels(paths[0], content, BENCHMARK.name)
    return read_table(Sheet(paths[0], as_text(paths[0], content), TEXTS + NUMBERS))


def read_column(truth: Truth, column: str) -> dict[str, str]:
    """Each video's value in a column of the table, or for a key of its JSON entry."""
    path = Path(truth.source)
    return (json_labels.read_key if is_json(read_utf8(path)) else table_labels.read_column)(path, column)


def folds(truth: Truth) -> list[Fold]:
    """Train on `train` and test on `test`, or on `validation` where that is the only other subset with labels."""
    labelled = {subset_key(name) for name in truth.subsets if len(truth.subset(name).instances)}
    return single_fold(truth, "train", "validation" if labelled - {"train"} == {"validation"} else "test")


def sample(seed: int, scale: float) -> Layout:
    shots: list[Shot] = []
    rows = "video,start,end,label,subset\n"
    for part, (subset, videos) in enumerate((("train", 15), ("test", 8))):
        for number, script in enumerate(scripts(max(round(videos * scale), 2), 5, 2 * seed + part), 1):
            shots.append((f"videos/{subset}_{number:02}.mp4", script, 25))
            for action in script.actions:
                for label in action.labels:
                    rows += f"{subset}_{number:02},{action.start / 25},{action.end / 25},{label},{subset}\n"
    return shots, {"annotations.csv": rows}


BENCHMARK = Benchmark(
    name="custom",
    title="custom data",
    label_files=LABEL_FILES,
    find_labels=find_labels,
    folds=folds,
    read_table=read_table,
    read_column=read_column,
    sample=sample,
)
