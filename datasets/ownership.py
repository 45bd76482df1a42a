"""Writing into folders that may hold other people's files. Only what tadbench wrote is replaced or deleted.

A ledger in the folder keeps the hashes of those files. One that was edited since is its editor's.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec

from .errors import InputError, some
from .files import file_hash, read_json, write, write_json

LEDGER = ".tadbench.json"


class _Ledger(msgspec.Struct):
    written_by_tadbench: dict[str, list[str]]


def refusal(paths: Iterable[Path]) -> InputError:
    """The error for files that stand in the way."""
    return InputError(
        f"tadbench would replace {some(paths, 3)}, which it did not write or which was changed since. "
        "Move that away, or pass another --out."
    )


def is_replaceable(path: Path, is_own: Callable[[Path], bool]) -> bool:
    """Whether nothing is there, or an empty file, or one that `is_own` knows for tadbench's."""
    if not os.path.lexists(path):
        return True
    return path.is_file() and not path.is_symlink() and (path.stat().st_size == 0 or is_own(path))


def opens_with(path: Path, *openings: bytes) -> bool:
    """Whether a file starts with one of these, or was cut off inside one."""
    with path.open("rb") as stream:
        head = stream.read(max(map(len, openings)))
    return any(head.startswith(opening) or opening.startswith(head) for opening in openings)


class OutputFolder:
    """A folder with its ledger. `unlisted` judges the files that it does not list, as those of release 0.1.0."""

    def __init__(self, folder: Path, unlisted: Callable[[Path], bool] = lambda _: False) -> None:
        self._folder, self._unlisted, self._hashes = folder, unlisted, {}
        if not is_replaceable(folder / LEDGER, lambda path: opens_with(path, b'{\n "written_by_tadbench"')):
            raise refusal([folder / LEDGER])
        try:
            self._hashes = read_json(folder / LEDGER, _Ledger).written_by_tadbench
        except InputError:  # There is none, or it is cut off.
            return

    @property
    def listed(self) -> list[str]:
        """The names in the ledger."""
        return list(self._hashes)

    def owns(self, name: str, content: bytes = b"") -> bool:
        """Whether the file may be replaced by `content`."""

        def is_own(path: Path) -> bool:
            known = (*self._hashes.get(name, ()), _sha(content))
            return (name not in self._hashes and self._unlisted(path)) or file_hash(path) in known

        return is_replaceable(self._folder / name, is_own)

    def check(self, files: Mapping[str, bytes]) -> None:
        """Refuse to go on if one of these files may not be written."""
        if foreign := [self._folder / name for name, content in files.items() if not self.owns(name, content)]:
            raise refusal(foreign)

    def write(self, files: Mapping[str, bytes], outdated: Iterable[str] = ()) -> None:
        """Write all the files or, if one is in the way, none. Delete those of the `outdated` that are tadbench's."""
        self.check(files)
        for name in [name for name in outdated if name not in files and self.owns(name)]:
            (self._folder / name).unlink(missing_ok=True)
            self._hashes.pop(name, None)
        # The ledger goes first and has both versions, so that an interruption leaves no file unaccounted for.
        for name, content in files.items():
            before = [file_hash(self._folder / name)] if (self._folder / name).exists() else []
            self._hashes[name] = sorted({*before, _sha(content)})
        write_json(self._folder / LEDGER, _Ledger(self._hashes))
        for name, content in files.items():
            write(self._folder / name, content)


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
