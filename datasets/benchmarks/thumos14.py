"""THUMOS14: one text file for each class and subset, and the DAPs table of the same labels."""

import re
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import find, read_text
from tadbench.datasets.folds import single_fold
from tadbench.datasets.formats.class_lists import read_class_list
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.names import video_stem
from tadbench.datasets.synthetic.script import CLASSES as SAMPLE_CLASSES
from tadbench.datasets.synthetic.script import Layout, Shot, scripts
from tadbench.datasets.truth import AMBIGUOUS, Span, Truth

from .specification import Benchmark, Edges, TestSet

LABEL_FILE = r"(.+)_(val|test)\.txt(\.gz)?"
CLASS_LIST = r"(detclasslist|Class[ _]Index_Detection)\.txt(\.gz)?"
CLASSES = (
    *("BaseballPitch", "BasketballDunk", "Billiards", "CleanAndJerk", "CliffDiving", "CricketBowling", "CricketShot"),
    *("Diving", "FrisbeeCatch", "GolfSwing", "HammerThrow", "HighJump", "JavelinThrow", "LongJump", "PoleVault"),
    *("Shotput", "SoccerPenalty", "TennisSwing", "ThrowDiscus", "VolleyballSpiking"),
)
OFFICIAL_IDS = (7, 9, 12, 21, 22, 23, 24, 26, 31, 33, 36, 40, 45, 51, 68, 79, 85, 92, 93, 97)
"""The official kit's number for each class, which is its number in UCF101."""
SEEN_CLASSES = (
    *("CleanAndJerk", "HammerThrow", "HighJump", "JavelinThrow", "LongJump", "PoleVault", "Shotput", "TennisSwing"),
    *("ThrowDiscus", "VolleyballSpiking"),
)
"""The classes that ActivityNet 1.2 has too, as TAG's author lists them (github.com/yjxiong/action-detection)."""
BAD_VIDEOS = {
    "video_test_0000270": "its labels belong to another video: 22 of 29 start after it ends",
    "video_test_0001292": "it has only Ambiguous spans",
    "video_test_0001496": "it is reported as mislabelled",
}
EDGES = Edges((0.02, 0.04, 0.06, 0.08), (3, 6, 12, 18), (1, 40, 80))
_LABEL_SETS = {
    (213, 3358): "THUMOS14's official test labels",
    (212, 3358): "THUMOS14's test labels as ActionFormer and DETAD have them, less a video with no action",
    (211, 3325): "THUMOS14's test labels as OpenTAD has them, which score about 0.7 above the official ones",
    (210, 3311): "THUMOS14's test labels as G-TAD has them, less three videos with bad labels",
}
"""By their videos and instances."""
_NOT_30_FPS: dict[float, dict[str, tuple[int, ...]]] = {
    24.0: {"test": (1207,), "validation": (411,)},
    25.0: {"test": (950, 1058, 1195, 1255, 1459), "validation": (311, 413, 419, 420, 484, 666)},
    30000 / 1001: {
        "test": (273, 379, 591, 716, 793, 1075, 1164, 1235, 1281, 1369, 1495),
        "validation": (209, 314, 363, 369, 902, 903, 947),
    },
}


def is_official(truth: Truth) -> bool:
    """Whether these are THUMOS14's own classes and videos, and not others in its layout."""
    return set(truth.classes) <= set(CLASSES)


def official_rates(truth: Truth) -> dict[str, float]:
    """The frame rates of the official videos, which the label files do not give."""
    rates = {
        f"video_{subset}_{number:07}": rate
        for rate, subsets in _NOT_30_FPS.items()
        for subset, numbers in subsets.items()
        for number in numbers
    }
    official = [video for video in truth.videos if re.fullmatch(r"video_(test|validation)_\d{7}", video)]
    return {video: rates.get(video, 30.0) for video in official}


def label_files(root: Path) -> list[Path]:
    """The label files. Where some lie beside a class list or an Ambiguous file, others of such a name are strays."""
    paths = find(root, LABEL_FILE)
    official = {path.parent for path in find(root, CLASS_LIST + r"|Ambiguous_(val|test)\.txt(\.gz)?")}
    return [path for path in paths if path.parent in official] or paths


def has_its_videos(truth: Truth) -> bool:
    """Whether all the labelled videos have its ids."""
    return all(video.startswith(("video_test_", "video_validation_")) for video in truth.spans.videos or [""])


def subset_of(video: str) -> str:
    """The subset that a video's id names."""
    return "val" if "validation" in video else "test"


def label_set(truth: Truth) -> str:
    """Which version of the test labels these are. OpenTAD's raises a score by about 0.7."""
    if not is_official(truth):
        return "other data in THUMOS14's layout"
    if any(subset_of(video) != "test" for video in truth.videos):
        return "THUMOS14's validation videos" if all(subset_of(own) == "val" for own in truth.videos) else ""
    sizes = len(truth.videos), len(truth.instances)
    return _LABEL_SETS.get(sizes, "THUMOS14's test labels in none of the usual versions, so not as papers score them")


def read_spans(path: Path, label: str) -> list[Span]:
    """One class's file of video, start and end."""
    columns = ("video", "start", "end")
    table = Sheet(path, read_text(path), columns, [columns]).read(["video"], ["start", "end"])
    table.require(*columns)
    rows = zip(table.text("video"), table.numbers["start"].tolist(), table.numbers["end"].tolist(), strict=True)
    stems = {video: video_stem(video) for video in table.texts["video"][1]}
    return [(stems[video], start, end, label) for video, start, end in rows]


