"""The setup of ActionFormer."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from re import escape

from tadbench.baselines.actionformer.actionformer import AUTHORS, CHECKPOINT, LOG, WEIGHTS, ActionFormer
from tadbench.baselines.actionformer.authors import read_checkpoint
from tadbench.baselines.actionformer.recipe import BUILT_IN, Recipe, load_recipe
from tadbench.baselines.method import Method
from tadbench.baselines.recipes import Settings
from tadbench.baselines.training.weights import load_tensors
from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike, find
from tadbench.datasets.video.inputs import Reading
from tadbench.harness.runs.assessment import Scorer
from tadbench.harness.runs.folder import Identity
from tadbench.harness.runs.plan import Options
from tadbench.harness.runs.setup import Methods, Setup
from tadbench.reports.results import Results

from .analysis import losses

ACTIONFORMER = "actionformer"


class ActionFormerSetup(Setup):
    """One network, on features."""

    recipe: Recipe
    method, stages = ACTIONFORMER, (ACTIONFORMER,)

    def __init__(self, recipe: Recipe, dataset: str, built_in: str | None = None) -> None:
        self.recipe, self.benchmarks, self.built_in, self.device = recipe, (dataset,), built_in, recipe.device
        self.title, self.stem = f"ActionFormer ({recipe.name})", f"{ACTIONFORMER}-{recipe.name}"
        self.reading = Reading("features", recipe.features)

    def training_settings(self) -> Settings:
        """The settings that the weights depend on."""
        return self.recipe.training_settings()

    def stage_of(self, key: str) -> str:
        """There is only one."""
        return ACTIONFORMER

    def stage_files(self, folder: Path, stage: str) -> list[Path]:
        """Its weights, checkpoints and log."""
        return [folder / name for name in (WEIGHTS, AUTHORS, CHECKPOINT, LOG) if (folder / name).is_file()]

    def weight_files(self, folder: Path) -> list[Path]:
        """Its one file."""
        return [folder / WEIGHTS]

    def supplied(self, weights: Path, source: Identity | None) -> dict[str, Path]:
        """Our weights, or a folder with them, or a checkpoint of the authors'."""
        path, own = weights / WEIGHTS if weights.is_dir() else weights, self.training_settings()
        trained = {key: value for key, value in source.settings.items() if key.startswith("network.")} if source else {}
        if changed := [key for key, value in trained.items() if own.get(key, value) != value]:
            raise InputError(f"{weights} was trained with another {some(changed)}. Leave that as it was.")
        if not path.is_file():
            return {}
        is_ours = path.suffix == ".safetensors"
        (load_tensors if is_ours else read_checkpoint)(path)  # A damaged file must not pass for one yet to be trained.
        return {WEIGHTS if is_ours else AUTHORS: path}

    def is_recipe_in(self, path: Path) -> bool:
        """Whether a file holds this recipe, however it is written."""
        with suppress(InputError):
            return load_recipe(path, self.benchmarks[0]) == self.recipe
        return False

    def narrowed(self, data: dict[str, Dataset]) -> dict[str, Dataset]:
        """Refuse a configuration that names other subsets, or another number of classes, than the data set has."""
        (own,) = data.values()
        (fold, *others), count = own.folds, self.recipe.training.class_count
        if count not in (0, len(own.truth.classes)):
            raise InputError(f"The recipe's num_classes is {count}, but the labels have {len(own.truth.classes)}.")
        for name, videos in zip(self.recipe.training.subsets, (fold.train, fold.test), strict=False):
            if videos and not others and ("+" in name or set(own.truth.subset(name).videos) != set(videos)):
                raise InputError(
                    f"The recipe names the subset {name!r}, but this data set divides otherwise (docs/datasets.md). "
                    "Change train_split and val_split, or pass --set training.subsets=[]."
                )
        return data

    def build(self, data: Mapping[str, Dataset], seed: int) -> Methods:
        """A new network for the features' width and the labels' classes."""
        ((benchmark, own),) = data.items()
        if not own.inputs.layout or not own.inputs.layout.channels:
            raise InputError(f"None of the features in {own.root} can be read. See `tadbench data check`.")
        return {
            benchmark: {ACTIONFORMER: ActionFormer(self.recipe, own.truth.classes, own.inputs.layout.channels, seed)}
        }

    def load(self, folder: Path, identity: Identity) -> Method:
        """The network with a fold's weights."""
        assert identity.features
        method = ActionFormer(self.recipe, identity.classes, identity.features.channels or 1, identity.seed)
        method.load(folder)
        return method

    def answer_key(self, method: Method) -> object:
        """Its recipe."""
        return [self.recipe.network, self.recipe.decoding, self.device]

    def complete(self, results: Results, scorers: Mapping[str, Scorer], method: Method) -> None:
        """Its losses, of the first fold."""
        plan = next(iter(scorers.values())).plan
        results.losses = losses(plan.run.weights(plan.main.folds[0].name))


def actionformer_setup(options: Options, recipe: PathLike | None) -> tuple[Options, ActionFormerSetup]:
    """The recipe defaults to the benchmark's own, or else `small`. Video scores that it names are found in the data."""
    if not options.folders:
        raise InputError("ActionFormer reads features, and the generated sample has none. Pass --data DIR.")
    source = os.fspath(recipe or (options.dataset if options.dataset in BUILT_IN else "small"))
    chosen = load_recipe(source, options.dataset, options.settings)
    if (name := chosen.decoding.video_scores) and not options.video_scores:
        root = options.folders[options.dataset]
        if not (paths := find(root, escape(name))):
            raise InputError(f"The recipe takes its classes from {name}, which is not in {root}. Pass --video-scores.")
        options = replace(options, video_scores=paths[0])
    return options, ActionFormerSetup(chosen, options.dataset, source if source in BUILT_IN else None)
