"""The setup of the paper's cascade, and of its experiment on unseen classes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.imagenet import RANDOM, imagenet_hash, load_imagenet
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.methods import METHODS, method_names
from tadbench.baselines.cascade.output import CascadeOutput
from tadbench.baselines.cascade.recipe import BUILT_IN, FITTING, STAGES, Recipe, load_recipe, stage_of
from tadbench.baselines.method import Method, Progress
from tadbench.baselines.recipes import Settings
from tadbench.baselines.training.processes import processes
from tadbench.baselines.training.weights import is_whole
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.dataset import Dataset, load_dataset
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike
from tadbench.datasets.folds import Fold
from tadbench.datasets.synthetic.script import SEEN_CLASSES
from tadbench.datasets.video.inputs import VIDEO, Inputs
from tadbench.harness.metrics.proposals import recall
from tadbench.harness.runs.assessment import Scorer
from tadbench.harness.runs.folder import Identity
from tadbench.harness.runs.plan import Options
from tadbench.harness.runs.setup import Methods, Setup
from tadbench.reports.results import CASCADE, Profile, Results, Transfer

from .analysis import add_costs, losses, profile_stages
from .departures import UNSEEN_CLASSES, changed_settings, departures, is_papers_method

UNSEEN = "generalization"
"""What `reproduce` calls the experiment on unseen classes."""

_FIRST_WEIGHTS = "detector.weights"


class CascadeSetup(Setup):
    """The cascade and the recipe's other methods, which share its two networks."""

    recipe: Recipe
    method, reading, output, counted = CASCADE, VIDEO, CascadeOutput, False
    stages: tuple[str, ...] = STAGES
    keeps_kit = True  # As the paper's rivals were scored.

    def __init__(self, recipe: Recipe, benchmarks: tuple[str, ...], built_in: str | None = None) -> None:
        self.recipe, self.benchmarks, self.built_in, self.device = recipe, benchmarks, built_in, recipe.device
        self.title, self.stem, self._names = f"Cascade ({recipe.name})", recipe.name, method_names(recipe)

    def training_settings(self) -> Settings:
        """The settings that the weights depend on."""
        return self.recipe.training_settings()

    def stage_of(self, key: str) -> str | None:
        """The one stage that a setting bears on, or None if it bears on both."""
        return stage_of(key)

    def stage_files(self, folder: Path, stage: str) -> list[Path]:
        """A network's weights, checkpoint and log."""
        paths = (folder / f"{stage}.{suffix}" for suffix in ("safetensors", "checkpoint.safetensors", "training.json"))
        return [path for path in paths if path.is_file()]

    def weight_files(self, folder: Path) -> list[Path]:
        """Each network's file."""
        return [folder / f"{stage}.safetensors" for stage in self.stages]

    def supplied(self, weights: Path, source: Identity | None) -> dict[str, Path]:
        """Each network's file, in the folder that is named or beside the file that is."""
        paths = self.weight_files(weights if weights.is_dir() else weights.parent)
        if weights.is_file() and weights not in paths:
            raise InputError(f"The cascade's weights are {some(path.name for path in paths)}. Name their folder.")
        if missing := [path for path in paths if not is_whole(path)]:
            raise InputError(f"--weights needs {some(missing)}, which is missing or damaged.")
        trained, own = source.settings if source else {}, self.training_settings()
        if other := [key for key in own if key != _FIRST_WEIGHTS and trained.get(key, own[key]) != own[key]]:
            raise InputError(f"{weights} was trained with another {some(other, 3)}. Leave --recipe out to use its own.")
        return {path.name: path for path in paths}

    def is_recipe_in(self, path: Path) -> bool:
        """Whether a file holds this recipe, however it is written."""
        with suppress(InputError):
            return load_recipe(str(path)) == self.recipe
        return False

    def identify(self, identity: Identity) -> None:
        """The hash of the ImageNet weights. A trained detector does not need them, and `check` names their absence."""
        with suppress(InputError):
            if "detector" in self.stages and not identity.supplied:
                identity.first_weights = {_FIRST_WEIGHTS: imagenet_hash(self.recipe.detector.weights)}

    def check(self, folders: Sequence[Path], outdated: Sequence[str]) -> None:
        """Each network that is to be trained needs a clip for every process, and the detector its first weights."""
        for stage in self.stages:
            if stage not in outdated and all(is_whole(folder / f"{stage}.safetensors") for folder in folders):
                continue
            if (batch := getattr(self.recipe, stage).batch) < processes():
                raise InputError(f"{processes()} processes cannot share the {stage}'s batch of {batch}. Start fewer.")
            if stage == "detector":
                load_imagenet(LearnedNetworks(self.recipe, "A").detector.backbone, self.recipe.detector.weights)

    def build(self, data: Mapping[str, Dataset], seed: int) -> Methods:
        """Only the oracle keeps the labels that it is handed. A second data set keeps its own frame rate."""
        networks = LearnedNetworks(self.recipe, data[self.benchmarks[0]].truth.classes, seed)
        recipes = self.recipe, self.recipe.updated({"frames.rate": "native"})
        return {
            benchmark: {name: METHODS[name](recipe, networks, data[benchmark].truth) for name in self._names}
            for benchmark, recipe in zip(self.benchmarks, recipes, strict=False)
        }

    def load(self, folder: Path, identity: Identity) -> Cascade:
        """The cascade alone, with no recall curves to fill."""
        if not (folder / "detector.safetensors").exists():
            remedy = "An unseen-class run trains none." if identity.dataset == UNSEEN else "Finish the run first."
            raise InputError(f"{folder} has no trained detector. {remedy}")
        networks = LearnedNetworks(self.recipe, identity.classes)
        networks.load(folder)
        return Cascade(self.recipe, networks)

    def answer_key(self, method: Method) -> object:
        """The settings that testing reads."""
        idle = ("name", "methods", "checkpoint_seconds", *FITTING)
        return {key: value for key, value in self.recipe.flat().items() if key not in idle}

    def profile(
        self, method: Method, inputs: Inputs, repeats: int, synthetic: bool, progress: Progress, most_frames: int | None
    ) -> Profile:
        """Stage by stage, with the paper's count."""
        return profile_stages(_networks(method), inputs, repeats, synthetic, progress, most_frames)

    def complete(self, results: Results, scorers: Mapping[str, Scorer], method: Method) -> None:
        """How the run stands to the paper, its losses, and what it found beyond the scores."""
        recipe, scorer, origin = self.recipe, scorers[self.benchmarks[0]], results.provenance
        run = scorer.plan.run
        results.papers_method, results.departures = is_papers_method(recipe), departures(recipe)
        results.changed_settings = changed_settings(recipe, self.benchmarks[0])
        results.losses = losses(run.weights(scorer.data.folds[0].name))
        origin.precision, origin.engine = recipe.precision, recipe.engine
        origin.imagenet_hash = None if (sha := run.identity().first_weights.get(_FIRST_WEIGHTS)) == RANDOM else sha
        self._add_findings(results, scorers, _networks(method))

    def _add_findings(self, results: Results, scorers: Mapping[str, Scorer], networks: LearnedNetworks) -> None:
        add_costs(results, scorers[self.benchmarks[0]], networks)


