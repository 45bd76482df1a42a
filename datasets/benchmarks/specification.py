"""All that is particular to one benchmark. No other code branches on a benchmark's name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tadbench.datasets.folds import Fold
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


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A benchmark needs the first five fields."""

    name: str
    title: str
    label_files: tuple[str, ...]
    """Patterns for the names of its label files in a folder, the usual one first."""
    find_labels: Callable[[Path], Truth]
    """Reads the labels under a folder."""
    folds: Callable[[Truth], list[Fold]]
    """What is trained on and what is tested."""

    table_layouts: tuple[tuple[str, ...], ...] = ()
    """The columns of its label tables that have no header."""
    read_table: Callable[[Sheet], Truth | None] = lambda sheet: None
    """Reads a label table, if it is this benchmark's."""
    knows_ids: Callable[[Iterable[str]], bool] = lambda videos: False
    """Whether JSON labels with these videos are this benchmark's."""
    read_column: Callable[[Truth, str], Mapping[str, str]] = lambda truth, column: {}
    """Each video's value in a further column of the labels, for `--folds`."""
    at_rates: Callable[[Truth, Mapping[str, float]], Truth] = lambda truth, rates: replace(truth, rates=rates)
    """The labels at other frame rates."""

    thresholds: tuple[float, ...] = (0.3, 0.4, 0.5, 0.6, 0.7)
    recall_protocol: str = "activitynet"
    """That of its published curves. The detection protocol depends on the labels' form, so their reader sets it."""
    test_set: TestSet | None = None
    uses_video_scores: bool = False
    """Whether most published results take their classes from an outside video classifier."""

    is_official: Callable[[Truth], bool] = lambda truth: True
    """Whether labels in its layout are its own. The next four fields hold only for those."""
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

    def known_bad(self, truth: Truth) -> dict[str, str]:
        """Those of the labels' videos that are known to be wrong, each with the reason."""
        videos = set(truth.videos) if self.bad_videos and self.is_official(truth) else set()
        return {video: why for video, why in self.bad_videos.items() if video in videos}
