"""Telling generated data from real."""

from collections.abc import Iterable
from pathlib import Path

MARKER = "GENERATED.json"
"""The file that marks a folder as generated data."""


def find_marker(paths: Iterable[Path]) -> Path | None:
    """The marker of a generated folder that holds one of these files, also by way of a link."""
    places = [place for path in paths if path.exists() for place in (path.absolute(), path.resolve())]
    folders = {folder for place in places for folder in (place, *place.parents)}
    return next((folder / MARKER for folder in sorted(folders) if (folder / MARKER).exists()), None)
