"""What the caller and a decoding process say to each other. It travels as MessagePack, so nothing is unpickled."""

from typing import Literal

import msgspec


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


class Reply(msgspec.Struct):
    """Part of the answer, a sign of life, the end of the answer, or the cause of a failure."""

    kind: Literal["data", "alive", "done", "failed"]
    content: bytearray = bytearray()
