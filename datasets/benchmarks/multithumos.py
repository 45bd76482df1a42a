"""MultiTHUMOS: dense labels of 65 classes on THUMOS14's videos."""

from dataclasses import replace
from pathlib import Path

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import find
from tadbench.datasets.folds import single_fold
from tadbench.datasets.truth import Truth

from . import thumos14
from .specification import Benchmark

LABEL_FILE = r"NoHuman\.txt(\.gz)?"
CLASSES = (
    *thumos14.CLASSES,
    *("Walk", "Sit", "StandUp", "Stand", "Run", "Jump", "Fall", "PickUp", "Hug", "PatPerson", "HighFive", "FistPump"),
    *("ClapHands", "OneRaisedArmCelebrate", "TwoRaisedArmCelebrate", "Throw", "Drop", "OneHandedCatch"),
    *("TwoHandedCatch", "BodyRoll", "BodyTurn", "BodyBend", "BodyContract", "Squat", "BasketballDribble"),
    *("BasketballPass", "BasketballBlock", "BasketballShot", "BasketballGuard", "VolleyballSet", "VolleyballBump"),
    *("VolleyballBlock", "VolleyballServe", "WeightliftingClean", "WeightliftingJerk", "HammerThrowWindUp"),
    *("HammerThrowSpin", "HammerThrowRelease", "PoleVaultPlantPole", "ShotPutBend", "DiscusWindUp", "DiscusRelease"),
    *("TalkToCamera", "CloseUpTalkToCamera", "NoHuman"),
)
CLASS_IDS = {str(number): name for number, name in enumerate(CLASSES, 1)}
"""The release's own numbering, which the labels of super-events and PointTAD use."""


def find_labels(root: Path) -> Truth | None:
    """Read the release's folder, which has a file of video, start and end for each class."""
    if not (marks := find(root, LABEL_FILE)):
        return None
    paths = {name: marks[0].with_name(name + "".join(marks[0].suffixes)) for name in CLASSES}
    if lacking := [path for path in paths.values() if not path.is_file()]:
        raise InputError(f"{lacking[0].parent} lacks {lacking[0].name}. Restore it.")
    spans = [span for name, path in paths.items() for span in thumos14.read_spans(path, name)]
    subset_of = {video: thumos14.subset_of(video) for video in sorted({span[0] for span in spans})}
    return replace(Truth.of(root, spans, subset_of, CLASSES), benchmark=BENCHMARK.name, class_ids=CLASS_IDS)


def recognise(truth: Truth) -> Truth | None:
    """THUMOS14's videos with more than its classes. Numbers get their names where they can only be the release's."""
    if len(truth.classes) <= len(thumos14.CLASSES) + 1 or not thumos14.has_its_videos(truth):
        return None
    is_numbered = set(truth.classes) == CLASS_IDS.keys()
    return replace(truth.renamed(CLASS_IDS), class_ids=CLASS_IDS) if is_numbered else truth


BENCHMARK = Benchmark(
    name="multithumos",
    title="MultiTHUMOS",
    label_files=(LABEL_FILE, r".*multithumos.*\.json(\.gz)?"),
    example="NoHuman.txt",
    folds=lambda truth: single_fold(truth, "train" if "training" in truth.subsets else "val", "test"),
    find_labels=find_labels,
    recognise=recognise,
    protocol="opentad",
    thresholds=tuple(tenths / 10 for tenths in range(1, 10)),
    rates=thumos14.official_rates,
)
