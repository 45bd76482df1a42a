"""Reading with limits, writing without half-written files, and finding files by name."""

import gzip
import hashlib
import json
import os
import re
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from .errors import InputError

T = TypeVar("T")
PathLike = str | os.PathLike[str]

MAX_BYTES = 2 << 30
"""The largest label or result file, packed or unpacked: about 20 million detections."""

_NOT_TEXT = {
    rb"\x80[\x02-\x05]": "a Python pickle, which tadbench never loads, as that can run code. If you trust it, convert "
    "it: pandas.DataFrame(pandas.read_pickle(FILE)).to_csv('converted.csv')",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook, a torch file or another archive. Save its table as CSV",
    rb"\x1f\x8b": "packed with gzip. End its name in .gz",
}

SCRATCH_NAME = r"\.[0-9a-f]{32}\.part"
"""What a file is called until it is whole."""


def read_bytes(path: Path) -> memoryview:
    """The file's content, unpacked if its name ends in .gz."""
    too_large = InputError(f"{path} holds more than {MAX_BYTES / 2**30:g} GiB, the limit. Keep fewer rows a video.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        if path.suffix.lower() != ".gz":
            # numpy asks for huge pages, which makes a large read several times as fast.
            return np.fromfile(path, np.uint8).data if path.is_file() else memoryview(path.read_bytes())
        parts: list[bytes] = []
        with gzip.open(path) as stream:
            while part := stream.read(1 << 24):
                parts.append(part)
                if sum(map(len, parts)) > MAX_BYTES:
                    raise too_large
        return memoryview(b"".join(parts))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy or pack it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def as_text(path: Path, content: memoryview, encoding: str = "utf-8") -> str:
    """A file's content as text."""
    try:
        return str(content, encoding)
    except UnicodeDecodeError as error:
        line = bytes(content[: error.start]).count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save it as CSV or text in UTF-8.") from None


def read_utf8(path: Path) -> memoryview:
    """A Unicode file as UTF-8 without a byte order mark. One that is so already is not copied."""
    content = read_bytes(path)
    if kind := next((kind for opening, kind in _NOT_TEXT.items() if re.match(opening, content)), None):
        raise InputError(f"{path} is {kind}.")
    encoding = json.detect_encoding(bytes(content[:4]))
    return content if encoding == "utf-8" else memoryview(as_text(path, content, encoding).encode())


def read_text(path: Path) -> str:
    """A Unicode file as text."""
    return as_text(path, read_utf8(path))


def is_json(content: memoryview) -> bool:
    """Whether a file opens as a JSON object or list does."""
    return re.match(rb'\s*(\{\s*(["}]|$)|\[\s*["{\[\]\d])', content) is not None


class Key:
    """A JSON key that equals no other, so that a dictionary keeps both of two entries with one name."""

    def __init__(self, name: str) -> None:
        self.name = name


def as_key(kind: type[Key], name: str) -> Key:
    """msgspec's hook for decoding one."""
    return kind(name)


Entries = dict[Key, msgspec.Raw]
"""A JSON object with its values still to be decoded. `distinct` opens it."""


def distinct(path: Path | str, entries: Mapping[Key, T]) -> dict[str, T]:
    """The entries by name. Other readers keep the last of two with one name, and lose the first without a word."""
    named = {key.name: entry for key, entry in entries.items()}
    if len(named) < len(entries):
        name, _ = Counter(key.name for key in entries).most_common(1)[0]
        raise InputError(f"{path} has the key {name!r} more than once. Join its entries, or remove the repeat.")
    return named


def parse_json(path: Path | str, content: memoryview | msgspec.Raw, kind: type[T], place: str = "") -> T:
    """Decode typed JSON. Numbers may be quoted. `place` says where in the file a fragment stands."""
    try:
        return msgspec.json.decode(content, type=kind, strict=False, dec_hook=as_key)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}{place}: {error}. See docs/formats.md for the layout.") from None
    except (UnicodeDecodeError, RecursionError):
        raise InputError(f"{path}{place}: this is not JSON in UTF-8, or it is nested too deeply.") from None
    except msgspec.DecodeError as error:
        raw = bytes(content)
        found = re.search(r"byte (\d+)", str(error))
        at = int(found[1]) if found else len(raw)
        line = raw.count(b"\n", 0, at) + 1
        near = raw[max(at - 40, 0) : at + 20].decode(errors="replace")
        if not found:
            cause = "the JSON is cut off. Write or copy it again"
        elif raw.startswith((b"NaN", b"Infinity"), at):
            keys = re.findall(rb'"([^"]*)"\s*:\s*\[\s*\{', raw[:at])
            owner = f" under {keys[-1].decode()!r}" if keys else ""
            cause = f"a value{owner} is NaN or infinite. Every time and score must be a finite number"
        else:
            cause = "this is not valid JSON. Mend it there"
        raise InputError(f"{path}{place or f', line {line}'}, near {near!r}: {cause}.") from None


def encoded(dictionary: Mapping[str, Any]) -> memoryview:
    """A dictionary as JSON, so that it goes the way of its file. Its numbers may be numpy's or torch's."""
    try:
        return memoryview(msgspec.json.encode(dictionary, enc_hook=lambda value: value.tolist()))
    except (AttributeError, TypeError) as error:
        raise InputError(f"The dictionary holds more than numbers, text, lists and arrays ({error}).") from None


def read_json(path: Path, kind: type[T]) -> T:
    """Read a typed JSON file."""
    return parse_json(path, read_utf8(path), kind)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that becomes `path`, whole and on the disk, only if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as stream:
            os.fsync(stream.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was lost: mend that and repeat the command."
        ) from None
    finally:
        if scratch.exists():
            scratch.unlink()


def write(path: Path, content: bytes | str) -> None:
    """Write a file atomically."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def indented_json(value: object) -> bytes:
    """JSON for people to read."""
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_json(path: Path, value: object) -> None:
    """Write indented JSON atomically."""
    write(path, indented_json(value))


def find(root: Path, pattern: str) -> list[Path]:
    """The files at any depth, through links too, whose whole name matches in any letter case."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Check the path.")
    wanted = re.compile(pattern, re.IGNORECASE)
    found: list[Path] = []
    visited: set[str] = set()
    for folder, children, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        children[:] = [] if real in visited else sorted(name for name in children if not name.startswith("."))
        if real not in visited:
            found += [Path(folder, name) for name in sorted(names) if name[0] != "." and wanted.fullmatch(name)]
        visited.add(real)
    return found


def remove(folder: Path, pattern: str) -> None:
    """Delete the folder's files whose whole name matches, and then the folder if that leaves it empty."""
    for path in folder.glob("*"):
        if re.fullmatch(pattern, path.name) and path.is_file():
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


def digest(value: Any) -> str:
    """The SHA-256 of a value's JSON."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()


def file_hash(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(path: Path | None) -> str:
    """Tell videos apart by size and three 64 KiB probes. It survives a move or a copy, and costs no full read."""
    if path is None or not os.access(path, os.R_OK):
        return "missing"
    size = path.stat().st_size
    sha = hashlib.sha256(str(size).encode())
    with path.open("rb") as stream:
        for offset in (0, size // 2, max(size - 65536, 0)):
            stream.seek(offset)
            sha.update(stream.read(65536))
    return sha.hexdigest()
