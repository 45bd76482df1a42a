"""From the options of `reproduce` to a checked plan: the recipe, the data, and what is trained and tested on it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tadbench.baselines.cascade.methods import method_names
from tadbench.baselines.cascade.recipe import BUILT_IN, Recipe, load_recipe
from tadbench.baselines.method import Progress
from tadbench.datasets.benchmarks import activitynet, thumos14
from tadbench.datasets.benchmarks.adapters import TITLES, VideoList, load_dataset, read_video_list
from tadbench.datasets.dataset import Dataset, Fold
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike, digest, fingerprint
from tadbench.datasets.formats.video_scores import VideoScores, read_video_scores
from tadbench.datasets.names import match_videos
from tadbench.datasets.synthetic import sample
from tadbench.harness.metrics.protocols import choose

from .folder import Identity, Run

DataOption = PathLike | Sequence[PathLike] | Mapping[str, PathLike] | None
_OFFICIAL_TEST_VIDEOS = {"thumos14": 213, "activitynet": 4926, "mpii-cooking": 1}


@dataclass(frozen=True)
class Plan:
    """One run. `data` holds the data set that is trained on first; it is empty until the sample has been generated."""

    dataset: str
    recipe: Recipe
    seed: int
    run: Run
    synthetic: bool
    excluded: list[str]
    command: str
    scores_file: Path | None
    data: Mapping[str, Dataset]
    video_scores: VideoScores | None = None
    label_hashes: Mapping[str, str] | None = None

    @property
    def benchmarks(self) -> tuple[str, ...]:
        """The names of the data sets."""
        return _benchmarks(self.dataset)

    @property
    def methods(self) -> list[str]:
        """The methods to run. Table 2 of the paper is about the classifier's proposals alone."""
        return ["coarse-only"] if self.dataset == "generalization" else method_names(self.recipe)

    @property
    def main(self) -> Dataset:
        """The data set that is trained on."""
        return self.data[self.benchmarks[0]]

    @property
    def comparable(self) -> bool:
        """Whether scores on these test videos can stand beside the published ones."""
        return not self.synthetic and all(
            len(data.test_videos) >= 0.8 * _OFFICIAL_TEST_VIDEOS.get(name, float("inf"))
            and len(set(data.truth.instances.label[data.truth.instances.in_videos(data.test_videos)].tolist()))
            == {"thumos14": 20, "activitynet": 200, "mpii-cooking": 64}[name]
            and len(data.folds) == (7 if name == "mpii-cooking" else 1)
            for name, data in self.data.items()
        )

    def recipe_for(self, benchmark: str) -> Recipe:
        """The recipe to test with. THUMOS14 keeps its own frame rate under ActivityNet's weights."""
        return self.recipe if benchmark == self.benchmarks[0] else self.recipe.updated({"frames.rate": "native"})

    def seen_classes(self, benchmark: str) -> list[str]:
        """The classes that the unseen-class run trains on, or that match those."""
        classes = self.data[benchmark].truth.classes
        known = {*activitynet.seen_classes(), *thumos14.SEEN_CLASSES}
        return [name for name in classes if name in known or (self.synthetic and name in sample.SEEN_CLASSES)]

    def identity(self, imagenet: str) -> Identity:
        """What the weights depend on; without the data's part while there is no data."""
        settings = self.recipe.training_settings()
        identity = Identity(
            dataset=self.dataset, synthetic=self.synthetic, seed=self.seed, settings=settings, imagenet=imagenet
        )
        if self.data:
            identity.classes, identity.folds = list(self.main.truth.classes), [fold.name for fold in self.main.folds]
            identity.labels = digest(self.label_hashes)
            files = {video: fingerprint(self.main.files.get(video)) for video in self.main.train_videos}
            identity.training_videos = digest(files)
        return identity

    def generate_sample(self, progress: Progress) -> None:
        """Write the sample into the run folder."""
        for name in self.benchmarks:
            sample.generate(name, self.run.sample / name, progress=progress)

    def with_data(self, folders: Mapping[str, Path]) -> Plan:
        """Load the data sets, and leave out what is to be left out."""
        loaded = {name: load_dataset(name, folders[name]) for name in self.benchmarks}
        known = {video for data in loaded.values() for video in data.truth.videos}
        excluded = sorted(known.intersection(match_videos(self.excluded, known)))
        if self.excluded and not excluded:
            raise InputError(f"--exclude names no video of the data set: {some(self.excluded, 3)}. Give one id a line.")
        plan = replace(
            self,
            excluded=excluded,
            data={name: data.without(self.excluded) for name, data in loaded.items()},
            synthetic=any(data.synthetic for data in loaded.values()),
            label_hashes={name: data.truth.sha256() for name, data in loaded.items()},
        )
        for data in plan.data.values():
            for part, videos in (("training", data.train_videos), ("test", data.test_videos)):
                if not data.truth.instances.in_videos(videos).any():
                    raise InputError(f"{data.truth.source} has no action in its {part} videos (after any --exclude).")
        if self.scores_file:
            plan = replace(plan, video_scores=read_video_scores(self.scores_file, plan.main))
        return plan._trained_on_seen_classes() if self.dataset == "generalization" else plan

    def _trained_on_seen_classes(self) -> Plan:
        for name, data in self.data.items():
            seen = data.truth.only(data.test_videos).instances.with_labels(self.seen_classes(name))
            if seen.all() or not seen.any():
                raise InputError(
                    f"{data.truth.source} needs test actions of both seen and unseen classes (release 1.3)."
                )
        instances, (fold,) = self.main.truth.instances, self.main.folds
        unseen = set(instances[~instances.with_labels(self.seen_classes("activitynet"))].compact().videos)
        fold = Fold("", [video for video in fold.train if video not in unseen], fold.test)
        return replace(self, data={**self.data, "activitynet": replace(self.main, folds=[fold])})


