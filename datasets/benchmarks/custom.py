"""The user's own data: `videos/` or `features/`, and `annotations` in any format that tadbench reads."""

import re
from dataclasses import replace
from pathlib import Path

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import as_text, find, is_json, read_text, read_utf8
from tadbench.datasets.folds import Fold, single_fold
from tadbench.datasets.formats import json_labels, table_labels
from tadbench.datasets.formats.headings import meanings, plain
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.formats.side_files import read_rates
from tadbench.datasets.names import match_videos
from tadbench.datasets.synthetic.script import Layout, Shot, scripts
from tadbench.datasets.truth import Truth, joined, subset_key

from .specification import Benchmark

LABEL_FILES = tuple(rf"annotations\.{suffix}(\.gz)?" for suffix in ("csv", "json", "(tsv|txt|eaf)"))
VIDEO_TABLE = "videos.csv"
"""Gives each video what a labelling tool's export lacks: its subset, its frame rate and any column for `--folds`."""


def label_paths(root: Path) -> list[Path]:
    """The one `annotations` file nearest to `root`; or else the files in a folder of that name, or all of ELAN's."""
    paths = next(filter(None, (find(root, pattern) for pattern in LABEL_FILES)), [])
    paths.sort(key=lambda path: len(path.parts))
    if len(paths) > 1 and len(paths[0].parts) == len(paths[1].parts):
        raise InputError(f"{root} holds both {paths[0]} and {paths[1]}. Name the folder of one.")
    if paths:
        return paths[:1]
    others = find(root, r"(?!videos\.csv$|classes\.|class_list\.|readme\.).+\.(csv|tsv|txt|json|eaf)(\.gz)?")
    names = {path: [root.resolve().name, *path.relative_to(root).parent.parts] for path in others}
    inside = [path for path in others if "annotations" in map(str.lower, names[path])]
    return inside or [path for path in others if path.suffix.lower() == ".eaf"]


def find_labels(root: Path) -> Truth:
    """Read the labels under `root`, with what `videos.csv` adds."""
    from .labels import read_file  # It knows every benchmark, this one too.

    if not (paths := label_paths(root)):
        raise InputError(
            f"{root} holds no annotations.csv with the columns video,start,end,label,subset, and no other labels "
            "(docs/datasets.md)."
        )
    source = paths[0] if re.fullmatch("|".join(LABEL_FILES), paths[0].name, re.IGNORECASE) else root
    truth = replace(joined(root, [read_file(path) for path in paths]), benchmark=BENCHMARK.name, source=str(source))
    table = _video_table(Path(truth.source)) if truth.in_frames or list(truth.subsets) == ["all"] else None
    if table and table.has("fps") and truth.in_frames:
        truth = replace(truth, rates={**truth.rates, **read_rates(table.path, truth.videos)})
    return _divided(truth, table) if table and table.has("subset") and list(truth.subsets) == ["all"] else truth


def _video_table(labels: Path) -> Sheet | None:
    folder = labels if labels.is_dir() else labels.parent
    beside = (path for pattern in ("*.[cC][sS][vV]", "annotations/*.[cC][sS][vV]") for path in folder.glob(pattern))
    path = next((path for path in beside if path.name.lower() == VIDEO_TABLE), None)
    return Sheet(path, read_text(path), ("video", "subset", "fps"), least=1) if path else None


def _values(truth: Truth, sheet: Sheet, column: str) -> dict[str, str]:
    values = table_labels.read_column(sheet, column)
    return dict(zip(match_videos(values, truth.videos, by_name=True), values.values(), strict=True))


def _divided(truth: Truth, table: Sheet) -> Truth:
    """A video that only the table lists has no action."""
    subset_of = {video: subset.lower() for video, subset in _values(truth, table, "subset").items()}
    if lacking := [video for video in truth.videos if video not in subset_of]:
        raise InputError(f"{table.path} gives no subset for {lacking[0]}. Add a row for each labelled video.")
    listed = Truth.of(truth.source, [], dict.fromkeys(truth.spans.videos, "") | subset_of)
    return replace(truth, subsets=listed.subsets, spans=replace(truth.spans, videos=listed.spans.videos))


def read_column(truth: Truth, column: str) -> dict[str, str]:
    """Each video's value in a column of the labels or of `videos.csv`, or for a key of its JSON entry."""
    path, name = Path(truth.source), plain(column)
    if name == "video":
        return {video: video for video in truth.videos}
    if (table := _video_table(path)) and table.has(name):
        return _values(truth, table, column)
    if path.is_dir() or path.suffix.lower() == ".eaf":
        return {}
    if is_json(content := read_utf8(path)):
        return json_labels.read_key(path, column)
    return _values(truth, Sheet(path, as_text(path, content), (*table_labels.COLUMNS, *meanings([name]))), column)


def folds(truth: Truth) -> list[Fold]:
    """Train on `train` and test on `test`, or on `validation` where that is the only other subset with labels.

    Labels without subsets are all for testing.
    """
    labelled = {subset_key(name) for name in truth.subsets if len(truth.subset(name).instances)}
    other = labelled - {"train"}
    return single_fold(truth, "train", other.pop() if other in ({"validation"}, {"all"}) else "test")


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
    example="annotations.csv",
    folds=folds,
    find_labels=find_labels,
    read_table=table_labels.read_labels,
    read_column=read_column,
    sample=sample,
)
