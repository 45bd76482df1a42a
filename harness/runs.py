"""The run folder: what identifies it, who may write to it, and the finished work that it keeps."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tadbench.baselines.method import UNREADABLE_NOTES, Output
from tadbench.baselines.recipe import Recipe, load_recipe
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike, digest, read_json, write, write_json
from tadbench.reports.results import FORMAT_VERSION, Results

T = TypeVar("T")


class Identity(msgspec.Struct, kw_only=True):
    """`run.json`: everything that the weights depend on. A run goes on only where all of it is the same."""

    format_version: int = FORMAT_VERSION
    dataset: str
    synthetic: bool
    seed: int
    settings: dict[str, Any]
    classes: list[str] = []
    folds: list[str] = []
    labels: str = ""
    training_videos: str = ""


class Answer(msgspec.Struct):
    """One method's output for one video, or why it could not be read. `key` hashes all that it depends on."""

    key: str
    output: Output
    unreadable: str | None = None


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

    def identity(self) -> Identity:
        """What the run was trained on."""
        if not (self.folder / "run.json").is_file():
            raise InputError(f"{self.folder} is not a run folder: it has no run.json. `tadbench reproduce` makes one.")
        return _read_versioned(self.folder / "run.json", Identity)

    def recipe(self) -> Recipe:
        """The resolved recipe."""
        return load_recipe(str(self.folder / "recipe.toml"))

    def results(self) -> Results:
        """The saved results. The folder may also be the path of a `results.json` itself."""
        path = self.folder if self.folder.is_file() else self.folder / "results.json"
        if not path.is_file():
            raise InputError(f"{self.folder} has no results.json. Finish the run with `tadbench reproduce` first.")
        return _read_versioned(path, Results)

    def weights(self, fold: str) -> Path:
        """The folder of one fold's weights and checkpoints."""
        return self.folder / "folds" / fold if fold else self.folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system drops the lock when this process ends, however it ends."""
        from filelock import FileLock, Timeout

        strangers = [path.name for path in self.folder.glob("*") if path != self.sample and path.name[0] != "."]
        if self.folder.is_file() or (strangers and "run.json" not in strangers):
            raise InputError(
                f"{self.folder} holds other files ({some(strangers, 3)}). Pass --out with an empty folder."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is at work in {self.folder}. Wait for it, or pass another --out.") from None
        with lock:
            for leftover in self.folder.rglob(f".{'?' * 32}.part"):
                leftover.unlink()
            yield

    def _has_work(self) -> bool:
        return any(self.folder.glob("*.safetensors")) or any(self.folder.glob("folds/*/*.safetensors"))

    def check(self, wanted: Identity) -> None:
        """Refuse a folder with other work in it. The data is compared only if `wanted` has its hashes yet."""
        if not self._has_work() and not (self.folder / "results.json").exists():
            return
        saved = self.identity()
        differences = [
            f"{key} is {saved.settings[key]} there and {value} here"
            for key, value in wanted.settings.items()
            if saved.settings.get(key, value) != value
        ]
        for field in ("dataset", "synthetic", "seed"):
            if getattr(saved, field) != getattr(wanted, field):
                differences.append(f"{field} is {getattr(saved, field)} there and {getattr(wanted, field)} here")
        for field in ("labels", "training_videos"):
            if getattr(wanted, field) and getattr(saved, field) != getattr(wanted, field):
                differences.append(f"the {field.replace('_', ' ')} differ")
        if differences:
            raise InputError(f"{self.folder} holds another run: {some(differences, 3)}. Pass another --out.")

    def begin(self, identity: Identity, recipe: Recipe) -> None:
        """Start a run in the folder, or go on with the same one."""
        self.check(identity)
        if not self._has_work():
            for fold in identity.folds:
                shutil.rmtree(self.weights(fold) / UNREADABLE_NOTES, ignore_errors=True)
            write_json(self.folder / "run.json", identity)
            self.save_recipe(recipe)

    def save_recipe(self, recipe: Recipe) -> None:
        """Write the resolved recipe."""
        write(self.folder / "recipe.toml", msgspec.toml.encode(recipe))

    def _answer_path(self, method: str, video: str) -> Path:
        return self.folder / "outputs" / method / f"{digest(video)[:20]}.json"

    def answer(self, method: str, video: str) -> Answer | None:
        """What a method last said of a video."""
        path = self._answer_path(method, video)
        return read_json(path, Answer) if path.exists() else None

    def save_answer(self, method: str, video: str, answer: Answer) -> None:
        """Keep a finished video."""
        write(self._answer_path(method, video), msgspec.json.encode(answer))
