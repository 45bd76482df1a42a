"""The decoding process. It runs apart from the caller, so that a hang or a crash costs one video."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import av
import msgspec
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from tadbench.datasets.segments import Pixels

from .index import Alive, Fault, Orientation, index, open_stream
from .messages import Reply, Request

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

_FRAMES_A_MESSAGE = 16
_DECORD_BYTES = 256 << 20


def _with_decord(request: Request) -> Iterator[Pixels]:
    import decord

    decord.logging.set_level(decord.logging.QUIET)
    reader = decord.VideoReader(request.path, width=request.size, height=request.size, num_threads=1, fault_tol=0)
    if len(reader) != request.count:
        return
    for _ in request.frames:
        yield reader.next().asnumpy()


def _decoded(container: InputContainer, stream: VideoStream, alive: Alive) -> Iterator[av.VideoFrame]:
    for number, frame in enumerate(container.decode(stream), 1):
        if number % 200 == 0:
            alive()
        yield frame


def _sought(
    container: InputContainer, stream: VideoStream, time: float, alive: Alive
) -> Iterator[av.VideoFrame] | None:
    """The frames from `time` on. A seek may fail, overshoot or land after a key frame, and then there are none."""
    assert stream.time_base
    with suppress(av.FFmpegError):
        container.seek(int((time - 1) / stream.time_base), stream=stream)
        frames, keyed = _decoded(container, stream, alive), False
        for frame in frames:
            keyed = keyed or frame.key_frame
            if frame.time is None or frame.time > time - 1e-4:
                return chain([frame], frames) if keyed and abs((frame.time or np.inf) - time) < 1e-4 else None
    return None


def _with_pyav(request: Request, frames: list[int], alive: Alive) -> Iterator[Pixels]:
    container, stream = open_stream(request.path)
    with container:
        source, position = None, 0
        if request.seek is None or not frames[0] == request.frames[0] > 0:
            source = _decoded(container, stream, alive)
        elif source := _sought(container, stream, request.seek, alive):
            position = frames[0]
        else:
            yield from _with_pyav(msgspec.structs.replace(request, seek=None), frames, alive)
            return
        scaler, wanted, orientation = VideoReformatter(), iter(frames), None
        target = next(wanted)
        try:
            for frame in source:
                orientation = orientation or Orientation.of(frame)
                if position == target:
                    image = scaler.reformat(frame, request.size, request.size, "rgb24", interpolation="BICUBIC")
                    yield orientation.shown(image.to_ndarray().astype(np.uint8, copy=False))
                    if (target := next(wanted, -1)) < 0:
                        return
                position += 1
        except av.FFmpegError as error:
            raise Fault(f"the file is damaged after frame {position} ({error.strerror})") from None
    raise Fault(f"the file is damaged: only {position} of its {request.count} frames decode")


def _suits_decord(request: Request) -> bool:
    """Whether this is a forward pass that decord is known to get right.

    After a seek or a skip it gives wrong frames in a video of variable rate. It pads the rows of tiny frames. And
    it decodes ahead without a bound, so it gets only files that may safely be in memory whole.
    """
    forward = request.frames[-1] == len(request.frames) - 1
    return request.plain and forward and request.size >= 32 and request.count * 3 * request.size**2 <= _DECORD_BYTES


def decode(request: Request, alive: Alive) -> Iterator[Pixels]:
    """The wanted frames from decord. PyAV takes over where decord is unsuited, absent, fails, or counts differently."""
    done = 0
    if _suits_decord(request):
        with suppress(Exception):
            for frame in _with_decord(request):
                yield frame
                done += 1
    if done < len(request.frames):
        yield from _with_pyav(request, request.frames[done:], alive)


def picture_hash(request: Request, alive: Alive) -> bytes:
    """The SHA-256 of the first `count` frames' pixels, at the request's size."""
    container, stream = open_stream(request.path)
    with container:
        sha, scaler = hashlib.sha256(), VideoReformatter()
        for frame in islice(_decoded(container, stream, alive), request.count):
            sha.update(scaler.reformat(frame, request.size, request.size, "rgb24").to_ndarray().tobytes())
    if sha.digest() == hashlib.sha256().digest():
        raise Fault("the file has no frame that can be decoded")
    return sha.digest()


def _answer(request: Request, alive: Alive) -> Iterator[bytes]:
    if request.frames:
        frames = decode(request, alive)
        while batch := list(islice(frames, _FRAMES_A_MESSAGE)):
            yield b"".join(frame.tobytes() for frame in batch)
    elif request.count:
        yield picture_hash(request, alive)
    else:
        yield msgspec.json.encode(index(request.path, alive))


def serve() -> None:
    """Answer requests on the connection that the last argument names, until the caller goes away."""
    connection = Connection(int(sys.argv[-1]))

    def send(kind: Any, content: Any = b"") -> None:
        connection.send_bytes(msgspec.msgpack.encode(Reply(kind, content)))

    with suppress(EOFError, ConnectionError):
        while True:
            request = msgspec.msgpack.decode(connection.recv_bytes(), type=Request)
            try:
                for content in _answer(request, partial(send, "alive")):
                    send("data", content)
                send("done")
            except Fault as fault:
                send("failed", str(fault).encode())
            except av.FFmpegError as error:
                send("failed", f"the file is damaged ({error.strerror})".encode())
            except OSError as error:
                send("failed", f"the file cannot be opened ({error.strerror})".encode())


if __name__ == "__main__":
    serve()
