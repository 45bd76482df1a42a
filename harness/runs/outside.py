"""The setup of a user's own method."""

from __future__ import annotations

import copy
import hashlib
import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from tadbench.baselines.method import Method, Progress, TrainingSet
from tadbench.baselines.outside.guarded import WEIGHTS, Guarded, saved_files
from tadbench.baselines.outside.importing import checked, import_class, name_of, source_hash
from tadbench.baselines.outside.recipe import Recipe, load_recipe
from tadbench.baselines.outside.state import comparable, named_files, plain_attributes, suits_toml, tensor_bytes
from tadbench.baselines.recipes import Settings, flat
from tadbench.baselines.training.devices import choose_device
from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import digest
from tadbench.reports.results import Results

from .assessment import Scorer
from .folder import Identity
from .setup import Methods, Setup

_MOST_FILES = 10_000


class OutsideSetup(Setup):
    """`method` is MODULE:CLASS, a class or an instance. An instance is copied where there are `several` trainings."""

    recipe: Recipe
    stages, free_keys = ("method",), True

    def __init__(self, method: object, recipe: Recipe, dataset: str, *, several: bool = False) -> None:
        is_instance = not isinstance(method, str | type)
        self._instance, self._several = (method if is_instance else None), several
        if isinstance(method, str):
            self.method, self._class = method, import_class(method)
        else:
            kind = method if isinstance(method, type) else type(method)
            self.method, self._class = name_of(kind), checked(kind, name_of(kind))
        self._attributes = plain_attributes(method) if is_instance else {}
        parameters = inspect.signature(self._class)
        if is_instance:
            if recipe.method:
                raise InputError(f"An instance of {self.method} has its options already. Pass its class to set them.")
            # Attributes that are named as the parameters let `detect` build it again.
            given = {name: getattr(method, name) for name in self._attributes if name in parameters.parameters}
            options = {name: value for name, value in given.items() if suits_toml(value)}
            recipe = msgspec.structs.replace(recipe, method=options)
        else:
            try:
                parameters.bind(**recipe.method)
            except TypeError as error:
                raise InputError(
                    f"{self.method}{parameters}: {error}. Give options as --set method.KEY=VALUE."
                ) from None
        self.recipe, self.device, self.reading, self.benchmarks = recipe, recipe.device, recipe.reading, (dataset,)
        self.title = self._class.__name__ + f" ({recipe.name})" * bool(recipe.name)
        self.stem = self._class.__name__ + f"-{recipe.name}" * bool(recipe.name)
        self._code = source_hash(self._class)

    def training_settings(self) -> Settings:
        """Nothing says which options only `detect` reads, so all count."""
        settings = {key: value for key, value in flat(self.recipe).items() if key not in ("name", "device")}
        options = {name: comparable(value) for name, value in self.recipe.method.items()} | self._attributes
        return settings | {f"method.{name}": value for name, value in options.items()}

    def stage_of(self, key: str) -> str:
        """There is only one."""
        return "method"

    def stage_files(self, folder: Path, stage: str) -> list[Path]:
        """Whatever `fit` saved."""
        return saved_files(folder)

    def weight_files(self, folder: Path) -> list[Path]:
        """Whatever `fit` saved."""
        return saved_files(folder)

    def supplied(self, weights: Path, source: Identity | None) -> dict[str, Path]:
        """A file, or all in a folder, under their own names."""
        if not hasattr(self._class, "fit"):
            raise InputError(f"{self.method} has no `fit` to load --weights. Pass the file as --set method.KEY=FILE.")
        if weights.is_file():
            return {f"{WEIGHTS}/{weights.name}": weights}
        folder = weights / WEIGHTS if source and (weights / WEIGHTS).is_dir() else weights
        return {f"{WEIGHTS}/{path.relative_to(folder)}": path for path in sorted(folder.rglob("*")) if path.is_file()}

    def is_recipe_in(self, path: Path) -> bool:
        """Whether a file holds this recipe, however it is written."""
        with suppress(InputError):
            return load_recipe(path, self.benchmarks[0]) == self.recipe
        return False

    def identify(self, identity: Identity) -> None:
        """Its code, and whether it came as an instance."""
        identity.code, identity.instance = self._code or "", self._instance is not None

    def _new(self) -> Any:
        if self._instance is None:
            return self._class(**copy.deepcopy(self.recipe.method))
        return copy.deepcopy(self._instance) if self._several else self._instance

    def build(self, data: Mapping[str, Dataset], seed: int) -> Methods:
        """Of the data, the method gets only the names of the classes."""
        ((benchmark, own),) = data.items()
        self._several |= len(own.folds) > 1
        return {benchmark: {self._class.__name__: self._guarded(own.truth.classes, seed)}}

    def _guarded(self, classes: Sequence[str], seed: int) -> Guarded:
        return Guarded(self._new, self.method, classes, seed, choose_device(self.device))

    def fit(self, method: Method, training: TrainingSet, folder: Path, progress: Progress, *, supplied: bool) -> None:
        """Supplied weights are loaded with no training data in reach."""
        assert isinstance(method, Guarded)
        if supplied:
            method.load(folder, supplied=True)
        else:
            method.fit(training, folder, progress)

    def load(self, folder: Path, identity: Identity) -> Method:
        """Build the class with the run's options, and have its `fit` load what it saved."""
        method = self._guarded(identity.classes, identity.seed)
        if identity.instance and self._instance is None:
            built = {f"method.{name}": value for name, value in plain_attributes(method.own).items()}
            if other := [k for k, v in identity.settings.items() if k.startswith("method.") and built.get(k) != v]:
                raise InputError(
                    f"The run tested an instance of {self.method} with another {some(other)} than a new one has. "
                    "Pass that instance as `method` from Python."
                )
        method.load(folder)
        return method

    def complete(self, results: Results, scorers: Mapping[str, Scorer], method: Method) -> None:
        """Runs of other code must not pass for seeds of one method."""
        trained = next(iter(scorers.values())).plan.run.identity().code
        results.provenance.code_hash = self._code
        results.provenance.trained_code_hash = (
            trained if trained != (self._code or "") and not results.supplied_weights else None
        )

    def answer_key(self, method: Method) -> object:
        """Its code and options, the files that those name, and the tensors that it holds, wherever they came from."""
        assert isinstance(method, Guarded)
        if self._instance is not None or self._code is None:
            return None
        files = list(islice(named_files(self.recipe.method), _MOST_FILES))
        if len(files) == _MOST_FILES:
            return None
        tensors = [hashlib.sha256(content).hexdigest() for content in tensor_bytes(getattr(method.own, "__dict__", {}))]
        return [self._code, self.method, self.training_settings(), self.device, files, digest(tensors)]
