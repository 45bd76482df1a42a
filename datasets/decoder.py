"""The decoding process. It runs apart from the caller, so that a hang or a crash costs one video.

It answers each line of JSON on standard input with messages on standard output: a kind, a length and the bytes.
"""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import av
import msgspec
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from .segments import Pixels
from .video import ALIVE, DATA, DONE, FAILED, HEADER, MAX_FRAME_PIXELS, MAX_VIDEO_BYTES, Index, Request

_FRAMES_A_MESSAGE = 16
_DECORD_BYTES = 256 << 20


class Fault(Exception):
    """The file cannot be used, for the reason given."""


def _open(path: str) -> tuple[InputContainer, VideoStream]:
    size = Path(path).stat().st_size
    if size == 0:
        raise Fault("the file is empty")
    if size > MAX_VIDEO_BYTES:
        raise Fault(f"the file is larger than {MAX_VIDEO_BYTES >> 30} GiB, the limit")
    with Path(path).open("rb") as file:
        if file.read(256).lstrip().startswith(b"<"):
            raise Fault("the file is a web page, not a video; the download failed")
    try:
        # A playlist under a video's name must not make FFmpeg open other files or addresses.
        formats = "mov,matroska,avi,ogg,mpeg,mpegts,asf,flv,m4v,h264,hevc,mpegvideo,mxf,nut,gif"
        container = av.open(path, metadata_errors="ignore", container_options={"format_whitelist": formats})
    except av.FFmpegError:
        raise Fault("the file is not a video, or is cut off before its index") from None
    streams = [stream for stream in container.streams.video if not stream.disposition & stream.disposition.attached_pic]
    if not streams or streams[0].codec_context is None:
        raise Fault("the file has no video stream that can be decoded")
    stream = streams[0]
    if stream.width * stream.height > MAX_FRAME_PIXELS:
        raise Fault(f"its frames of {stream.width}x{stream.height} are past the limit of {MAX_FRAME_PIXELS:,} pixels")
    return container, stream


def index(path: str, out: BinaryIO) -> Index:
    """Every frame's time, from the packets' timestamps. Only the first frame is decoded."""
    container, stream = _open(path)
    with container:
        stamps, last, hidden, reached, first = [], 0, 0, 0.0, None
        for number, packet in enumerate(container.demux()):
            if number % 10_000 == 9_999:
                _send(out, ALIVE)
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and packet.time_base:
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if first is None:
                first = next(iter(stream.decode(packet)), None)
            if packet.is_discard:
                hidden += 1
            elif packet.size:
                stamps.append(stamp)
                last = packet.duration or 0
        if first is None:
            raise Fault("the file has no frame that can be decoded; it is damaged or cut off")
        step = float(1 / (stream.average_rate or stream.guessed_rate or 25))
        known = sorted({stamp for stamp in stamps if stamp is not None})
        stamped = len(known) == len(stamps) and stream.time_base is not None
        tick = float(stream.time_base or 1)
        times = np.array(known) * tick if stamped else np.arange(len(stamps)) * step
        if container.format.name != "avi" and stamped and first.pts is not None:
            # A recording that starts in the middle of a group of pictures has packets that give no frame.
            times = times[np.array(known) >= first.pts]
        promised = (container.duration or 0) / av.time_base
        if container.format.name == "avi":
            promised = max(promised, stream.frames * step)
        if stamped and reached < promised - max(0.5, 2 * step, 0.01 * promised):
            raise Fault(f"the file is cut off: it ends at {reached:.1f} s of {promised:.1f} s")
        final = times[-1] - times[-2] if len(times) > 1 else last * tick or step
        plain = not hidden and len(times) == len(stamps) and not first.rotation and len(container.streams.video) == 1
        # decord skips the first frames of an MPEG transport stream without a word, so it gets only indexed formats.
        plain = plain and container.format.name.startswith(("mov", "matroska", "avi"))
        edges = np.append(times, times[-1] + final) - times[0]
        aspect = (first.width / first.height) ** (-1 if first.rotation % 180 else 1)
        # AVI has no display times, so a seek is exact only in codecs that never reorder or skip frames.
        codec = stream.codec_context.name
        reordered_blindly = container.format.name == "avi" and not codec.startswith(("msmpeg4", "mjpeg"))
        return Index(edges.tolist(), float(times[0]), plain, stamped and not reordered_blindly, aspect)


