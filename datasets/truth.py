"""The labels of a data set, in one shape for every benchmark."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from .errors import InputError, some
from .files import digest
from .names import class_id, fold, loose, match_videos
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
    each subset to its videos, those without an action too.
    """

    source: str
    benchmark: str
    spans: Segments
    subsets: Mapping[str, Sequence[str]]
    class_ids: Mapping[str, str] = field(default_factory=dict)
    durations: Mapping[str, float] = field(default_factory=dict)
    rates: Mapping[str, float] = field(default_factory=dict)
    frames: Floats | None = None
    """Each span's first and last frame, where the file has them."""
    in_frames: bool = False
    """Whether it has nothing else, so that the seconds come from the rates."""
    nominal_rate: float | None = None
    coverage: Floats | None = None
    """Each span's share of its video, where the file has that in place of durations."""
    task: str = ""
    notes: Sequence[str] = ()
    """What the reader left out or joined, for the audit."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why a subset cannot be used."""

    @classmethod
    def of(
        cls,
        source: object,
        spans: Iterable[Span],
        subset_of: Mapping[str, str],
        classes: Iterable[str] = (),
        numbered: Iterable[tuple[str, str]] = (),
    ) -> Truth:
        """Build from (video, start, end, label) rows and each video's subset, as nobody's benchmark.

        `classes` adds any with no instance, and `numbered` pairs ids with labels. Spellings that differ only in letter
        case or blanks are one class, unless their ids differ.
        """
        rows = Segments.of([(*span, 1.0) for span in spans], list(subset_of))
        if not (finite := np.isfinite(rows.start) & np.isfinite(rows.end)).all():
            raise InputError(
                f"{source}, video {rows[~finite].used_videos[0]!r}: a time is NaN or infinite. Give a number."
            )
        pairs = [(number, label.strip()) for number, label in dict.fromkeys(numbered)]
        ids_of = defaultdict(set)
        for number, label in pairs:
            ids_of[fold(label)].add(number)
        uses, usual = Counter(classes), dict[str, str]()
        for label, count in zip(rows.labels, np.bincount(rows.label).tolist(), strict=True):
            uses[label] += count
        keys = {
            label: label if len(ids_of[fold(label)]) > 1 else class_id(label) or fold(label)
            for label, _ in uses.most_common()
        }
        spelling = {label: usual.setdefault(key, label) for label, key in keys.items()}
        names = sorted(name for name in usual.values() if fold(name) != fold(AMBIGUOUS))
        code_of = {name: code for code, name in enumerate(names)}
        codes = np.array([code_of.get(spelling[label], -1) for label in rows.labels], int)
        notes = [f"{label!r} is read as {name!r}." for label, name in spelling.items() if label != name][:5]
        ids = {number: spelling[label] for number, label in pairs}
        if shared := next((pair for pair in pairs if ids[pair[0]] != spelling[pair[1]]), None):
            notes.append(f"The label_id {shared[0]} names both {shared[1]!r} and {ids[shared[0]]!r}, so no id is used.")
        subsets, first = defaultdict(list), dict[str, str]()
        subset_names = {name: first.setdefault(subset_key(name), name) for name in dict.fromkeys(subset_of.values())}
        for video, subset in subset_of.items():
            subsets[subset_names[subset]].append(video.strip())
        labelled = replace(rows, labels=tuple(names), label=codes[rows.label])
        return cls(str(source), "custom", labelled, dict(subsets), {} if shared else ids, notes=notes)

    def renamed(self, names: Mapping[str, str]) -> Truth:
        """The labels with other names for their classes. Two that get one name become one class."""
        new = [names.get(name, name) for name in self.classes]
        classes = {name: code for code, name in enumerate(sorted(set(new)))}
        codes = np.array([*(classes[name] for name in new), -1], int)
        return replace(self, spans=replace(self.spans, labels=tuple(classes), label=codes[self.spans.label]))

    def counting_frames(self) -> Truth:
        """Labels whose starts and ends were given as frames from 0, the end excluded. `at_rates` makes them seconds."""
        return replace(self, frames=self.spans.spans - np.array([0, 1]), in_frames=True)

    def at_rates(self, rates: Mapping[str, float]) -> Truth:
        """The labels at these frame rates, and at their own for the other videos."""
        truth = replace(self, rates={**self.rates, **rates})
        if not self.in_frames or self.frames is None:
            return truth
        start, end = (self.frames + np.array([0, 1])).T / truth.rates_of(self.spans)
        return replace(truth, spans=replace(self.spans, start=start, end=end))

    def rates_of(self, segments: Segments) -> Floats:
        """Each row's frame rate. Videos outside the labels match nothing, so any rate will do for them."""
        if missing := sorted({*segments.used_videos}.intersection(self.videos) - self.rates.keys()):
            raise InputError(
                f"Times are given in frames, and the frame rate of {some(missing, 3)} is not known. "
                "Pass --fps N, or a file of video,fps."
            )
        return np.array([self.rates.get(video, 30.0) for video in segments.videos])[segments.video]

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of the whole data set."""
        return self.spans.labels

    @cached_property
    def videos(self) -> list[str]:
        """The videos of all subsets."""
        return list(dict.fromkeys(chain.from_iterable(self.subsets.values())))

    @cached_property
    def instances(self) -> Segments:
        """The actions."""
        return self.spans[self.spans.label >= 0]

    @cached_property
    def ambiguous(self) -> Segments:
        """The spans that are neither action nor background."""
        return self.spans[self.spans.label < 0]

    def namesakes(self) -> list[list[str]]:
        """Videos whose ids are so alike that they may be one. Files of one name in different folders are not."""
        is_plain = not re.search(r"[^\w\n-]|^\d+$", "\n".join(self.videos), re.ASCII | re.MULTILINE)
        keys = list(map(str.lower if is_plain else loose, self.videos))
        if len(set(keys)) == len(keys):
            return []
        alike = defaultdict(list)
        for key, video in zip(keys, self.videos, strict=True):
            alike[key].append(video)
        return [own for own in alike.values() if len(own) > 1 and not all("/" in name or "\\" in name for name in own)]

    def sha256(self) -> str:
        """A hash of the labels' meaning, whatever file they came from."""
        return digest(
            [self.classes, sorted(self.instances.rows()), sorted(self.ambiguous.start.tolist()), self.subsets]
        )

    def where(self, rows: Flags) -> Truth:
        """The same videos with only these spans."""
        frames, coverage = (None if own is None else own[rows] for own in (self.frames, self.coverage))
        return replace(self, spans=self.spans[rows], frames=frames, coverage=coverage)

    def only(self, videos: Iterable[str]) -> Truth:
        """Only these videos."""
        kept = set(videos)
        subsets = {name: [video for video in listed if video in kept] for name, listed in self.subsets.items()}
        return replace(self.where(self.spans.in_videos(kept)), subsets=subsets)

    def without(self, videos: Iterable[str]) -> Truth:
        """All but these videos."""
        dropped = set(match_videos(videos, self.spans.videos, by_name=True))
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
        if keys[0] in self.faults:
            raise InputError(self.faults[keys[0]])
        return replace(self.only(self.subsets[keys[0]]), subsets={keys[0]: self.subsets[keys[0]]})

    def subset_holding(self, videos: Iterable[str]) -> Truth:
        """The one labelled subset that holds these videos. A subset that lies inside another does not count."""
        labelled = set(self.instances.used_videos)
        members = {name: set(listed) for name, listed in self.subsets.items() if labelled.intersection(listed)}
        distinct = {frozenset(members[name]): name for name in reversed(members)}
        outer = [name for name in members if name in distinct.values() and not any(members[name] < o for o in distinct)]
        wanted = set(videos)
        holding = [name for name in outer if members[name] & wanted] or outer
        if len(holding) > 1:
            raise InputError(f"{self.source} has several subsets that fit: {some(holding, 20)}. Pass --subset.")
        return self.subset(holding[0]) if holding else self


