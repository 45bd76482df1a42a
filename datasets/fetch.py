"""Downloading the THUMOS14 labels and published result files, at pinned commits and with checksums."""

import csv
import hashlib
import http.client
import os
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from .errors import InputError
from .files import read_text, write

SERVER = "https://raw.githubusercontent.com"
PAUSES = (1.0, 3.0, 10.0)
"""The seconds to wait before each new try."""


class Download(msgspec.Struct):
    """One file. Its `role` is "mirror" where the repository only holds a copy of somebody else's file."""

    name: str
    repository: str
    commit: str
    path: str
    size: int
    sha256: str
    role: str

    def matches(self, content: bytes) -> bool:
        """Whether this is the file."""
        return hashlib.sha256(content).hexdigest() == self.sha256


def downloads(group: str = "all") -> list[Download]:
    """The files of "labels", "results" or "all"."""
    prefixes = {"labels": "thumos14/", "results": "results/", "all": ""}
    if group not in prefixes:
        raise InputError(f"There is nothing called {group!r} to fetch. Choose from: {', '.join(prefixes)}.")
    rows = list(csv.DictReader(read_text(Path(__file__).with_name("downloads.csv")).splitlines()))
    return [
        file for file in msgspec.convert(rows, list[Download], strict=False) if file.name.startswith(prefixes[group])
    ]


def fetch(
    files: Sequence[Download],
    folder: Path,
    server: str = SERVER,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> None:
    """Download what `folder` lacks. A file appears only once it is whole and right, and none is overwritten."""
    if urllib.parse.urlsplit(server).scheme not in ("http", "https"):
        raise InputError(f"--server {server}: give an address that starts with https://.")
    for done, file in enumerate(files, 1):
        path = folder / file.name
        if not os.path.lexists(path):
            url = f"{server.rstrip('/')}/{file.repository}/{file.commit}/{urllib.parse.quote(file.path)}"
            write(path, _download(url, file))
        elif not file.matches(path.read_bytes()):
            raise InputError(f"{path} differs from the published file. Move it away to fetch that.")
        progress("Fetching", done, len(files))


def _download(url: str, file: Download) -> bytes:
    for pause in (0.0, *PAUSES):
        time.sleep(pause)
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read(file.size + 1)
            if file.matches(content):
                return content
            cause = "the checksum is wrong"
        except (OSError, http.client.HTTPException) as error:
            cause = str(error)
            if isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code not in (408, 429):
                break
    raise InputError(f"Cannot fetch {url}: {cause}. The files so far are kept; repeat the command to go on.")
