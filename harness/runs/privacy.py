"""Keeping the paths of a user's machine, which tend to hold their name, out of what gets passed around."""

import re
import shlex
from pathlib import PureWindowsPath

from msgspec.structs import replace

from tadbench.reports.results import Results

_OUTSIDE = r"[/\\~]|\.\.|[A-Za-z]:[/\\]"
_FILE_SUFFIXES = (".csv", ".gz", ".json", ".safetensors", ".toml", ".tsv", ".txt")


def public_path(text: str) -> str:
    """A path below the current folder as it is. For any other, a placeholder that keeps only a file's name."""
    if not re.match(_OUTSIDE, text):
        return text
    path = PureWindowsPath(text)  # It knows both kinds of slash.
    return f"/path/to/{path.name if path.suffix.lower() in _FILE_SUFFIXES else 'folder'}"


def _public_word(word: str) -> str:
    named = re.fullmatch(rf"""([\w.-]+)\s*=\s*["']?((?:{_OUTSIDE}).*?)["']?""", word, re.DOTALL)
    return f"{named[1]}={public_path(named[2])}" if named else public_path(word)


def public(results: Results) -> Results:
    """The results without private paths in their command or their settings."""
    try:
        words = shlex.split(results.provenance.command)
    except ValueError:
        words = results.provenance.command.split()
    return replace(
        results,
        settings={key: public_path(own) if isinstance(own, str) else own for key, own in results.settings.items()},
        provenance=replace(results.provenance, command=shlex.join(map(_public_word, words))),
    )
