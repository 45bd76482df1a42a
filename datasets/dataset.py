"""A data set on disk: its labels, its video or feature files, and how it divides into training and test."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import InputError, some
from .files import digest, find, fingerprint
from .names import VIDEO_SUFFIX, match_videos, video_stem
from .truth import Truth, subset_key
from .video.features import FEATURE_SUFFIX
from .video.inputs import VIDEO, Inputs, Reading

MARKER = "GENERATED.json"
"""The file that marks a folder as generated data."""


@dataclass(frozen=True)
class Fold:
    """The videos of one training and of its test. A data set with a single fold names it ""."""

    name: str
    train: Sequence[str]
    test: Sequence[str]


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


def find_marker(paths: Iterable[Path]) -> Path | None:
    """The marker of a generated folder that holds one of these files, also by way of a link."""
    places = [place for path in paths if path.exists() for place in (path.absolute(), path.resolve())]
    folders = {folder for place in places for folder in (place, *place.parents)}
    return next((folder / MARKER for folder in sorted(folders) if (folder / MARKER).exists()), None)


def single_fold(truth: Truth, train: str, test: str) -> list[Fold]:
    """Train on one subset, which a data set for testing alone may lack, and test on another."""
    trainable = subset_key(train) in map(subset_key, truth.subsets)
    return [Fold("", truth.subset(train).videos if trainable else [], truth.subset(test).videos)]


def leave_out(videos: Sequence[str], values: Mapping[str, str]) -> list[Fold]:
    """One fold for each value, tested on the videos that have it. A video without a value is always trained on."""
    folds = []
    for value in sorted(set(values.values()), key=lambda value: re.sub(r"\d+", lambda n: n[0].zfill(20), value)):
        test = [video for video in videos if values.get(video) == value]
        folds.append(Fold(value, [video for video in videos if values.get(video) != value], test))
    return folds


def fold_folder(name: str) -> str:
    """A fold's name as that of a folder, whatever the labels put in it."""
    plain = re.sub(r"[^\w-]", "_", name)[:60]
    return plain if plain == name else f"{plain}-{digest(name)[:8]}"


def find_videos(root: Path, videos: Sequence[str], suffix: str = VIDEO_SUFFIX) -> dict[str, Path]:
    """The file of each of these videos that lies under `root`. Two different files for one video are an error."""
    paths = [path for path in find(root, ".+" + suffix) if path.exists()]
    wanted = set(videos)

    def name_of(path: Path) -> str:
        """An id may hold folders and the suffix, as `anna/monday.mp4` does."""
        tails = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
        tails = tails if suffix == VIDEO_SUFFIX else [tail.removesuffix(path.suffix) for tail in tails]
        names = (name for tail in tails for name in (tail, video_stem(tail)))
        return next((name for name in names if name in wanted), video_stem(tails[-1]))

    files: dict[str, Path] = {}
    for path, video in zip(paths, match_videos(map(name_of, paths), wanted), strict=True):
        if video in wanted and files.setdefault(video, path) != path and fingerprint(files[video]) != fingerprint(path):
            raise InputError(f"{files[video]} and {path} differ, and both are named {video}. Move one away.")
    return files
