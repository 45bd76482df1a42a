"""A data set on disk: its labels, its video files, and how it divides into training and test."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import InputError, some
from .files import find, fingerprint
from .names import VIDEO_SUFFIX, match_videos, video_stem
from .truth import Truth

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
    """What every adapter returns. `files` lacks the videos that were not found."""

    root: Path
    truth: Truth
    files: Mapping[str, Path]
    folds: Sequence[Fold]
    marker: Path | None

    @classmethod
    def of(cls, root: Path, truth: Truth, folds: Sequence[Fold]) -> Dataset:
        """Find the labelled videos under `root`."""
        files = find_videos(root, truth.videos)
        for part, videos in (("training", folds[0].train), ("test", [name for fold in folds for name in fold.test])):
            if not any(video in files for video in videos):
                raise InputError(
                    f"{root} holds none of the {part} videos, such as {some(videos, 2)}. "
                    "Put them, or a link to their folder, anywhere under it (docs/datasets.md)."
                )
        return cls(root, truth, files, folds, find_marker([Path(truth.source), *files.values()]))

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

    def without(self, videos: Sequence[str]) -> Dataset:
        """The data set less these videos."""
        truth = self.truth.without(videos)
        kept = set(truth.videos)
        folds = [
            Fold(fold.name, [name for name in fold.train if name in kept], [name for name in fold.test if name in kept])
            for fold in self.folds
        ]
        return replace(self, truth=truth, folds=[fold for fold in folds if fold.test])


def find_marker(paths: Iterable[Path]) -> Path | None:
    """The marker of a generated folder that holds one of these files, also by way of a link."""
    places = [place for path in paths if path.exists() for place in (path.absolute(), path.resolve())]
    folders = {folder for place in places for folder in (place, *place.parents)}
    return next((folder / MARKER for folder in sorted(folders) if (folder / MARKER).exists()), None)


def single_fold(truth: Truth, train: str, test: str) -> list[Fold]:
    """Train on one subset and test on another."""
    return [Fold("", truth.subset(train).videos, truth.subset(test).videos)]


def find_videos(root: Path, videos: Sequence[str]) -> dict[str, Path]:
    """The file of each of these videos that lies under `root`. Two different files for one video are an error."""
    paths = [path for path in find(root, ".+" + VIDEO_SUFFIX) if path.exists()]
    wanted = set(videos)

    def name_of(path: Path) -> str:
        """An id may hold folders and the suffix, as `anna/monday.mp4` does."""
        tails = ("/".join(path.parts[start:]) for start in range(len(path.parts)))
        return next(
            (name for tail in tails for name in (tail, video_stem(tail)) if name in wanted), video_stem(path.name)
        )

    files: dict[str, Path] = {}
    for path, video in zip(paths, match_videos(map(name_of, paths), wanted), strict=True):
        if video in wanted and files.setdefault(video, path) != path and fingerprint(files[video]) != fingerprint(path):
            raise InputError(f"{files[video]} and {path} differ, and both are named {video}. Move one away.")
    return files
