"""The run folder: what identifies it, who may write to it, and the finished work that it keeps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from tadbench.baselines.method import Output
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import SCRATCH_NAME, PathLike, digest, read_json, remove, write
from tadbench.datasets.folds import fold_folder
from tadbench.datasets.formats.writing import JSON_OPENINGS
from tadbench.datasets.ownership import is_replaceable, opens_with, refusal
from tadbench.datasets.video.features import Layout
from tadbench.reports.render.folder import report_folder
from tadbench.reports.results import CASCADE, FORMAT_VERSION, Results

from .privacy import public

T = TypeVar("T")
RESULT_FILES = {
    "results.json": (b'{\n "format_version": ',),
    "detections.json": JSON_OPENINGS,
    "proposals.json": JSON_OPENINGS,
}
"""What a finished run has, and how each file starts."""

Kind = TypeVar("Kind", bound=Output)


class Identity(msgspec.Struct, kw_only=True):
    """`run.json`: everything that the weights depend on. A stage is kept only while its part is the same."""

    format_version: int = FORMAT_VERSION
    dataset: str
    synthetic: bool
    seed: int
    settings: dict[str, Any]
    classes: list[str] = []
    folds: list[str] = []
    labels: str = ""
    training_videos: str = ""
    method: str = CASCADE
    first_weights: dict[str, str] = {}
    """By the setting that names them, the hashes of the weights that training started from, where those are known."""
    supplied: str = ""
    """The hash of `--weights`."""
    features: Layout | None = None
    """How to read features that come without labels. A run on video has none."""
    code: str = ""
    """For a user's method, the hash of its code when it was trained."""
    instance: bool = False
    """Whether a user's method was passed as an instance."""


class Answer(msgspec.Struct, Generic[Kind]):
    """One method's output for one video, or why it could not be read. `key` hashes all that it depends on."""

    key: str
    output: Kind
    unreadable: str | None = None
    frames: int = 0
    duration: float = 0.0
    multiply_adds: int = 0


class _Version(msgspec.Struct):
    format_version: int


def _read_versioned(path: Path, kind: type[T]) -> T:
    if (version := read_json(path, _Version).format_version) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer tadbench. Upgrade to open it.")
    return read_json(path, kind)


class Run:
    """A run folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.sample, self.cache = self.folder / "sample", self.folder / "cache"

    @classmethod
    def around(cls, weights: Path) -> Run | None:
        """The run that is this folder, or that holds it as its weights."""
        for place in (weights.absolute(), *weights.absolute().parents[:4]):
            inner = weights.absolute().relative_to(place).parts[:1]
            if (not inner or inner[0] in ("folds", "weights") or weights.parent.samefile(place)) and cls(
                place
            ).exists():
                return cls(place)
        return None

    def exists(self) -> bool:
        """Whether the folder has a `run.json` of tadbench's. Other tools use that name too."""
        with suppress(InputError):
            return bool(read_json(self.folder / "run.json", Identity))
        return False

    def identity(self) -> Identity:
        """What the run was trained on."""
        self.refuse_seeds()
        if not (self.folder / "run.json").is_file():
            raise InputError(f"{self.folder} is not a run folder: it has no run.json. `tadbench reproduce` makes one.")
        return _read_versioned(self.folder / "run.json", Identity)

    def results(self) -> Results:
        """The saved results. The folder may also be the path of a `results.json` itself."""
        path = self.folder if self.folder.is_file() else self.folder / "results.json"
        if not path.is_file():
            self.refuse_seeds()
            raise InputError(f"{self.folder} has no results.json. Finish the run with `tadbench reproduce` first.")
        return public(_read_versioned(path, Results))

    def seeds(self) -> list[Run]:
        """The finished runs that `--seeds` made in this folder."""
        paths = [] if self.exists() else self.folder.glob("seed*/results.json")
        return [Run(path.parent) for path in sorted(paths, key=lambda path: (len(str(path)), path))]

    def refuse_seeds(self) -> None:
        """Refuse the folder of several seeds where one run is needed."""
        if seeds := self.seeds():
            raise InputError(f"{self.folder} holds several seeds. Name the folder of one, such as {seeds[0].folder}.")

    def weights(self, fold: str) -> Path:
        """The folder of one fold's weights and checkpoints."""
        return self.folder / "folds" / fold_folder(fold) if fold else self.folder

    def check_folder(self) -> None:
        """Refuse a folder that is not a run's, or in which a file of somebody else's has the name of a result."""
        folder, lock = self.folder, self.folder / ".lock"
        strangers = [path.name for path in folder.glob("*") if path != self.sample and path.name[0] != "."]
        if not self.exists() and (folder.is_file() or strangers):
            if "run.json" in strangers and (folder / "recipe.toml").exists():
                self.identity()  # It names the damage, or the newer format.
            raise InputError(f"{folder} holds other files ({some(strangers, 3)}). Pass --out with an empty folder.")
        foreign = [] if is_replaceable(lock, lambda _: False) else [lock]
        for name in RESULT_FILES:
            if not is_replaceable(folder / name, lambda path: opens_with(path, *RESULT_FILES[path.name])):
                foreign.append(folder / name)
        if foreign:
            raise refusal(foreign)
        report_folder(folder, is_run=True).check({"report.html": b""})

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system drops the lock when this process ends, however it ends."""
        from filelock import FileLock, Timeout

        self.check_folder()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is at work in {self.folder}. Wait for it, or pass another --out.") from None
        with lock:
            for leftover in self.folder.rglob(".*.part"):
                if re.fullmatch(SCRATCH_NAME, leftover.name):
                    leftover.unlink()
            yield

    def clear_cache(self) -> None:
        """Delete the cached features."""
        remove(self.cache, r"[0-9a-f]{64}\.safetensors")

    def _answer_path(self, method: str, video: str) -> Path:
        return self.folder / "outputs" / method / f"{digest(video)[:20]}.json"

    def answer(self, method: str, video: str, kind: type[Kind]) -> Answer[Kind] | None:
        """What a method last said of a video; None if that is missing or damaged."""
        with suppress(InputError):
            return read_json(self._answer_path(method, video), Answer[kind])  # type: ignore[valid-type]
        return None

    def save_answer(self, method: str, video: str, answer: Answer[Any]) -> None:
        """Keep a finished video."""
        write(self._answer_path(method, video), msgspec.json.encode(answer))


def refuse_run_file(path: Path) -> None:
    """Refuse an `--out` that names one of a run's own files."""
    if path.name in (*RESULT_FILES, "run.json", "excluded.txt") and Run(path.parent).exists():
        raise InputError(f"--out {path} would overwrite a file of the run. Name another.")


def check_report_folder(folder: Path) -> None:
    """Refuse a folder whose report is a run's own, or somebody else's."""
    if Run(folder).exists():
        raise InputError(f"--out {folder} is a run folder with a report of its own. Name another folder.")
    report_folder(folder).check({"report.html": b""})
