"""The main job: train, test every method on every video, score, and report. Any step can be interrupted."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tadbench.baselines.devices import barrier, choose_device, cluster, processes, rank, share
from tadbench.baselines.learned import LearnedNetworks
from tadbench.baselines.method import Method, Output, Progress, TrainingSet, silent
from tadbench.baselines.methods import METHODS
from tadbench.baselines.networks import Trunk
from tadbench.baselines.recipe import Recipe
from tadbench.baselines.weights import load_imagenet
from tadbench.datasets.adapters import VideoList
from tadbench.datasets.dataset import Dataset, Fold
from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.files import PathLike, digest, fingerprint
from tadbench.datasets.video import open_video
from tadbench.reports.results import Results

from .assessment import assess
from .machine import versions
from .plan import DataOption, Plan, make_plan
from .runs import Answer, Run


@dataclass(frozen=True)
class Reproduction:
    """A finished run."""

    folder: Path
    results: Results


def reproduce(
    dataset: str,
    data: DataOption = None,
    *,
    recipe: PathLike | None = None,
    settings: Sequence[str] = (),
    seed: int = 0,
    out: PathLike | None = None,
    exclude: VideoList = None,
    video_scores: PathLike | None = None,
    progress: Progress = silent,
) -> Reproduction | None:
    """Train and test the cascade, and write a run folder. The same call goes on with an interrupted run.

    Args:
        dataset: "thumos14", "activitynet", "mpii-cooking", "generalization" or "custom".
        data: The folder with labels and videos; for "generalization", one for each benchmark by name. Without it, a
            generated sample is used.
        recipe: "paper", "quick", "fast" or a TOML file.
        settings: KEY=VALUE changes to the recipe.
        seed: The seed of the networks' first weights and of the training clips.
        out: The run folder.
        exclude: Videos to leave out, as a file or a list.
        video_scores: Outside video-level class scores, to label the cascade's proposals with.
        progress: Called with a task's name, the units done and the units in all.

    Returns:
        The folder and its results. Under `torchrun`, every process but the first gets None.
    """
    plan = make_plan(dataset, data, recipe, settings, seed, out, exclude, video_scores)
    choose_device(plan.recipe.device)
    plan.run.check(plan.identity())
    folds = [fold.name for fold in plan.main.folds] if plan.data else [""]
    if "cascade" in plan.methods and not all((plan.run.weights(f) / "detector.safetensors").exists() for f in folds):
        load_imagenet(Trunk(plan.recipe.detector), plan.recipe.detector.weights)
    with ExitStack() as held:
        with cluster(plan.recipe.device):
            leader, count = rank() == 0, processes()
            progress = progress if leader else silent
            if leader:
                held.enter_context(plan.run.locked())
                if not plan.data:
                    plan.generate_sample(progress)
            barrier()
            plan = plan if plan.data else plan.with_data({name: plan.run.sample / name for name in plan.benchmarks})
            if leader:
                plan.run.begin(plan.identity(), plan.recipe)
            barrier()
            untrained_on: dict[str, str] = {}
            for fold in plan.main.folds:
                networks = _train_and_test(plan, fold, untrained_on, progress)
            barrier()
        if not leader:
            return None
        shutil.rmtree(plan.run.cache, ignore_errors=True)
        return Reproduction(plan.run.folder, assess(plan, networks, untrained_on, count, progress))


def _train_and_test(plan: Plan, fold: Fold, untrained_on: dict[str, str], progress: Progress) -> LearnedNetworks:
    def labelled(task: str, done: int, total: int) -> None:
        progress(f"Fold {fold.name}: {task}" if fold.name else task, done, total)

    main = plan.main
    training = TrainingSet(main.truth.only(fold.train), main.files, plan.seed, plan.run.cache, untrained_on)
    networks = LearnedNetworks(plan.recipe, main.truth.classes, plan.seed)
    for benchmark, data in plan.data.items():
        recipe, unreadable = plan.recipe_for(benchmark), dict[str, str]()
        videos = share(fold.test if data is main else data.test_videos)
        for name in plan.methods:
            method = METHODS[name](recipe, networks, data.truth)
            method.fit(training, plan.run.weights(fold.name), labelled)
            key, task = _inference_key(recipe), f"Testing {name}" + ("" if data is main else f" on {benchmark}")
            for done, video in enumerate(videos):
                labelled(task, done, len(videos))
                _test(plan.run, f"{benchmark}/{name}", method, data, video, key, unreadable)
            labelled(task, len(videos), len(videos))
    return networks


def _inference_key(recipe: Recipe) -> str:
    idle = ("name", "methods", "checkpoint_seconds")
    return digest([versions()["tadbench"], {key: value for key, value in recipe.flat().items() if key not in idle}])


def _test(run: Run, name: str, method: Method, data: Dataset, video: str, key: str, unreadable: dict[str, str]) -> None:
    """Run one method on one video, unless that is done. A video that failed is tried again by the next command."""
    path = data.files.get(video)
    key, saved = digest([key, fingerprint(path)]), run.answer(name, video)
    if saved and saved.key == key and not saved.unreadable:
        return
    output = Output()
    try:
        if path is None:
            unreadable[video] = "no file was found"
        elif video not in unreadable:
            output = method.detect(open_video(path, video))
    except UnreadableVideo as error:
        unreadable[video] = error.cause
    run.save_answer(name, video, Answer(key, output, unreadable.get(video)))
