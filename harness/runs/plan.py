"""From the options of `reproduce` to a checked plan: the method, the data, and what is trained and tested on it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tadbench.baselines.method import Progress
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.dataset import Dataset, load_dataset
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike, digest, file_hash
from tadbench.datasets.formats.side_files import VideoList, read_video_list
from tadbench.datasets.formats.video_scores import VideoScores, read_video_scores
from tadbench.datasets.names import match_videos
from tadbench.datasets.synthetic import sample
from tadbench.reports.results import CASCADE

from .folder import Identity, Run
from .setup import Setup

DataOption = PathLike | Sequence[PathLike] | Mapping[str, PathLike] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `reproduce` that all its seeds share. `folders` is empty for the generated sample."""

    dataset: str
    folders: Mapping[str, Path]
    settings: Sequence[str] = ()
    folds: str | None = None
    weights: Path | None = None
    exclude: VideoList = None
    video_scores: Path | None = None


@dataclass(frozen=True)
class Plan:
    """One run. `data` holds the data set that is trained on first; it is empty until the sample has been generated."""

    options: Options
    setup: Setup
    seed: int = 0
    run: Run = field(default_factory=lambda: Run("."))
    synthetic: bool = True
    excluded: list[str] = field(default_factory=list)
    data: Mapping[str, Dataset] = field(default_factory=dict)
    label_hashes: Mapping[str, str] = field(default_factory=dict)
    video_scores: VideoScores | None = None
    weights: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """For each fold, the files of `--weights` by their place in its folder."""

    @property
    def main(self) -> Dataset:
        """The data set that is trained on."""
        return self.data[self.setup.benchmarks[0]]

    @property
    def comparable(self) -> bool:
        """Whether scores on these test videos can stand beside the published ones."""
        fitting = (
            (own := BENCHMARKS[name].test_set) and own.fits(data.truth, data.folds) for name, data in self.data.items()
        )
        return not self.synthetic and not self.options.folds and all(fitting)

    @property
    def stem(self) -> str:
        """The default folder's name, up to the seed."""
        options = self.options
        parts = [options.dataset, *["sample"] * self.synthetic, self.setup.stem]
        parts += [f"by-{options.folds}"] * bool(options.folds) + ["weights"] * bool(options.weights)
        return re.sub(r"[^\w.-]", "_", "-".join(parts))

    def identity(self) -> Identity:
        """What the weights depend on; without the data's part while there is no data."""
        setup = self.setup
        identity = Identity(
            method=setup.method,
            dataset=self.options.dataset,
            synthetic=self.synthetic,
            seed=self.seed,
            settings=setup.training_settings(),
            supplied="yet to be read" if self.options.weights else "",
        )
        if self.data:
            main = self.main
            identity.classes, identity.folds = list(main.truth.classes), [fold.name for fold in main.folds]
            identity.labels, identity.features = digest(self.label_hashes), main.inputs.usual_layout()
            files = {video: main.inputs.fingerprint(video) for video in main.train_videos}
            identity.training_videos = "" if self.weights else digest(files)
        if self.weights:
            identity.supplied = digest([file_hash(path) for files in self.weights.values() for path in files.values()])
        setup.identify(identity)
        return identity

    def command(self) -> str:
        """The command that repeats the run."""
        options, setup, folder = self.options, self.setup, self.run.folder
        words = ["tadbench", "reproduce", options.dataset]
        for name, data in options.folders.items():
            words += ["--data", f"{name}={data}" if len(options.folders) > 1 else str(data)]
        words += ["--method", setup.method] * (setup.method != CASCADE)
        words += ["--recipe", setup.built_in or str(folder / "recipe.toml")]
        words += [word for setting in options.settings for word in ("--set", setting)] + ["--seed", str(self.seed)]
        is_listed = options.exclude is not None and not isinstance(options.exclude, str | os.PathLike)
        further = {
            "--folds": options.folds,
            "--weights": options.weights,
            "--exclude": folder / "excluded.txt" if is_listed else options.exclude,
            "--video-scores": options.video_scores,
        }
        return shlex.join(words + [word for flag, value in further.items() if value for word in (flag, str(value))])

    def generate_sample(self, progress: Progress) -> None:
        """Write the sample into the run folder."""
        for name in self.setup.benchmarks:
            sample.generate(name, self.run.sample / name, progress=progress)

    def with_data(self, folders: Mapping[str, Path]) -> Plan:
        """Load the data sets, and leave out what is to be left out."""
        options, setup = self.options, self.setup
        loaded = {name: load_dataset(name, folders[name], setup.reading, options.folds) for name in setup.benchmarks}
        known = {video for data in loaded.values() for video in data.truth.videos}
        listed = (
            read_video_list(options.exclude, known) if isinstance(options.exclude, str | os.PathLike) else self.excluded
        )
        excluded = sorted(known.intersection(match_videos(listed, known, by_name=True)))
        if self.excluded and not excluded:
            raise InputError(f"--exclude names no video of the data set: {some(self.excluded, 3)}. Give one id a line.")
        hashes = {name: data.truth.sha256() for name, data in loaded.items()}
        if options.folds:
            hashes = {name: digest([hashes[name], [fold.test for fold in data.folds]]) for name, data in loaded.items()}
        kept = {name: data.without(excluded) for name, data in loaded.items()}
        for data in kept.values():
            data.require(training=not options.weights)
        synthetic = any(data.synthetic for data in loaded.values())
        plan = replace(self, excluded=excluded, data=setup.narrowed(kept), synthetic=synthetic, label_hashes=hashes)
        scores = read_video_scores(options.video_scores, plan.main) if options.video_scores else None
        return replace(plan, video_scores=scores, weights=plan._weights(options.weights) if options.weights else {})

    def _weights(self, weights: Path) -> dict[str, dict[str, Path]]:
        """A run folder gives each fold its own weights. Anything else serves a single fold."""
        run, folds = Run.around(weights), [fold.name for fold in self.main.folds]
        source = run.identity() if run else None
        if source and source.classes != list(self.main.truth.classes):
            raise InputError(f"{weights} was trained on other classes ({some(source.classes)}) than the labels have.")
        if run and source and run.folder.samefile(weights):
            if source.folds != folds:
                raise InputError(
                    f"{weights} has other folds than this run. Pass the same --folds, or the folder of one fold."
                )
            places = {fold: run.weights(fold) for fold in folds}
        elif len(folds) > 1:
            raise InputError(
                "Each fold needs weights that never saw its videos. Pass --weights a run with these folds."
            )
        else:
            places = {folds[0]: weights}
        files = {fold: self.setup.supplied(place, source) for fold, place in places.items()}
        if not all(files.values()):
            raise InputError(f"There are no weights in {weights}.")
        return files


