"""Notes on the training videos that were left out. They outlive the process that met the fault."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.files import digest, remove, write
from tadbench.datasets.video.decoders import DECODER_FAULT
from tadbench.datasets.video.frames import open_video

_FOLDER = "unreadable"


def _note(folder: Path, video: str) -> Path:
    return folder / _FOLDER / f"{digest(video)[:16]}.txt"


def note_unreadable(folder: Path, video: str, cause: str) -> None:
    """Each video has its own file, so processes cannot clash."""
    write(_note(folder, video), f"{video}\n{cause}")


def noted_unreadable(folder: Path) -> dict[str, str]:
    """The videos with their causes."""
    notes = {path: path.read_text("utf-8", "replace").partition("\n") for path in (folder / _FOLDER).glob("*.txt")}
    return dict(sorted((video, cause) for path, (video, _, cause) in notes.items() if path == _note(folder, video)))


def forgive(files: Mapping[str, Path], folder: Path) -> None:
    """Drop the notes on videos whose decoder failed for a reason that has passed."""
    for video, cause in noted_unreadable(folder).items():
        if cause.startswith(DECODER_FAULT) and video in files:
            with suppress(UnreadableVideo):
                open_video(files[video]).verify()
                _note(folder, video).unlink()


def clear_notes(folder: Path) -> None:
    """Drop all notes."""
    remove(folder / _FOLDER, r"[0-9a-f]{16}\.txt")
