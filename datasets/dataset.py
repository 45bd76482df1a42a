"""A data set on disk: its labels, its video or feature files, and how it divides into training and test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .benchmarks import BENCHMARKS
from .benchmarks.labels import find_labels, in_seconds
from .errors import InputError, some
from .files import PathLike, find
from .folds import Fold, leave_out
from .synthetic.marker import find_marker
from .truth import Truth
from .video.features import FEATURE_SUFFIX
from .video.finding import find_videos
from .video.inputs import VIDEO, Inputs, Reading


@dataclass(frozen=True)
class Dataset:
    """A benchmark's folder, in the same shape whichever benchmark it is."""

    root: Path
    truth: Truth
    inputs: Inputs
    folds: Sequence[Fold]
    marker: Path | None

    @classmethod
    def of(cls, root: Path, truth: Truth, folds: Sequence[Fold], reading: Reading = VIDEO) -> Dataset:
        """Find the labelled videos under `root`, or their features."""
        videos = find_videos(root, truth.videos)
        inputs = Inputs(videos)
        if reading.kind == "features" or (reading.kind == "auto" and (reading.layout.stride or not videos)):
            features = find_videos(root, truth.videos, FEATURE_SUFFIX)
            if features or reading.kind == "features" or reading.layout.stride:
                inputs = Inputs(features, reading.layout, truth.rates, truth.durations, videos).with_usual_width()
        return cls(root, truth, inputs, folds, find_marker([Path(truth.source), *inputs.files.values()]))

    @property
    def files(self) -> Mapping[str, Path]:
        """The file of each video that was found."""
        return self.inputs.files

    @property
    def synthetic(self) -> bool:
        """Whether the labels or any video lie in a generated folder."""
        return self.marker is not None

    @property
    def train_videos(self) -> list[str]:
        """The videos that any fold trains on."""
        return list(dict.fromkeys(video for fold in self.folds for video in fold.train))

    @property
    def test_videos(self) -> list[str]:
        """The videos that any fold is tested on."""
        return [video for fold in self.folds for video in fold.test]

    def require(self, *, training: bool = True) -> None:
        """Refuse a data set that has no action or no file to test on or, if asked, to train on."""
        for part, videos in [("training", self.train_videos)] * training + [("test", self.test_videos)]:
            if not self.truth.instances.in_videos(videos).any():
                raise InputError(
                    f"{self.truth.source} has no action in its {part} videos (after any --exclude). "
                    f"Its subsets: {some(self.truth.subsets, 20)}."
                    + " Give each video's in videos.csv, or pass --folds video."
                    * (list(self.truth.subsets) == ["all"])
                )
            if any(video in self.files for video in videos):
                continue
            if self.inputs.layout is None and any(
                path.stem in videos for path in find(self.root, ".+" + FEATURE_SUFFIX)
            ):
                raise InputError(f"{self.root} holds features, but this method reads video (docs/extending.md).")
            raise InputError(
                f"{self.root} holds {'no features' if self.inputs.layout else 'none'} of the {part} videos, such as "
                f"{some(videos, 2)}. Put them, or a link to their folder, anywhere under it (docs/datasets.md)."
            )

    def without(self, videos: Sequence[str]) -> Dataset:
        """The data set less these videos."""
        truth = self.truth.without(videos)
        kept = set(truth.videos)
        folds = [
            Fold(fold.name, [name for name in fold.train if name in kept], [name for name in fold.test if name in kept])
            for fold in self.folds
        ]
        return replace(self, truth=truth, inputs=self.inputs.only(kept), folds=[fold for fold in folds if fold.test])


def load_dataset(name: str, root: PathLike, reading: Reading = VIDEO, folds: str | None = None) -> Dataset:
    """Find a benchmark's labels under `root`, with its videos or features. `folds` is a column to leave out by."""
    if name not in BENCHMARKS:
        raise InputError(f"There is no data set {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
    benchmark = BENCHMARKS[name]
    truth = find_labels(benchmark, Path(root))
    given = dict.fromkeys(truth.videos, reading.layout.fps) if truth.in_frames and reading.layout.fps else {}
    truth = in_seconds(truth, Path(root), given)
    divided = _folds_by(truth, folds) if folds else benchmark.folds(truth)
    return Dataset.of(Path(root), truth, divided, reading)


def _folds_by(truth: Truth, column: str) -> list[Fold]:
    """Leave each value out in turn. A subset whose labels are not public takes no part."""
    public = {video for name, own in truth.subsets.items() if len(truth.subset(name).instances) for video in own}
    values = BENCHMARKS[truth.benchmark].read_column(truth, column)
    videos = [video for video in truth.videos if video in public]
    folds = leave_out(videos, {video: values[video] for video in videos if values.get(video)})
    if len(folds) < 2:
        raise InputError(f"--folds {column}: {truth.source} needs a column or key {column!r} with two values or more.")
    return folds
