"""All that is particular to one benchmark. No other code branches on a benchmark's name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tadbench.datasets.errors import counted
from tadbench.datasets.folds import Fold
from tadbench.datasets.formats.json_labels import JsonObject
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.synthetic.script import Layout
from tadbench.datasets.truth import Truth


@dataclass(frozen=True)
class TestSet:
    """What published figures are measured on."""

    videos: int
    classes: int
    folds: int = 1
    subset: str = "test"

    def fits(self, truth: Truth, folds: Sequence[Fold]) -> bool:
        """Whether a data set has all its classes and folds, and four fifths of its videos."""
        videos = [video for fold in folds for video in fold.test]
        shape = len(set(truth.only(videos).instances.label.tolist())), len(folds)
        return len(videos) >= 0.8 * self.videos and shape == (self.classes, self.folds)


class Edges(NamedTuple):
    """The inner edges of DETAD's buckets: of an instance's share of its video, its seconds, and its video's count."""

    coverage: tuple[float, ...]
    length: tuple[float, ...]
    instances: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A benchmark needs the first five fields, and one way to read or recognise its labels."""

    name: str
    title: str
    label_files: tuple[str, ...]
    """Patterns for the names of its label files in a folder, the usual one first."""
    example: str
    """One such name, for messages."""
    folds: Callable[[Truth], list[Fold]]
    """What is trained on and what is tested."""

    find_labels: Callable[[Path], Truth | None] = lambda root: None
    """Reads the labels under a folder, where that is more than reading each of the `label_files`."""
    table_headings: tuple[str, ...] = ()
    """What marks the header of its label tables, if they lack the usual columns."""
    table_layouts: tuple[tuple[str, ...], ...] = ()
    """The columns of its label tables that have no header."""
    read_table: Callable[[Sheet], Truth | None] = lambda sheet: None
    """Reads a label table, if it is this benchmark's."""
    read_json: Callable[[Path, JsonObject], Truth | None] = lambda path, top: None
    """Reads JSON labels, if they are this benchmark's."""
    recognise: Callable[[Truth], Truth | None] = lambda truth: None
    """Labels that were read in a common layout, if they are this benchmark's."""
    read_column: Callable[[Truth, str], Mapping[str, str]] = lambda truth, column: {}
    """Each video's value in a further column of the labels, for `--folds`."""
    nominal_rate: float | None = None
    """The frame rate for labels in frames whose video is not at hand."""
    label_set: Callable[[Truth], str] = lambda truth: ""
    """Which of the versions in use a subset's labels are."""

    protocol: str = "activitynet"
    """That of today's papers."""
    official_protocol: str | None = None
    """That of its organisers' kit, if papers no longer use it."""
    thresholds: tuple[float, ...] = (0.3, 0.4, 0.5, 0.6, 0.7)
    recall_protocol: str = "activitynet"
    """That of its published curves of proposal recall."""
    recall_kx: str = "actionformer"
    scored_frames: int | None = None
    """How many frames of each video its per-frame mAP ranks."""
    is_class: Callable[[Truth, str], bool] = lambda truth, label: False
    """Whether a label that the truth lacks is a class all the same, whose detections cost nothing."""
    diagnoses_every_threshold: bool = False
    """Whether DETAD averages over its thresholds, and does not take the one nearest to 0.5."""
    test_set: TestSet | None = None
    uses_video_scores: bool = False
    """Whether most published results take their classes from an outside video classifier."""

    is_official: Callable[[Truth], bool] = lambda truth: True
    """Whether labels in its layout are its own. The next six fields hold only for those."""
    tasks: Mapping[str, Callable[[str], str]] = field(default_factory=dict)
    """For each of its scores, what class a label has there. The last one is the labels' own."""
    edges: Edges | None = None
    bad_videos: Mapping[str, str] = field(default_factory=dict)
    class_ids: Mapping[str, str] = field(default_factory=dict)
    """The numbers by which its kit knows the classes."""
    rates: Callable[[Truth], Mapping[str, float]] = lambda truth: {}
    """Frame rates that its label files do not give."""
    label_reach: float | None = None
    """The median share of a video up to its last action's end. It shows a wrong stride where durations are unknown."""

    seen_classes: Callable[[], Sequence[str]] = tuple
    """The classes that count as seen in the unseen-class run."""
    sample: Callable[[int, float], Layout] | None = None
    """The generated sample in its layout, for a seed and a scale."""

    def known_rates(self, truth: Truth) -> Mapping[str, float]:
        """The labels' own frame rates, or else the built-in ones."""
        return truth.rates or (self.rates(truth) if self.is_official(truth) else {})

    def tasks_of(self, truth: Truth) -> list[str]:
        """The scores that these labels have, if they have several."""
        return list(self.tasks) if self.tasks and self.is_official(truth) else []

    def describe(self, truth: Truth) -> str:
        """What one subset's labels were recognised as."""
        size = f"{counted(len(truth.videos), 'video')} and {counted(len(truth.instances), 'instance')}"
        return f"{self.label_set(truth) or self.title}, with {size}"

    def known_bad(self, truth: Truth) -> dict[str, str]:
        """Those of the labels' videos that are known to be wrong, each with the reason."""
        videos = set(truth.videos) if self.bad_videos and self.is_official(truth) else set()
        return {video: why for video, why in self.bad_videos.items() if video in videos}
