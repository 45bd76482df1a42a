"""A method with its recipe: all that a run needs to know of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tadbench.baselines.method import Method, Output, Progress, TrainingSet
from tadbench.baselines.recipes import Section, Settings
from tadbench.datasets.dataset import Dataset
from tadbench.datasets.video.inputs import Inputs, Reading
from tadbench.reports.results import Profile, Results

if TYPE_CHECKING:
    from .assessment import Scorer
    from .folder import Identity

Methods = dict[str, dict[str, Method]]
"""By benchmark, then by name. The run's own method comes first."""


class Setup(ABC):
    """The hooks that are not abstract suit a method with nothing more to say than its detections."""

    method: str
    """What `--method` calls it."""
    title: str
    """What the tables call it."""
    stem: str
    """What the run folder's name calls it."""
    recipe: Section
    built_in: str | None = None
    """The recipe's name, if it comes with tadbench."""
    device: str
    reading: Reading
    benchmarks: tuple[str, ...]
    """The data sets to test on. The first is trained on."""
    stages: tuple[str, ...]
    """The parts that are trained, and kept, one by one."""
    free_keys: bool = False
    """Whether a setting that comes or goes is a change. A built-in recipe's keys do that only between releases."""
    keeps_kit: bool = False
    """Whether it is scored by a benchmark's official kit, where today's papers use another protocol."""
    output: type[Output] = Output
    counted: bool = True
    """Whether the run counts the multiply-adds of whatever torch does in `detect`."""

    @abstractmethod
    def training_settings(self) -> Settings:
        """The settings that the weights depend on."""

    @abstractmethod
    def stage_of(self, key: str) -> str | None:
        """The one stage that such a setting bears on, or None if it bears on all."""

    @abstractmethod
    def stage_files(self, folder: Path, stage: str) -> list[Path]:
        """What a stage has saved in a fold's folder, finished or not."""

    @abstractmethod
    def weight_files(self, folder: Path) -> list[Path]:
        """The finished weights in a fold's folder."""

    @abstractmethod
    def supplied(self, weights: Path, source: Identity | None) -> dict[str, Path]:
        """The files that `--weights` means, by their place in a fold's folder. `source` is the run that they lie in."""

    @abstractmethod
    def is_recipe_in(self, path: Path) -> bool:
        """Whether a file holds this recipe, however it is written."""

    @abstractmethod
    def build(self, data: Mapping[str, Dataset], seed: int) -> Methods:
        """New, untrained methods for one fold."""

    @abstractmethod
    def load(self, folder: Path, identity: Identity) -> Method:
        """The method with the weights in a fold's folder."""

    @abstractmethod
    def answer_key(self, method: Method) -> object:
        """What a fitted method's answers depend on beside its weight files; None if that cannot be told."""

    def fit(self, method: Method, training: TrainingSet, folder: Path, progress: Progress, *, supplied: bool) -> None:
        """Train a method, or load the weights that were `supplied`."""
        method.fit(training, folder, progress)

    def recipe_file(self) -> bytes:
        """The resolved recipe as TOML."""
        return msgspec.toml.encode(self.recipe)

    def identify(self, identity: Identity) -> None:  # noqa: B027
        """Add to `run.json` what only this method knows."""

    def check(self, folders: Sequence[Path], outdated: Sequence[str]) -> None:  # noqa: B027
        """Raise what would stop the training in these folds' folders, before anything is written."""

    def narrowed(self, data: dict[str, Dataset]) -> dict[str, Dataset]:
        """The data sets, less what this experiment must not train on."""
        return data

    def profile(
        self, method: Method, inputs: Inputs, repeats: int, synthetic: bool, progress: Progress, most_frames: int | None
    ) -> Profile:
        """The method's speed, memory and cost."""
        from .profiling import measure

        return measure(method, inputs, self.device, repeats, synthetic, progress, most_frames)

    def complete(self, results: Results, scorers: Mapping[str, Scorer], method: Method) -> None:  # noqa: B027
        """Add to `results.json` what only this method has."""
