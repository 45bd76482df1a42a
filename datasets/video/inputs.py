"""What a method is given of each video: its frames or its features."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median, mode
from typing import Literal, TypeAlias

import msgspec

from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.files import file_hash, fingerprint

from .features import BadFeatures, Features, Layout, check_values, map_features, timed
from .frames import Video, open_video

Input: TypeAlias = Video | Features
Kind = Literal["auto", "video", "features"]
MISSING = "no file was found"
_SURVEYED = 25


@dataclass(frozen=True)
class Reading:
    """A recipe's `input` and `[features]`. "auto" means features if there is a stride or no video."""

    kind: Kind = "auto"
    layout: Layout = field(default_factory=Layout)


VIDEO = Reading("video")


@dataclass(frozen=True)
class Inputs:
    """The file of each video that was found. With a `layout` these are features, which the rest places in time."""

    files: Mapping[str, Path]
    layout: Layout | None = None
    rates: Mapping[str, float] = field(default_factory=dict)
    durations: Mapping[str, float] = field(default_factory=dict)
    videos: Mapping[str, Path] = field(default_factory=dict)
    _finite: set[Path] = field(default_factory=set)
    _hashes: dict[Path, str] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """ "video" or "features"."""
        return "video" if self.layout is None else "features"

    def only(self, names: Iterable[str]) -> Inputs:
        """Only these videos."""
        kept = set(names)
        files, videos = (
            {name: path for name, path in own.items() if name in kept} for own in (self.files, self.videos)
        )
        return replace(self, files=files, videos=videos)

    def open(self, name: str) -> Input:
        """One video's frames or features. Raises `UnreadableVideo` with the cause."""
        if name not in self.files:
            raise UnreadableVideo(Path(name), MISSING)
        path, layout, video = self.files[name], self.layout, self.videos.get(name)
        if layout is None:
            return open_video(path, name)
        array = map_features(path)
        steps, channels = array.shape
        if layout.channels not in (None, channels):
            hint = "; it seems to be transposed" * (steps == layout.channels)
            raise BadFeatures(path, "wrong_width", f"it has {channels:,} channels, not {layout.channels:,}{hint}")
        if path not in self._finite:
            check_values(path, array)
            self._finite.add(path)
        fps, duration = layout.fps or self.rates.get(name), self.durations.get(name)
        if video and not (fps and duration):
            frames = open_video(video)
            fps, duration = fps or frames.source_rate, duration or frames.duration
        return replace(timed(name, path, steps, layout, fps, duration), video=video)

    def fingerprint(self, name: str) -> str:
        """Tells a video's file from another. Features are hashed whole, as an edit leaves their size as it was."""
        path = self.files.get(name)
        if self.layout is None or path is None or not os.access(path, os.R_OK):
            return fingerprint(path)
        if path not in self._hashes:
            self._hashes[path] = file_hash(path)
        return self._hashes[path]

    def knows_duration(self, name: str) -> bool:
        """Whether the labels or a video give what the length of its features can be held against."""
        return name in self.durations or name in self.videos

    def surveyed(self) -> list[str]:
        """A few videos from all over the data set."""
        names, count = list(self.files), min(len(self.files), _SURVEYED)
        return [names[place * len(names) // count] for place in range(count)]

    def with_usual_width(self) -> Inputs:
        """Expect the width that most files have, unless the recipe gives one."""
        if self.layout is None or self.layout.channels:
            return self
        widths = []
        for name in self.surveyed():
            with suppress(UnreadableVideo):
                widths.append(map_features(self.files[name]).shape[1])
        return replace(self, layout=msgspec.structs.replace(self.layout, channels=mode(widths) if widths else None))

    def usual_layout(self) -> Layout | None:
        """The layout for features that come without labels: with the rate and the stride, where most videos agree."""
        if self.layout is None:
            return None
        rates, steps = set(), []
        for name in self.surveyed():
            with suppress(UnreadableVideo):
                if isinstance(opened := self.open(name), Features):
                    steps.append(opened.step)
                    rates.add(self.layout.fps or self.rates.get(name))
        if not steps or sum(abs(step / median(steps) - 1) < 0.05 for step in steps) < 0.8 * len(steps):
            return self.layout
        if self.layout.stride:
            agreed = max(steps) / min(steps) < 1.002
            return msgspec.structs.replace(self.layout, fps=self.layout.stride / median(steps) if agreed else None)
        fps = (rates.pop() if len(rates) == 1 else None) or 1 / median(steps)
        return msgspec.structs.replace(self.layout, fps=fps, stride=median(steps) * fps)
