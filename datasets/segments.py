"""Segments as columns, and their overlap."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Pixels = NDArray[np.uint8]


def pairwise_tiou(first: Floats | Ints, second: Floats | Ints) -> Floats:
    """The (N, M) temporal intersection over union of (N, 2) and (M, 2) spans; 0 where they do not overlap."""
    starts, ends = first[:, :1], first[:, 1:]
    overlap = np.maximum(np.minimum(ends, second[:, 1]) - np.maximum(starts, second[:, 0]), 0)
    return overlap / np.maximum(np.maximum(ends, second[:, 1]) - np.minimum(starts, second[:, 0]), 1e-12)


class Vocabulary:
    """Numbers names in the order they are first seen."""

    def __init__(self) -> None:
        self._codes: defaultdict[Hashable, int] = defaultdict(count().__next__)

    def encode(self, names: Sequence[Hashable]) -> Ints:
        """One code for each name."""
        codes = itemgetter(*names)(self._codes) if len(names) > 1 else [self._codes[name] for name in names]
        return np.frombuffer(bytearray(struct.pack(f"{len(names)}q", *codes)), np.int64)

    @property
    def values(self) -> list[Hashable]:
        """What each code stands for, as it was given."""
        return list(self._codes)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each code, without surrounding blanks. Two codes may then share a name."""
        return tuple("" if name is None else str(name).strip() for name in self._codes)


@dataclass(frozen=True)
class Segments:
    """Detections, proposals or labelled spans in file order, in seconds from each video's first frame.

    `video` and `label` index `videos` and `labels`. A listed video may have no row. Proposals have the label "".
    """

    videos: tuple[str, ...]
    labels: tuple[str, ...]
    video: Ints
    start: Floats
    end: Floats
    label: Ints
    score: Floats

    @classmethod
    def of(cls, rows: Iterable[tuple[str, float, float, str, float]], videos: Sequence[str] = ()) -> Segments:
        """Build from (video, start, end, label, score) rows. `videos` are listed even if they have no row."""
        video, start, end, label, score = list(zip(*rows, strict=True)) or [()] * 5
        ids, names = Vocabulary(), Vocabulary()
        ids.encode(videos)
        video_codes, label_codes = ids.encode(video), names.encode(label)
        starts, ends, scores = (np.array(column, float) for column in (start, end, score))
        return cls(ids.names, names.names, video_codes, starts, ends, label_codes, scores)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: Ints | Flags) -> Segments:
        columns = (self.video, self.start, self.end, self.label, self.score)
        return Segments(self.videos, self.labels, *(column[rows] for column in columns))  # type: ignore[arg-type]

    @property
    def spans(self) -> Floats:
        """The (N, 2) starts and ends."""
        return np.stack([self.start, self.end], axis=1)

    @property
    def used_videos(self) -> list[str]:
        """The videos that have a row."""
        return [self.videos[code] for code in np.flatnonzero(np.bincount(self.video)).tolist()]

    def in_videos(self, names: Iterable[str]) -> Flags:
        """Which rows belong to these videos."""
        wanted = set(names)
        return np.array([name in wanted for name in self.videos], bool)[self.video]

    def with_labels(self, names: Iterable[str]) -> Flags:
        """Which rows have one of these labels."""
        wanted = set(names)
        return np.array([name in wanted for name in self.labels], bool)[self.label]

    def ordered(self) -> Segments:
        """The same rows, each with its earlier end first."""
        return replace(self, start=np.minimum(self.start, self.end), end=np.maximum(self.start, self.end))

    def compact(self) -> Segments:
        """The same rows, listing only the videos that have one."""
        used, codes = np.unique(self.video, return_inverse=True)
        return replace(self, videos=tuple(self.videos[code] for code in used.tolist()), video=codes)

    def rows(self) -> list[tuple[str, float, float, str, float]]:
        """The (video, start, end, label, score) rows."""
        videos = [self.videos[code] for code in self.video.tolist()]
        labels = [self.labels[code] for code in self.label.tolist()]
        return list(zip(videos, self.start.tolist(), self.end.tolist(), labels, self.score.tolist(), strict=True))

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame with the columns video, start, end, label and score."""
        import pandas as pd

        return pd.DataFrame(self.rows(), columns=["video", "start", "end", "label", "score"])
