"""Keeping the paths of a user's machine, which tend to hold their name, out of what gets passed around."""

import re
import shlex
from pathlib import PureWindowsPath

from msgspec.structs import replace

from tadbench.datasets.files import digest
from tadbench.reports.results import Results

_OUTSIDE = r"[/\\~]|\.\.|[A-Za-z]:[/\\]"
_PLACEHOLDER = "/path/to/"
_FILE_SUFFIXES = (".ckpt", ".csv", ".gz", ".json", ".npy", ".pt", ".pth", ".safetensors", ".toml", ".tsv", ".txt")


def public_path(text: str, *, distinct: bool = False) -> str:
    """A path below the current folder as it is. For any other, a placeholder that keeps only a file's name.

    `distinct` placeholders differ as their paths do, so that runs with other files do not pass for seeds of one.
    """
    if not re.match(_OUTSIDE, text) or text.startswith(_PLACEHOLDER):
        return text
    path = PureWindowsPath(text)  # It knows both kinds of slash.
    name = path.name if path.suffix.lower() in _FILE_SUFFIXES else "folder"
    return _PLACEHOLDER + f"{digest(text)[:6]}/" * distinct + name


def _public_value(value: object) -> object:
    if isinstance(value, list):
        return list(map(_public_value, value))
    if isinstance(value, dict):
        return {key: _public_value(own) for key, own in value.items()}
    return public_path(value, distinct=True) if isinstance(value, str) else value


def _public_word(word: str) -> str:
    """A path may be the whole word, follow KEY=, or stand in quotes inside a value."""
    if named := re.fullmatch(rf"([\w.-]+)\s*=\s*((?:{_OUTSIDE}).*)", word, re.DOTALL):
        return f"{named[1]}={public_path(named[2])}"
    return re.sub(r"""(["'])(.*?)\1""", lambda text: text[1] + public_path(text[2]) + text[1], public_path(word))


def public(results: Results) -> Results:
    """The results without private paths in their command or their settings."""
    try:
        words = shlex.split(results.provenance.command)
    except ValueError:
        words = results.provenance.command.split()
    return replace(
        results,
        settings={key: _public_value(own) for key, own in results.settings.items()},
        provenance=replace(results.provenance, command=shlex.join(map(_public_word, words))),
    )