def joined(source: object, parts: Sequence[Truth]) -> Truth:
    """The labels of several files as one. No video may stand in two of them."""
    if len(parts) == 1:
        return parts[0]
    owner: dict[str, Truth] = {}
    for part in parts:
        if shared := [video for video in part.videos if owner.setdefault(video, part) is not part]:
            raise InputError(f"{owner[shared[0]].source} and {part.source} both label {shared[0]}. Move one away.")
    if len({part.in_frames for part in parts}) > 1:
        raise InputError(f"{source} holds labels in frames and labels in seconds. Keep one kind.")
    spans = [
        (*row[:3], row[3] if code >= 0 else AMBIGUOUS)
        for part in parts
        for row, code in zip(replace(part.spans, labels=(*part.classes, "")).rows(), part.spans.label, strict=True)
    ]
    subset_of = {video: name for part in parts for name, videos in part.subsets.items() for video in videos}
    classes = [name for part in parts for name in part.classes]
    truth = Truth.of(source, spans, subset_of, classes, [pair for part in parts for pair in part.class_ids.items()])
    return replace(
        truth.counting_frames() if parts[0].in_frames else truth,
        benchmark=parts[0].benchmark,
        durations={video: own for part in parts for video, own in part.durations.items()},
        rates={video: own for part in parts for video, own in part.rates.items()},
        notes=list(dict.fromkeys(note for part in (truth, *parts) for note in part.notes)),
    )
