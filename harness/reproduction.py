"""The main job: train, test every method on every video, score, and report. Any step can be interrupted."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tadbench.baselines.cascade.imagenet import imagenet_hash, load_imagenet
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.methods import METHODS
from tadbench.baselines.cascade.recipe import FITTING, STAGES, Recipe
from tadbench.baselines.method import Method, Output, Progress, TrainingSet, silent
from tadbench.baselines.training.devices import computing
from tadbench.baselines.training.processes import barrier, cluster, from_leader, gathered, processes, rank, share
from tadbench.baselines.training.weights import is_whole
from tadbench.datasets.benchmarks.adapters import VideoList
from tadbench.datasets.dataset import Fold
from tadbench.datasets.errors import InputError, UnreadableVideo, some
from tadbench.datasets.files import PathLike, digest, file_hash, fingerprint
from tadbench.datasets.video.frames import open_video
from tadbench.datasets.video.leaks import leaks
from tadbench.harness.runs.assessment import Answers, assess
from tadbench.harness.runs.folder import Answer, Run
from tadbench.harness.runs.machine import code_hash, versions
from tadbench.harness.runs.plan import DataOption, Plan, make_plan
from tadbench.reports.results import Results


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
    with computing(plan.recipe.device) as device, ExitStack() as held:
        with cluster(device):
            leader, count = rank() == 0, processes()
            progress = progress if leader else silent
            if leader:
                imagenet = _check(plan, progress)
                held.enter_context(plan.run.locked())
            plan = plan if plan.data else _on_the_sample(plan, progress)
            if leader:
                plan.run.begin(plan.identity(imagenet), plan.recipe, plan.excluded)
            barrier()
            untrained_on: dict[str, str] = {}
            answers: Answers = {}
            for fold in plan.main.folds:
                networks = _train_and_test(plan, fold, untrained_on, answers, progress)
        if not leader:
            return None
        plan.run.clear_cache()
        return Reproduction(plan.run.folder, assess(plan, answers, networks, untrained_on, count, progress))


def _check(plan: Plan, progress: Progress) -> str:
    """Find what would stop the run, before anything is written. Gives the hash of the ImageNet weights."""
    recipe, stages = plan.recipe, STAGES if "cascade" in plan.methods else STAGES[:1]
    plan.run.check_folder()
    try:
        imagenet = imagenet_hash(recipe.detector.weights) if "detector" in stages else ""
    except InputError:  # A trained detector does not need them, and one to be trained meets the error again.
        imagenet = ""
    outdated = plan.run.outdated(plan.identity(imagenet))
    folders = [plan.run.weights(fold.name) for fold in plan.main.folds] if plan.data else [plan.run.folder]
    for stage in stages:
        if stage in outdated or not all(is_whole(folder / f"{stage}.safetensors") for folder in folders):
            if (batch := getattr(recipe, stage).batch) < processes():
                raise InputError(f"{processes()} processes cannot share the {stage}'s batch of {batch}. Start fewer.")
            if stage == "detector":
                load_imagenet(LearnedNetworks(recipe, "A").detector.trunk, recipe.detector.weights)
    if plan.data and (same := leaks(plan.main, list(plan.data.values())[1:], progress)):
        raise InputError(
            f"Test videos have the same frames as training videos: {some((f'{a} = {b}' for a, b in same), 3)}. "
            "List one of each pair for --exclude; `tadbench data check` names them all."
        )
    return imagenet


def _on_the_sample(plan: Plan, progress: Progress) -> Plan:
    if rank() == 0:
        plan.generate_sample(progress)
    barrier()
    plan.generate_sample(silent)  # A process that cannot see some file yet makes the same one itself.
    return plan.with_data({name: plan.run.sample / name for name in plan.benchmarks})


def _train_and_test(
    plan: Plan, fold: Fold, untrained_on: dict[str, str], answers: Answers, progress: Progress
) -> LearnedNetworks:
    def labelled(task: str, done: int, total: int) -> None:
        progress(f"Fold {fold.name}: {task}" if fold.name else task, done, total)

    main = plan.main
    training = TrainingSet(main.truth.only(fold.train), main.files, plan.seed, plan.run.cache, untrained_on)
    networks = LearnedNetworks(plan.recipe, main.truth.classes, plan.seed)
    for benchmark, data in plan.data.items():
        recipe, unreadable = plan.recipe_for(benchmark), dict[str, str]()
        methods = {name: METHODS[name](recipe, networks, data.truth) for name in plan.methods}
        for method in methods.values():
            method.fit(training, plan.run.weights(fold.name), labelled)
        weights = from_leader(lambda: plan.run.weights_hash(fold.name), str)
        videos = share(fold.test if data is main else data.test_videos)
        for name, method in methods.items():
            key, place = _answer_key(method, recipe, weights, plan.label_hashes), f"{benchmark}/{name}"
            task, own = f"Testing {name}" + ("" if data is main else f" on {benchmark}"), {}
            for done, video in enumerate(videos):
                labelled(task, done, len(videos))
                own[video] = _test(plan.run, place, method, video, data.files.get(video), key, unreadable)
            labelled(task, len(videos), len(videos))
            answers.setdefault(place, {}).update(gathered(own, Answer))
    return networks


def _answer_key(method: Method, recipe: Recipe, weights: str, labels: Mapping[str, str] | None) -> str:
    """A hash of all that an answer depends on, but for the video. The oracle's depends on the labels."""
    idle = ("name", "methods", "checkpoint_seconds", *FITTING)
    settings = {key: value for key, value in recipe.flat().items() if key not in idle}
    source = Path(getattr(inspect.getmodule(type(method)), "__file__", None) or "")
    return digest([versions(), code_hash(), source.is_file() and file_hash(source), settings, weights, labels])


def _test(
    run: Run, place: str, method: Method, video: str, path: Path | None, key: str, unreadable: dict[str, str]
) -> Answer:
    """Run one method on one video, unless that is done. A video that failed is tried again by the next command."""
    key, saved = digest([key, fingerprint(path)]), run.answer(place, video)
    if saved and saved.key == key and not saved.unreadable:
        return saved
    output = Output()
    try:
        if path is None:
            unreadable[video] = "no file was found"
        elif video not in unreadable:
            output = method.detect(open_video(path, video))
    except UnreadableVideo as error:
        unreadable[video] = error.cause
    answer = Answer(key, output, unreadable.get(video))
    run.save_answer(place, video, answer)
    return answer
