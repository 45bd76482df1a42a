"""The run folder: what identifies it, who may write to it, and the finished work that it keeps."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count, product
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tadbench.baselines.cascade.recipe import STAGES, Recipe, load_recipe, stage_of
from tadbench.baselines.method import UNREADABLE_NOTES, Output
from tadbench.datasets.benchmarks.adapters import read_video_list
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import SCRATCH_NAME, PathLike, digest, file_hash, read_json, remove, write, write_json
from tadbench.datasets.formats.results import JSON_OPENINGS
from tadbench.datasets.names import match_videos
from tadbench.datasets.ownership import OutputFolder, is_replaceable, opens_with, refusal
from tadbench.reports.render.page import report_folder
from tadbench.reports.results import FORMAT_VERSION, Results

from .privacy import public

T = TypeVar("T")
_RESULT_FILES = {
    "results.json": (b'{\n "format_version": ',),
    "detections.json": JSON_OPENINGS,
    "proposals.json": JSON_OPENINGS,
}
"""What a finished run has, and how each file starts."""

_STAGE_FILES = ("safetensors", "checkpoint.safetensors", "training.json")
_WEIGHT_SUFFIXES = (".safetensors", ".npy", ".npz", ".onnx", ".pt", ".pth", ".ckpt")
_log = logging.getLogger(__name__)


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
    imagenet: str = ""
    """The hash of the weights that the detector starts from, if it is known."""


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

    def exists(self) -> bool:
        """Whether the folder has a `run.json` of tadbench's. Other tools use that name too."""
        with suppress(InputError):
            return bool(read_json(self.folder / "run.json", Identity))
        return False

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
        return public(_read_versioned(path, Results))

    def weights(self, fold: str) -> Path:
        """The folder of one fold's weights and checkpoints."""
        return self.folder / "folds" / fold if fold else self.folder

    def weights_hash(self, fold: str) -> str:
        """A hash of the trained weights that a fold's methods keep in its folder."""
        paths = [path for path in self.weights(fold).glob("*") if path.suffix in _WEIGHT_SUFFIXES and path.is_file()]
        return digest({path.name: file_hash(path) for path in paths if ".checkpoint." not in path.name})

    def check_folder(self) -> None:
        """Refuse a folder that is not a run's, or in which a file of somebody else's has the name of a result."""
        folder, lock = self.folder, self.folder / ".lock"
        strangers = [path.name for path in folder.glob("*") if path != self.sample and path.name[0] != "."]
        if not self.exists() and (folder.is_file() or strangers):
            if "run.json" in strangers and (folder / "recipe.toml").exists():
                self.identity()  # It names the damage, or the newer format.
            raise InputError(f"{folder} holds other files ({some(strangers, 3)}). Pass --out with an empty folder.")
        foreign = [] if is_replaceable(lock, lambda _: False) else [lock]
        for name in _RESULT_FILES:
            if not is_replaceable(folder / name, lambda path: opens_with(path, *_RESULT_FILES[path.name])):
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

    def _stage_files(self, *stages: str) -> list[Path]:
        """The weights, checkpoints and logs that these stages have, in all folds."""
        folders = [self.folder, *sorted(self.folder.glob("folds/*/"))]
        paths = (folder / f"{stage}.{suffix}" for folder, stage, suffix in product(folders, stages, _STAGE_FILES))
        return [path for path in paths if path.is_file()]

    def outdated(self, wanted: Identity) -> dict[str, list[str]]:
        """The stages that have work under other settings of their own, each with what differs.

        A difference that bears on both stages is refused. The data is compared only if `wanted` has its hashes yet.
        """
        if not self.exists() or not (self._stage_files(*STAGES) or (self.folder / "results.json").exists()):
            return {}
        saved = self.identity()
        same_start = saved.imagenet == wanted.imagenet if saved.imagenet and wanted.imagenet else None
        differences: dict[str | None, list[str]] = {None: [], **{stage: [] for stage in STAGES}}
        for key, value in wanted.settings.items():
            if saved.settings.get(key, value) != value and not (key == "detector.weights" and same_start):
                differences[stage_of(key)].append(f"{key} is {saved.settings[key]} there and {value} here")
        if same_start is False:
            differences["detector"].append("the ImageNet weights differ")
        for field in ("dataset", "synthetic", "seed"):
            if getattr(saved, field) != getattr(wanted, field):
                differences[None].append(f"{field} is {getattr(saved, field)} there and {getattr(wanted, field)} here")
        for field in ("labels", "training_videos"):
            if getattr(wanted, field) and getattr(saved, field) != getattr(wanted, field):
                differences[None].append(f"the {field.replace('_', ' ')} differ")
        if differences[None]:
            raise InputError(f"{self.folder} holds another run: {some(differences[None], 3)}. Pass another --out.")
        return {stage: differences[stage] for stage in STAGES if differences[stage] and self._stage_files(stage)}

    def begin(self, identity: Identity, recipe: Recipe, excluded: list[str]) -> None:
        """Start a run in the folder, or go on with one. The work of outdated stages moves to `earlier/`."""
        output = OutputFolder(self.folder, self._is_settings_file)
        outdated, settings = self.outdated(identity), self._settings_files(recipe, excluded, output)
        output.check(settings)
        if outdated:
            self._set_aside(outdated)
        if not self._stage_files(*STAGES):
            for fold in identity.folds:
                remove(self.weights(fold) / UNREADABLE_NOTES, r"[0-9a-f]{16}\.txt")
        if any(path.suffix == ".safetensors" for path in self._stage_files("detector")):
            identity = msgspec.structs.replace(identity, imagenet=self.identity().imagenet)
        write_json(self.folder / "run.json", identity)
        if settings:
            output.write(settings)

    def _settings_files(self, recipe: Recipe, excluded: list[str], output: OutputFolder) -> dict[str, bytes]:
        """The files that let the command be repeated. One that says as much already stays as its editor left it."""
        files = {"recipe.toml": msgspec.toml.encode(recipe)}
        with suppress(InputError):
            files = {} if self.recipe() == recipe else files
        edited = [] if output.owns("excluded.txt") or not excluded else read_video_list(self.folder / "excluded.txt")
        if set(excluded) - set(match_videos(edited, excluded)):
            files["excluded.txt"] = "".join(f"{video}\n" for video in excluded).encode()
        return files

    def _is_settings_file(self, path: Path) -> bool:
        """Release 0.1.0 kept no ledger. Its recipe has no comment, and its list is the one in its results."""
        with suppress(InputError):
            if path.name == "recipe.toml":
                return opens_with(path, b'name = "') and b" #" not in path.read_bytes().replace(b"\n", b" ")
            return path.read_bytes() == "".join(f"{video}\n" for video in self.results().excluded).encode()
        return False

    def _set_aside(self, outdated: Mapping[str, list[str]]) -> None:
        """Keep the run as it stands in a run folder of its own, and clear the way for these stages."""
        earlier = next(path for number in count(1) if not (path := self.folder / "earlier" / str(number)).exists())
        results = [self.folder / name for name in _RESULT_FILES]
        for path in (*self._stage_files(*STAGES), *results, self.folder / "recipe.toml", self.folder / "run.json"):
            if path.exists():
                write(earlier / path.relative_to(self.folder), path.read_bytes())
        for path in (*results, *self._stage_files(*outdated)):
            path.unlink(missing_ok=True)
        for stage, differences in outdated.items():
            _log.warning(f"The {stage} is trained again: {some(differences, 3)}. The run so far is kept in {earlier}.")

    def clear_cache(self) -> None:
        """Delete the cached features."""
        remove(self.cache, r"[0-9a-f]{64}\.safetensors")

    def _answer_path(self, method: str, video: str) -> Path:
        return self.folder / "outputs" / method / f"{digest(video)[:20]}.json"

    def answer(self, method: str, video: str) -> Answer | None:
        """What a method last said of a video; None if that is missing or damaged."""
        with suppress(InputError):
            return read_json(self._answer_path(method, video), Answer)
        return None

    def save_answer(self, method: str, video: str, answer: Answer) -> None:
        """Keep a finished video."""
        write(self._answer_path(method, video), msgspec.json.encode(answer))


def refuse_run_file(path: Path) -> None:
    """Refuse an `--out` that names one of a run's own files."""
    if path.name in (*_RESULT_FILES, "run.json", "excluded.txt") and Run(path.parent).exists():
        raise InputError(f"--out {path} would overwrite a file of the run. Name another.")