def read_labels(root: Path) -> Truth | None:
    """Read every `<Class>_val.txt` and `<Class>_test.txt` under `root`."""
    read: dict[tuple[str, str], tuple[Path, list[Span]]] = {}
    for path in label_files(root):
        label, subset = re.findall(LABEL_FILE, path.name, re.IGNORECASE)[0][:2]
        spans = read_spans(path, label)
        earlier, same = read.setdefault((subset.lower(), label), (path, spans))
        if same != spans:
            raise InputError(f"{earlier} and {path} hold different labels. Move one away.")
    if not read:
        return None
    ids = _class_ids(root, {path.parent for path, _ in read.values()}, {label for _, label in read})
    for subset, label in product({subset for subset, _ in read}, ids.values()):
        if label in CLASSES and (subset, label) not in read:
            raise InputError(f"{root} lacks {label}_{subset}.txt, though its class list has {label}. Restore it.")
    subsets: dict[str, str] = {}
    for (subset, _), (path, spans) in read.items():
        for video, *_ in spans:
            if subsets.setdefault(video, subset) != subset:
                raise InputError(f"{path}: {video} is in both the val and the test files. Keep a video in one subset.")
    spans = [span for _, rows_of_class in read.values() for span in rows_of_class]
    classes = [*(label for _, label in read), *ids.values()]
    truth = Truth.of(root, spans, dict(sorted(subsets.items())), classes)
    unsure = {subset for subset, label in read if label.lower() == AMBIGUOUS.lower()}
    faults = {
        subset: f"{root} lacks {AMBIGUOUS}_{subset}.txt, which the kit needs. Restore it, or add an empty one."
        for subset in truth.subsets.keys() - unsure
        if unsure or truth.classes == CLASSES
    }
    return replace(truth, benchmark=BENCHMARK.name, class_ids=ids, faults=faults)


def _class_ids(root: Path, folders: set[Path], labels: set[str]) -> dict[str, str]:
    """The numbering in the class lists beside the labels, else in the organisers' list; none if two disagree."""
    paths = find(root, CLASS_LIST)
    beside = [path for path in paths if path.parent in folders]
    lists = [read_class_list(path, labels) for path in beside or [own for own in paths if "index" in own.name.lower()]]
    return (
        dict(lists[0].names) if lists and all(own.names == lists[0].names and not own.counted for own in lists) else {}
    )


def read_daps(sheet: Sheet) -> Truth | None:
    """Read the ground-truth table of DAPs, which has frames and rates too, and numbers the classes from 0."""
    if not sheet.has("labelidx", "finit"):
        return None
    table = sheet.read(["video"], ["start", "end", "finit", "fend", "videoduration", "fps", "labelidx"])
    table.require("video", *table.numbers)
    columns, videos = table.numbers, table.text("video")
    names = {-1: AMBIGUOUS, **dict(enumerate(CLASSES))}
    if len(strange := np.flatnonzero(~np.isin(columns["labelidx"], list(names)))):
        raise table.error(strange[0], "label-idx must be 0 to 19, or -1 for Ambiguous.")
    labels = [names[int(index)] for index in columns["labelidx"]]
    spans = zip(videos, columns["start"].tolist(), columns["end"].tolist(), labels, strict=True)
    return replace(
        Truth.of(sheet.path, spans, {video: subset_of(video) for video in videos}),
        class_ids={str(index): name for index, name in enumerate(CLASSES)},
        durations=dict(zip(videos, columns["videoduration"].tolist(), strict=True)),
        rates=dict(zip(videos, columns["fps"].tolist(), strict=True)),
        frames=np.stack([columns["finit"], columns["fend"]], axis=1),
    )


def sample(seed: int, scale: float) -> Layout:
    shots: list[Shot] = []
    files: dict[str, str | bytes] = {}
    for part, (subset, word, videos) in enumerate((("val", "validation", 15), ("test", "test", 8))):
        lines = dict.fromkeys((*SAMPLE_CLASSES, AMBIGUOUS), "")
        for number, script in enumerate(scripts(max(round(videos * scale), 2), 5, 2 * seed + part, ambiguous=True), 1):
            name, fps = f"video_{word}_{number:07}", 25 if number % 3 == 2 else 30
            shots.append((f"{word}/{name}.mp4", script, fps))
            for action in script.actions:
                for label in action.labels:
                    lines[label] += f"{name}  {action.start / fps:.2f} {action.end / fps:.2f}\n"
        files |= {f"annotation_{subset}/{label}_{subset}.txt": text for label, text in lines.items()}
        files[f"annotation_{subset}/detclasslist.txt"] = "".join(
            f"{n} {name}\n" for n, name in enumerate(SAMPLE_CLASSES, 1)
        )
    return shots, files


BENCHMARK = Benchmark(
    name="thumos14",
    title="THUMOS14",
    label_files=(LABEL_FILE, r"thumos14\.json(\.gz)?"),
    example="BaseballPitch_test.txt",
    folds=partial(single_fold, train="val", test="test"),  # The convention: its training set is trimmed.
    find_labels=read_labels,
    read_table=read_daps,
    recognise=lambda truth: truth if has_its_videos(truth) else None,
    label_set=label_set,
    official_protocol="thumos14",
    recall_protocol="turn",
    test_set=TestSet(videos=213, classes=20),
    is_official=is_official,
    edges=EDGES,
    bad_videos=BAD_VIDEOS,
    class_ids=dict(zip(map(str, OFFICIAL_IDS), CLASSES, strict=True)),
    rates=official_rates,
    label_reach=0.91,  # Over the 411 videos whose durations OpenTAD's labels give.
    seen_classes=lambda: SEEN_CLASSES,
    sample=sample,
)
