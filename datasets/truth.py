"""The labels of a data set, in one shape for every benchmark."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .errors import InputError, some
from .files import digest
from .names import fold, match_videos
from .segments import Flags, Floats, Segments

Span = tuple[str, float, float, str]
AMBIGUOUS = "Ambiguous"
_SAME_SUBSET = {"val": "validation", "valid": "validation", "training": "train", "testing": "test"}


def subset_key(name: str) -> str:
    """One spelling for "val" and "Validation", and so on."""
    return _SAME_SUBSET.get(fold(name), fold(name))


@dataclass(frozen=True)
class Truth:
    """Labelled spans and what is known about their videos.

    `spans` holds the instances and the Ambiguous spans in file order, with the label -1 for Ambiguous. `subsets` maps
    each subset to its videos, those without an action too. `frames` has the spans' whole frames where the file does.
    """

    source: str
    benchmark: str
    spans: Segments
    subsets: Mapping[str, Sequence[str]]
    class_ids: Mapping[str, str] = field(default_factory=dict)
    durations: Mapping[str, float] = field(default_factory=dict)
    rates: Mapping[str, float] = field(default_factory=dict)
    frames: Floats | None = None
    protocol: str = "activitynet"
    nominal_rate: float | None = None

    @classmethod
    def of(
        cls,
        source: object,
        benchmark: str,
        spans: Iterable[Span],
        subset_of: Mapping[str, str],
        classes: Iterable[str] = (),
    ) -> Truth:
        """Build from (video, start, end, label) rows and each video's subset. `classes` adds any with no instance."""
        rows = Segments.of([(*span, 1.0) for span in spans], list(subset_of))
        names = sorted(name for name in {*rows.labels, *classes} if name.lower() != AMBIGUOUS.lower())
        codes = np.array([names.index(name) if name in names else -1 for name in rows.labels], int)
        subsets: dict[str, list[str]] = {}
        for video, subset in subset_of.items():
            subsets.setdefault(subset, []).append(video)
        return cls(str(source), benchmark, replace(rows, labels=tuple(names), label=codes[rows.label]), subsets)

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of the whole data set, in alphabetical order."""
        return self.spans.labels

    @property
    def videos(self) -> list[str]:
        """The videos of all subsets."""
        return list(dict.fromkeys(video for videos in self.subsets.values() for video in videos))

    @cached_property
    def instances(self) -> Segments:
        """The actions."""
        return self.spans[self.spans.label >= 0]

    @cached_property
    def ambiguous(self) -> Segments:
        """The spans that are neither action nor background."""
        return self.spans[self.spans.label < 0]

    def sha256(self) -> str:
        """A hash of the labels' meaning, whatever file they came from."""
        return digest(
            [self.classes, sorted(self.instances.rows()), sorted(self.ambiguous.start.tolist()), self.subsets]
        )

    def where(self, rows: Flags) -> Truth:
        """The same videos with only these spans."""
        return replace(self, spans=self.spans[rows], frames=None if self.frames is None else self.frames[rows])

    def only(self, videos: Iterable[str]) -> Truth:
        """Only these videos."""
        kept = set(videos)
        subsets = {name: [video for video in listed if video in kept] for name, listed in self.subsets.items()}
        return replace(self.where(self.spans.in_videos(kept)), subsets=subsets)

    def without(self, videos: Iterable[str]) -> Truth:
        """All but these videos."""
        dropped = set(match_videos(videos, self.spans.videos))
        return self.only(video for video in self.videos if video not in dropped) if dropped else self

    def pooled(self, videos: Iterable[str]) -> Truth:
        """These videos as one subset, whichever they came from, as the test videos of several folds are scored."""
        kept = self.only(videos)
        return replace(kept, subsets={"folds": kept.videos})

    def subset(self, name: str) -> Truth:
        """One subset."""
        keys = [name] if name in self.subsets else [key for key in self.subsets if subset_key(key) == subset_key(name)]
        if not keys:
            raise InputError(f"{self.source} has no subset {name!r}. It has: {some(self.subsets, 20)}.")
        return replace(self.only(self.subsets[keys[0]]), subsets={keys[0]: self.subsets[keys[0]]})

    def subset_holding(self, videos: Iterable[str]) -> Truth:
        """The one labelled subset that holds these videos. A subset that lies inside another does not count."""
        labelled = {self.spans.videos[code] for code in np.unique(self.instances.video).tolist()}
        members = {name: set(listed) for name, listed in self.subsets.items() if labelled.intersection(listed)}
        distinct = {frozenset(members[name]): name for name in reversed(members)}
        outer = [name for name in members if name in distinct.values() and not any(members[name] < o for o in distinct)]
        wanted = set(videos)
        holding = [name for name in outer if members[name] & wanted] or outer
        if len(holding) > 1:
            raise InputError(f"{self.source} has several subsets that fit: {some(holding, 20)}. Pass --subset.")
        return self.subset(holding[0]) if holding else self