def _benchmarks(dataset: str) -> tuple[str, ...]:
    return ("activitynet", "thumos14") if dataset == "generalization" else (dataset,)


def _folders(dataset: str, data: DataOption) -> dict[str, Path]:
    names = _benchmarks(dataset)
    if isinstance(data, Mapping):
        data = [f"{name}={os.fspath(folder)}" for name, folder in data.items()]
    texts = [os.fspath(data)] if isinstance(data, str | os.PathLike) else [os.fspath(own) for own in data or ()]
    folders = {}
    for text in texts:
        named = re.fullmatch(f"({'|'.join(TITLES)})=(.*)", text)
        name, folder = named.groups() if named else (dataset, text)
        if not folder:
            raise InputError("--data is empty. Name a folder, or leave the option out to use the generated sample.")
        folders[name] = Path(folder).expanduser()
    if texts and (len(texts) != len(names) or set(folders) != set(names)):
        raise InputError(f"{dataset} takes {' '.join(f'--data {name}=DIR' for name in names)}, not {some(texts)}.")
    return folders


def make_plan(
    dataset: str,
    data: DataOption,
    recipe: PathLike | None,
    settings: Sequence[str],
    seed: int,
    out: PathLike | None,
    exclude: VideoList,
    video_scores: PathLike | None,
) -> Plan:
    """Check the options and read the labels. Nothing is written."""
    choose("data set", dataset, TITLES)
    dataset = dataset.lower()
    if not 0 <= seed < 1 << 32:
        raise InputError(f"--seed {seed}: give a whole number from 0 to {(1 << 32) - 1}.")
    if video_scores and dataset == "generalization":
        raise InputError("The unseen-class run has no classes to fuse --video-scores with.")
    folders, first = _folders(dataset, data), _benchmarks(dataset)[0]
    synthetic = not folders or any(load_dataset(name, folder).synthetic for name, folder in folders.items())
    default = "quick" if synthetic or dataset == "custom" else "paper"
    chosen = load_recipe(os.fspath(recipe or default), first, settings, base=default)
    method_names(chosen)
    stem = re.sub(r"[^\w.-]", "_", chosen.name)
    run = Run(out or Path("runs", f"{dataset}{'-sample' * synthetic}-{stem}-seed{seed}"))
    words = ["tadbench", "reproduce", dataset]
    for name, folder in folders.items():
        words += ["--data", f"{name}={folder}" if len(folders) > 1 else str(folder)]
    words += [
        "--recipe",
        os.fspath(recipe or default) if (recipe or default) in BUILT_IN else str(run.folder / "recipe.toml"),
    ]
    words += [word for setting in settings for word in ("--set", setting)] + ["--seed", str(seed)]
    if exclude is not None:
        words += [
            "--exclude",
            os.fspath(exclude) if isinstance(exclude, str | os.PathLike) else str(run.folder / "excluded.txt"),
        ]
    words += ["--video-scores", os.fspath(video_scores)] if video_scores else []
    scores_file = Path(video_scores) if video_scores else None
    plan = Plan(dataset, chosen, seed, run, synthetic, read_video_list(exclude), shlex.join(words), scores_file, {})
    return plan.with_data(folders) if folders else plan
