"""Training each fold and testing its methods on every video. Any step can be interrupted."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from tadbench.baselines.method import Method, Progress, TrainingSet
from tadbench.baselines.training.processes import from_leader, gathered, share
from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.files import digest, file_hash, fingerprint
from tadbench.datasets.folds import Fold

from .counting import counting
from .folder import Answer
from .machine import code_hash, versions
from .plan import Plan


@dataclass
class Tested:
    """What the leader has at the end. `method` is the last fold's own, which is the one to profile."""

    answers: dict[str, dict[str, dict[str, Answer[Any]]]] = field(default_factory=dict)
    """By benchmark, method and video."""
    untrained_on: dict[str, str] = field(default_factory=dict)
    method: Method | None = None


def train_and_test(plan: Plan, progress: Progress) -> Tested:
    """Go through the folds, in every process. Each tests its share of the videos."""
    tested = Tested()
    for fold in plan.main.folds:
        _run_fold(plan, fold, tested, progress)
    return tested


def _run_fold(plan: Plan, fold: Fold, tested: Tested, progress: Progress) -> None:
    def labelled(task: str, done: int, total: int) -> None:
        progress(f"Fold {fold.name}: {task}" if fold.name else task, done, total)

    main, setup, folder = plan.main, plan.setup, plan.run.weights(fold.name)
    truth, inputs = main.truth.only(fold.train), main.inputs.only(fold.train)
    training = TrainingSet(truth, inputs, plan.seed, plan.run.cache, tested.untrained_on)
    methods = setup.build(plan.data, plan.seed)
    for own in methods.values():
        for method in own.values():
            setup.fit(method, training, folder, labelled, supplied=bool(plan.weights))
    tested.method = next(iter(methods[setup.benchmarks[0]].values()))
    weights = from_leader(lambda: digest(list(map(file_hash, setup.weight_files(folder)))), str)
    for benchmark, data in plan.data.items():
        videos, unreadable = share(fold.test if data is main else data.test_videos), dict[str, str]()
        for name, method in methods[benchmark].items():
            # The labels count too, since the oracle answers from them.
            key = (own_key := setup.answer_key(method)) and digest(
                [own_key, weights, versions(), code_hash(), plan.label_hashes]
            )
            task = f"Testing {name}" + f" on {benchmark}" * (data is not main)
            answers = {
                video: _answer(plan, f"{benchmark}/{name}", method, data, video, str(key or ""), unreadable)
                for video in _reported(videos, task, labelled)
            }
            every = gathered(answers, Answer[setup.output])  # type: ignore[name-defined]
            tested.answers.setdefault(benchmark, {}).setdefault(name, {}).update(every)


def _reported(videos: Iterable[str], task: str, progress: Progress) -> Iterable[str]:
    videos = list(videos)
    for done, video in enumerate(videos):
        progress(task, done, len(videos))
        yield video
    progress(task, len(videos), len(videos))


def _answer(
    plan: Plan, place: str, method: Method, data: Dataset, video: str, key: str, unreadable: dict[str, str]
) -> Answer[Any]:
    """Run one method on one video, unless that is done. A video that failed is tried again by the next command."""
    setup, inputs = plan.setup, data.inputs
    timing = inputs.layout and [inputs.layout, inputs.rates.get(video), inputs.durations.get(video)]
    files = inputs.fingerprint(video), fingerprint(inputs.videos.get(video))
    answer = Answer(key and digest([key, files, timing]), setup.output())
    saved = plan.run.answer(place, video, setup.output)
    if key and saved and saved.key == answer.key and not saved.unreadable:
        return saved
    try:
        if video not in unreadable:
            opened = inputs.open(video)
            with counting() if setup.counted else nullcontext() as counter:
                answer.output = method.detect(opened)
            answer.frames, answer.duration = opened.source_frames, opened.duration
            answer.multiply_adds = counter.multiply_adds if counter else 0
    except UnreadableVideo as error:
        unreadable[video] = error.cause
    answer.unreadable = unreadable.get(video)
    plan.run.save_answer(place, video, answer)
    return answer