def _with_decord(request: Request) -> Iterator[Pixels]:
    import decord

    decord.logging.set_level(decord.logging.QUIET)
    reader = decord.VideoReader(request.path, width=request.size, height=request.size, num_threads=1, fault_tol=0)
    if len(reader) != request.count:
        return
    for _ in request.frames:
        yield reader.next().asnumpy()


def _with_pyav(request: Request, frames: list[int], out: BinaryIO) -> Iterator[Pixels]:
    container, stream = _open(request.path)
    with container:
        scaler, wanted, position = VideoReformatter(), iter(frames), -1
        target = next(wanted)
        seeking = request.seek is not None and frames[0] == request.frames[0] > 0
        if seeking and request.seek and stream.time_base:
            with suppress(av.FFmpegError):  # As before an AVI's start. The frames then come from the first on.
                container.seek(int((request.seek - 1) / stream.time_base), stream=stream)
        try:
            for number, frame in enumerate(container.decode(stream), 1):
                if number % 200 == 0:
                    _send(out, ALIVE)
                if seeking and request.seek is not None:
                    if frame.time < request.seek - 1e-4:
                        continue
                    if frame.time > request.seek + 1e-4:
                        yield from _with_pyav(msgspec.structs.replace(request, seek=None), frames, out)
                        return
                    seeking, position = False, target - 1
                position += 1
                if position == target:
                    image = scaler.reformat(frame, request.size, request.size, "rgb24", interpolation="BICUBIC")
                    pixels: Any = np.rot90(image.to_ndarray(), round(frame.rotation / 90))
                    yield pixels
                    if (target := next(wanted, -1)) < 0:
                        return
        except av.FFmpegError as error:
            raise Fault(f"the file is damaged after frame {position + 1} ({error.strerror})") from None
    raise Fault(f"the file is damaged: only {position + 1} of its {request.count} frames decode")


def _suits_decord(request: Request) -> bool:
    """Whether this is a forward pass that decord is known to get right.

    After a seek or a skip it gives wrong frames in a video of variable rate. It pads the rows of tiny frames. And
    it decodes ahead without a bound, so it gets only files that may safely be in memory whole.
    """
    forward = request.frames[-1] == len(request.frames) - 1
    return request.plain and forward and request.size >= 32 and request.count * 3 * request.size**2 <= _DECORD_BYTES


def decode(request: Request, out: BinaryIO) -> Iterator[Pixels]:
    """The wanted frames from decord. PyAV takes over where decord is unsuited, absent, fails, or counts differently."""
    done = 0
    if _suits_decord(request):
        with suppress(Exception):
            for frame in _with_decord(request):
                yield frame
                done += 1
    if done < len(request.frames):
        yield from _with_pyav(request, request.frames[done:], out)


def _send(out: BinaryIO, kind: bytes, payload: bytes = b"") -> None:
    out.write(struct.pack(HEADER, kind, len(payload)))
    out.write(payload)
    out.flush()


def serve() -> None:
    """Answer requests until the caller goes away."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints stays out of the messages.
    for line in sys.stdin.buffer:
        request = msgspec.json.decode(line, type=Request)
        try:
            if request.frames:
                frames = decode(request, out)
                while batch := list(islice(frames, _FRAMES_A_MESSAGE)):
                    _send(out, DATA, b"".join(frame.tobytes() for frame in batch))
            else:
                _send(out, DATA, msgspec.json.encode(index(request.path, out)))
            _send(out, DONE)
        except Fault as fault:
            _send(out, FAILED, str(fault).encode())
        except av.FFmpegError as error:
            _send(out, FAILED, f"the file is damaged ({error.strerror})".encode())
        except OSError as error:
            _send(out, FAILED, f"the file cannot be opened ({error.strerror})".encode())


if __name__ == "__main__":
    serve()
