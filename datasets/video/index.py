"""Opening a video file, and finding each frame's time and orientation. This runs in a decoding process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from tadbench.datasets.segments import Flags, Floats, Pixels

from .messages import Index

Alive: TypeAlias = Callable[[], None]
"""Tells the caller that a long job has not hung."""

MAX_VIDEO_BYTES = 256 << 30
MAX_FRAME_PIXELS = 8192 * 8192
_MOST_REORDERED = 32
"""No codec stores a frame further than this from its place in the display order."""

_MPEG = ("mpeg", "mpegts")
_LONGEST_GAP = 10.0
"""In an MPEG stream, more seconds than this between two frames are a jump of the clock, as FFmpeg too assumes."""

# Before release 19, PyAV refuses a file with a tag that is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Fault(Exception):
    """The file cannot be used, for the reason given."""


def open_stream(path: str) -> tuple[InputContainer, VideoStream]:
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
        container = av.open(path, "r", container_options={"format_whitelist": formats}, **_ANY_TAGS)
    except av.FFmpegError:
        raise Fault("the file is not a video, or is cut off before its index") from None
    streams = [stream for stream in container.streams.video if not stream.disposition & stream.disposition.attached_pic]
    if not streams or streams[0].codec_context is None:
        raise Fault("the file has no video stream that can be decoded")
    stream = streams[0]
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_FRAME_PIXELS:
        raise Fault(f"its frames of {width}x{height} are past the limit of {MAX_FRAME_PIXELS:,} pixels")
    return container, stream


class Orientation(NamedTuple):
    """What a display matrix asks for, in this order. Together they give every quarter turn and mirror image."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """A frame's orientation. The matrix shows the pixel (x, y) at (a x + c y, b x + d y)."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    def shown(self, pixels: Pixels) -> Pixels:
        """(H, W, 3) pixels as a player shows them."""
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


def frame_times(stamps: Floats, step: float) -> Floats:
    """Rising times from the timestamps in file order, where NaN is none; `step` is the header's frame duration.

    Frames that share a stamp are spread up to the next one. Where stamps are missing or start again, as in joined
    recordings, the rate is taken to be constant.
    """
    count = len(stamps)
    distinct, firsts = np.unique(np.sort(stamps), return_index=True)
    if np.isnan(stamps).any() or len(distinct) == 1:
        return np.nan_to_num(distinct[0]) + np.arange(count) * step
    if np.abs(np.argsort(stamps, kind="stable") - np.arange(count)).max() > _MOST_REORDERED:
        pieces = np.split(stamps, np.flatnonzero(np.diff(stamps) < -_MOST_REORDERED * step) + 1)
        longest = max(pieces, key=len)
        return distinct[0] + np.arange(count) * (np.ptp(longest) / (len(longest) - 1) if np.ptp(longest) else step)
    end = distinct[-1] + (count - firsts[-1]) * np.median(np.diff(distinct) / np.diff(firsts))
    return np.interp(np.arange(count), [*firsts, count], [*distinct, end])


def joined(stamps: Floats, decoding: Floats, step: float) -> Floats:
    """The stamps of a stream whose clock may be set anew, with each jump of its decoding times closed."""
    gaps = np.diff(decoding, prepend=decoding[0])
    return stamps + np.cumsum(np.where((gaps < 0) | (gaps > _LONGEST_GAP), step - gaps, 0))


def _leading(stamps: Floats, first: float) -> Flags:
    """A recording that starts inside a group of pictures has packets that give no frame. Some have no stamp either."""
    opening = np.arange(len(stamps)) < np.argmax(stamps == first) + _MOST_REORDERED
    unstamped = np.isnan(stamps) & (np.cumsum(~np.isnan(stamps)) == 1) & ~np.isnan(stamps[-1])
    return opening & ((stamps < first) | unstamped)


def index(path: str, alive: Alive) -> Index:
    """Every frame's time, from the packets' timestamps. Only the first frame is decoded."""
    container, stream = open_stream(path)
    with container:
        decoding, stamps, last, hidden, reached, first = [], [], 0, 0, 0.0, None
        for number, packet in enumerate(container.demux()):
            if number % 10_000 == 9_999:
                alive()
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and packet.time_base:
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is None or packet.stream.index != stream.index:
                continue
            if first is None:
                first = next(iter(stream.decode(packet)), None)
            if packet.is_discard:
                hidden += 1
            elif packet.size:
                stamps.append(stamp)
                decoding.append(packet.dts)
                last = packet.duration or 0
        if first is None:
            raise Fault("the file has no frame that can be decoded; it is damaged or cut off")
        # The average comes from the frames' durations, which some writers give as a single tick.
        average, guessed = stream.average_rate or 0, stream.guessed_rate or stream.average_rate or 25
        step = float(1 / (average if 0 < average <= 2 * guessed else guessed))
        tick = float(stream.time_base or np.nan)
        own = np.array(stamps, float) * tick
        is_avi, is_mpeg = container.format.name == "avi", container.format.name in _MPEG
        known = joined(own, np.array(decoding, float) * tick, step) if is_mpeg else own
        if first.pts is not None and (not is_avi or first.pts == stamps[0]):
            known = known[~_leading(known, first.pts * tick)]
        stamped = not np.isnan(known).any()
        times, orientation = frame_times(known, step), Orientation.of(first)
        exact = np.array_equal(times, np.sort(own[own >= times[0]]))
        promised = 0 if is_mpeg else (container.duration or 0) / av.time_base  # An MPEG stream states no length.
        if is_avi:
            promised = max(
                promised, stream.frames * tick
            )  # Its header counts ticks, of which a frame may last several.
        if stamped and promised and reached < promised - max(0.5, 2 * step, 0.01 * promised):
            raise Fault(f"the file is cut off: it ends at {reached:.1f} s of {promised:.1f} s")
        final = times[-1] - times[-2] if len(times) > 1 else last * tick if last and stamped else step
        plain = not hidden and len(times) == len(stamps) and not any(orientation) and len(container.streams.video) == 1
        # decord skips the first frames of an MPEG transport stream without a word, so it gets only indexed formats.
        plain = plain and container.format.name.startswith(("mov", "matroska", "avi"))
        edges = np.append(times, times[-1] + final) - times[0]
        aspect = (first.width / first.height) ** (-1 if orientation.transpose else 1)
        # AVI has no display times, so a seek is exact only in codecs that never reorder or skip frames.
        codec = stream.codec_context.name
        reordered_blindly = is_avi and not codec.startswith(("msmpeg4", "mjpeg"))
        return Index(edges.tolist(), float(times[0]), plain, exact and not reordered_blindly, aspect)