class UnseenSetup(CascadeSetup):
    """Table 2: the classifier's proposals alone, after training on the seen classes of the first data set."""

    stages = STAGES[:1]
    BENCHMARKS = ("activitynet", "thumos14")

    def __init__(self, recipe: Recipe, benchmarks: tuple[str, ...], built_in: str | None = None) -> None:
        super().__init__(recipe, benchmarks, built_in)
        self._names = ["coarse-only"]

    def narrowed(self, data: dict[str, Dataset]) -> dict[str, Dataset]:
        """Leave every video with an unseen class out of the training."""
        for own in data.values():
            seen = own.truth.only(own.test_videos).instances.with_labels(_seen_classes(own))
            if seen.all() or not seen.any():
                raise InputError(
                    f"{own.truth.source} needs test actions of both seen and unseen classes (release 1.3)."
                )
        main = data[self.benchmarks[0]]
        instances, (fold,) = main.truth.instances, main.folds
        unseen = set(instances[~instances.with_labels(_seen_classes(main))].compact().videos)
        fold = Fold("", [video for video in fold.train if video not in unseen], fold.test)
        return data | {self.benchmarks[0]: replace(main, folds=[fold])}

    def _add_findings(self, results: Results, scorers: Mapping[str, Scorer], networks: LearnedNetworks) -> None:
        """AR@100 on the videos with seen classes, and on those with unseen ones."""
        results.departures.insert(0, UNSEEN_CLASSES)
        for name, scorer in scorers.items():
            spans, found = scorer.truth.spans, scorer.proposals(scorer.first)
            seen = spans.with_labels(_seen_classes(scorer.data))
            parts = [scorer.truth.where(rows & (spans.label >= 0)) for rows in (seen, ~seen)]
            recalls = (recall(found[found.in_videos(part.instances.compact().videos)], part) for part in parts)
            results.transfer[name] = Transfer(*(own.AR[-1] for own in recalls))


def _seen_classes(data: Dataset) -> list[str]:
    return [*BENCHMARKS[data.truth.benchmark].seen_classes(), *(SEEN_CLASSES if data.synthetic else ())]


def _networks(method: Method) -> LearnedNetworks:
    assert isinstance(method, Cascade) and isinstance(method.networks, LearnedNetworks)
    return method.networks


def cascade_setup(options: Options, recipe: PathLike | None) -> CascadeSetup:
    """The default recipe is `paper` where the paper has figures for the data, and `quick` otherwise."""
    is_unseen = options.dataset == UNSEEN
    if is_unseen and (options.video_scores or options.folds):
        raise InputError("The unseen-class run has no classes to fuse --video-scores with, and takes no --folds.")
    benchmarks = UnseenSetup.BENCHMARKS if is_unseen else (options.dataset,)
    loaded = (load_dataset(name, folder, folds=options.folds) for name, folder in options.folders.items())
    real = options.folders and not any(data.synthetic for data in loaded)
    default = "paper" if real and BENCHMARKS[benchmarks[0]].test_set else "quick"
    name = os.fspath(recipe or default)
    chosen = load_recipe(name, benchmarks[0], options.settings, base=default)
    return (UnseenSetup if is_unseen else CascadeSetup)(chosen, benchmarks, name if name in BUILT_IN else None)


def saved_setup(folder: Path, identity: Identity, engine: str | None, precision: str | None) -> CascadeSetup:
    """A run's own recipe for this machine, with another engine or precision if one is asked for."""
    recipe = load_recipe(str(folder / "recipe.toml"))
    options = {"engine": engine, "precision": precision or ("fp32" if engine == "literal" else None)}
    options["device"] = "cpu" if recipe.device == "cpu" else "auto"
    recipe = recipe.updated({key: value for key, value in options.items() if value}, "--engine and --precision")
    return CascadeSetup(recipe, (identity.dataset,))
