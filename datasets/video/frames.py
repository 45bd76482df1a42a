"""Reading video in one forward pass. Frames become seconds here and nowhere else."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats, Ints, Pixels

from .decoders import ask
from .messages import Index, Request


@dataclass(frozen=True)
class Video:
    """A video's frames at the rate in use. Frame i lasts from `edges[i]` to `edges[i + 1]` seconds.

    `sources` gives each frame's number in the file, and `source_frames` how many of the file's frames these stand for.
    A video with no `path` has only a length. The fields after `path` are what the decoder needs to know of the file.
    """

    name: str
    edges: Floats
    sources: Ints
    source_frames: int
    path: Path | None = None
    plain: bool = False
    origin: float | None = None
    aspect: float = 16 / 9
    file_frames: int = 0

    @classmethod
    def regular(cls, name: str, frames: int, fps: float) -> Video:
        """A video of which only the length and the rate are known."""
        return cls(name, np.arange(frames + 1) / fps, np.arange(frames), frames)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return float(self.edges[-1])

    @property
    def source_rate(self) -> float:
        """The file's mean frames per second."""
        return self.source_frames / self.duration

    @property
    def features(self) -> Floats:
        """A run on video has none."""
        raise InputError("The method asks for features, but this run reads video. Add --set features.stride=N.")

    def seconds(self, positions: ArrayLike) -> Floats:
        """The times of positions counted in frames: frame i starts at position i, and ends at i + 1."""
        return np.interp(np.asarray(positions, float), np.arange(len(self.edges)), self.edges)

    def frames(self, seconds: Floats) -> Floats:
        """The positions, counted in frames, of times. Times outside the video go to its ends."""
        return np.interp(seconds, self.edges, np.arange(len(self.edges)))

    def resampled(self, rate: float | None) -> Video:
        """The frames on show at each tick of `rate`. A video that is no faster keeps all its frames."""
        if rate is None or rate >= self.source_rate:
            return self
        kept = np.unique(np.searchsorted(self.edges, np.arange(0, self.duration, 1 / rate) + 1e-6, "right") - 1)
        kept = kept[kept < len(self)]
        return replace(self, edges=np.append(self.edges[kept], self.duration), sources=self.sources[kept])

    def head(self, frames: int) -> Video:
        """The first frames of a video that is not resampled."""
        frames = min(frames, len(self))
        return replace(self, edges=self.edges[: frames + 1], sources=self.sources[:frames], source_frames=frames)

    def chunks(self, size: int, start: int = 0, stop: int | None = None) -> Generator[Pixels, None, None]:
        """Decode forwards, in (frames, size, size, 3) RGB chunks. Another process works a few chunks ahead."""
        assert self.path is not None
        seek = None if self.origin is None else self.origin + float(self.edges[start])
        frames = self.sources[start:stop].tolist()
        request = Request(str(self.path.absolute()), frames, self.file_frames, size, self.plain, seek)
        with closing(ask(self.path, request)) as payloads:
            for payload in payloads:
                yield np.frombuffer(payload, np.uint8).reshape(-1, size, size, 3)

    def read(self, size: int, start: int = 0, stop: int | None = None) -> Pixels:
        """A range of frames in one array."""
        return np.concatenate(list(self.chunks(size, start, stop)))

    def verify(self) -> None:
        """Decode every frame, so that damage anywhere raises `UnreadableVideo`."""
        replace(self, origin=None).read(8, len(self) - 1)


def picture_hash(path: Path, frames: int) -> bytes:
    """A hash of a file's first frames that does not depend on its container, its tags or its sound."""
    (payload,) = ask(path, Request(str(path.absolute()), count=frames, size=64))
    return bytes(payload)


def open_video(path: Path, name: str | None = None) -> Video:
    """Index a file. Raises `UnreadableVideo`, here or while decoding, with the cause."""
    (payload,) = ask(path, Request(str(path.absolute())))
    index = msgspec.json.decode(payload, type=Index)
    count, origin = len(index.edges) - 1, index.origin if index.seekable else None
    edges, sources = np.array(index.edges), np.arange(count)
    return Video(name or path.stem, edges, sources, count, path, index.plain, origin, index.aspect, count)
