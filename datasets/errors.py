"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from pathlib import Path


class InputError(ValueError):
    """A file, folder or option is wrong. The message names the place and the remedy."""


class UnreadableVideo(InputError):
    """One video cannot be decoded, or its features cannot be used."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause = path, cause


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names, for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def counted(count: int, noun: str) -> str:
    """Write "1 video" or "2 videos"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
