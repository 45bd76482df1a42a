"""Reading video in one forward pass. Frames become seconds here and nowhere else."""

from __future__ import annotations

import atexit
import re
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from io import BufferedReader
from pathlib import Path
from queue import Empty, Queue

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError, UnreadableVideo
from tadbench.datasets.segments import Floats, Ints, Pixels

MAX_VIDEO_BYTES = 256 << 30
MAX_FRAME_PIXELS = 8192 * 8192
PATIENCE_SECONDS = 120
"""How long the decoder may stay silent before it counts as hung."""

DECODER_FAULT = "the decoder"
"""How a cause starts that may lie with the machine and not with the file."""

DECODER = [sys.executable, "-P", "-m", "tadbench.datasets.video.decoder"]
HEADER = "<cQ"
DATA, ALIVE, DONE, FAILED, GONE = b"d", b"a", b"e", b"f", b"g"


class Index(msgspec.Struct):
    """The times at which frames start, then the last one's end; the file's own time for the first frame."""

    edges: list[float]
    origin: float
    plain: bool
    seekable: bool
    aspect: float


class Request(msgspec.Struct):
    """Asks for `frames` (ascending) of the `count` that a file has; else for a hash of `count`; else for its index."""

    path: str
    frames: list[int] = []
    count: int = 0
    size: int = 0
    plain: bool = False
    seek: float | None = None


class _Decoder:
    """A decoding process, and a thread that keeps a few of its messages ready."""

    def __init__(self) -> None:
        pipe, self._log = subprocess.PIPE, tempfile.TemporaryFile()  # noqa: SIM115
        # In a group of its own, it does not get the terminal's Ctrl-C, which would look like a crash.
        self.process = subprocess.Popen(
            DECODER,
            stdin=pipe,
            stdout=pipe,
            stderr=self._log,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.messages: Queue[tuple[bytes, bytearray]] = Queue(16)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert isinstance(self.process.stdout, BufferedReader)
        with self.process.stdout as stream:
            while len(header := stream.read(struct.calcsize(HEADER))) == struct.calcsize(HEADER):
                kind, length = struct.unpack(HEADER, header)
                payload = bytearray(length)
                if stream.readinto(payload) < length:
                    break
                self.messages.put((kind, payload))
        self.messages.put((GONE, bytearray()))

    def send(self, request: Request) -> None:
        assert self.process.stdin
        self._log.seek(0)
        self._log.truncate()
        self.process.stdin.write(msgspec.json.encode(request) + b"\n")
        self.process.stdin.flush()

    def receive(self) -> tuple[bytes, bytearray]:
        """The next message. Seconds are counted one by one, so that a suspended job does not take it for hung."""
        for _ in range(PATIENCE_SECONDS):
            with suppress(Empty):
                return self.messages.get(timeout=1)
        raise Empty

    def death(self, path: Path) -> InputError:
        """Why the process ended, with the last line that it printed."""
        status = self.process.wait()
        if status in (-signal.SIGINT, -signal.SIGTERM):
            return InputError(f"The decoder was told to stop while it read {path}. Repeat the command to go on.")
        self._log.seek(0)
        words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        words = re.sub(r"(?:[/\\][^/\\'\"]+){2,}[/\\]", ".../", words)[:300]  # Causes end up in reports.
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        return UnreadableVideo(path, f"{DECODER_FAULT} crashed ({how})" + f": {words}" * bool(words))

    def stop(self) -> None:
        self.process.kill()
        while self._listener.is_alive():
            with suppress(Empty):
                self.messages.get(timeout=0.01)
        with suppress(OSError):
            assert self.process.stdin
            self.process.stdin.close()
        self.process.wait()
        self._log.close()


_idle: list[_Decoder] = []


@atexit.register
def stop_decoders() -> None:
    """End the decoding processes that wait for work."""
    while _idle:
        _idle.pop().stop()


def _take_decoder() -> _Decoder:
    with suppress(IndexError):
        while (decoder := _idle.pop()).process.poll() is not None:
            decoder.stop()
        return decoder
    return _Decoder()


def _ask(path: Path, request: Request) -> Generator[bytearray, None, None]:
    decoder, kind = _take_decoder(), ALIVE
    try:
        decoder.send(request)
        while kind != DONE:
            kind, payload = decoder.receive()
            if kind == DATA:
                yield payload
            elif kind == FAILED:
                raise UnreadableVideo(path, payload.decode())
            elif kind == GONE:
                raise BrokenPipeError
    except Empty:
        raise UnreadableVideo(path, f"{DECODER_FAULT} hung for {PATIENCE_SECONDS} s") from None
    except BrokenPipeError:
        raise decoder.death(path) from None
    finally:
        if kind in (DONE, FAILED):
            _idle.append(decoder)
        else:
            decoder.stop()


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

    def seconds(self, frames: Floats | Ints) -> Floats:
        """The times of positions counted in frames."""
        return np.interp(frames, np.arange(len(self.edges)), self.edges)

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
        with closing(_ask(self.path, request)) as payloads:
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
    (payload,) = _ask(path, Request(str(path.absolute()), count=frames, size=64))
    return bytes(payload)


def open_video(path: Path, name: str | None = None) -> Video:
    """Index a file. Raises `UnreadableVideo`, here or while decoding, with the cause."""
    (payload,) = _ask(path, Request(str(path.absolute())))
    index = msgspec.json.decode(payload, type=Index)
    count, origin = len(index.edges) - 1, index.origin if index.seekable else None
    edges, sources = np.array(index.edges), np.arange(count)
    return Video(name or path.stem, edges, sources, count, path, index.plain, origin, index.aspect, count)