def data_folders(benchmarks: Sequence[str], data: DataOption) -> dict[str, Path]:
    """The folder that `--data` gives for each benchmark."""
    if isinstance(data, Mapping):
        data = [f"{name}={os.fspath(folder)}" for name, folder in data.items()]
    texts = [os.fspath(data)] if isinstance(data, str | os.PathLike) else [os.fspath(own) for own in data or ()]
    folders = {}
    for text in texts:
        named = re.fullmatch(f"({'|'.join(BENCHMARKS)})=(.*)", text)
        name, folder = named.groups() if named else (benchmarks[0] if len(benchmarks) == 1 else "", text)
        if not folder:
            raise InputError("--data is empty. Name a folder, or leave the option out to use the generated sample.")
        folders[name] = Path(folder).expanduser()
    if texts and (len(texts) != len(benchmarks) or set(folders) != set(benchmarks)):
        raise InputError(f"This run takes {' '.join(f'--data {name}=DIR' for name in benchmarks)}, not {some(texts)}.")
    return folders


def make_plan(options: Options, setup: Setup) -> Plan:
    """Read the labels and check the options against them. The seed and the folder are still to be set."""
    plan = Plan(options, setup, excluded=read_video_list(options.exclude))
    return plan.with_data(options.folders) if options.folders else plan
