"""The main job: train a method, test it on every video, score it and report. Any step can be interrupted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tadbench.baselines.method import Progress, silent
from tadbench.baselines.outside.recipe import load_recipe
from tadbench.baselines.training.devices import computing
from tadbench.baselines.training.processes import cluster, rank
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike, write_json
from tadbench.datasets.formats.side_files import VideoList
from tadbench.reports.results import CASCADE, Results

from .claims.actionformer import ACTIONFORMER, actionformer_setup
from .claims.setup import UNSEEN, UnseenSetup, cascade_setup
from .metrics.protocols import choose
from .reporting import join, report, write_report
from .runs.folder import Run, check_report_folder
from .runs.outside import OutsideSetup
from .runs.plan import DataOption, Options, Plan, data_folders, make_plan
from .runs.privacy import public
from .runs.running import run
from .runs.setup import Setup

MAX_SEEDS = 100
_BUILT_IN = (CASCADE, ACTIONFORMER)


@dataclass(frozen=True)
class Reproduction:
    """A finished run. With several seeds, `folder` has the report over all `runs`, and `results` is the first."""

    folder: Path
    runs: Sequence[Results]

    @property
    def results(self) -> Results:
        """The run's results."""
        return self.runs[0]


def reproduce(
    dataset: str,
    data: DataOption = None,
    *,
    method: object = CASCADE,
    recipe: PathLike | None = None,
    settings: Sequence[str] = (),
    seed: int = 0,
    seeds: str | Iterable[int] | None = None,
    folds: str | None = None,
    weights: PathLike | None = None,
    out: PathLike | None = None,
    exclude: VideoList = None,
    video_scores: PathLike | None = None,
    progress: Progress = silent,
) -> Reproduction | None:
    """Train and test a method, and write a run folder. The same call goes on with an interrupted run.

    Args:
        dataset: A benchmark such as "thumos14" (docs/datasets.md), "custom" or "generalization".
        data: The folder with labels and videos or features; for "generalization", one for each benchmark by name.
            Without it, a generated sample is used.
        method: "cascade", "actionformer", or your own: "MODULE:CLASS", a class or an instance (docs/extending.md).
        recipe: A TOML file, the name of a built-in method's own recipe, or a YAML file of ActionFormer's authors.
        settings: KEY=VALUE changes to the recipe.
        seed: The seed of the first weights and of the training.
        seeds: Several seeds, for one run each in a folder `seed<N>` and one report over them.
        folds: A column of the labels, each of whose values is left out in turn.
        weights: A run folder or saved weights, to test with no training.
        out: The run folder.
        exclude: Videos to leave out, as a file or a list.
        video_scores: Outside video-level class scores, to label the method's proposals with.
        progress: Called with a task's name, the units done and the units in all.

    Returns:
        The folder and its results. Under `torchrun`, every process but the first gets None.
    """
    benchmarks = choose("data set", dataset, {name: (name,) for name in BENCHMARKS} | {UNSEEN: UnseenSetup.BENCHMARKS})
    options = Options(
        dataset=dataset.lower(),
        folders=data_folders(benchmarks, data),
        settings=settings,
        folds=folds,
        weights=None if weights is None else Path(weights),
        exclude=exclude,
        video_scores=Path(video_scores) if video_scores else None,
    )
    numbers = _seeds(seed, seeds)
    if options.weights and seeds is not None:
        raise InputError("--weights trains nothing, so --seeds would only repeat one result. Give one of the two.")
    plan = make_plan(*_setup(options, method, recipe, several=len(numbers) > 1))
    folder = Path(out or Path("runs", plan.stem + (f"-seed{seed}" if seeds is None else "-seeds")))
    places = {number: folder if seeds is None else folder / f"seed{number}" for number in numbers}
    if seeds is not None:
        check_report_folder(folder)
    with computing(plan.setup.device) as device, cluster(device):
        progress = progress if rank() == 0 else silent
        done = [
            run(
                replace(plan, seed=number, run=Run(place)),
                _publish,
                progress if seeds is None else _of(number, progress),
            )
            for number, place in places.items()
        ]
    if not (runs := [results for results in done if results]):
        return None
    if seeds is not None:
        report(places.values(), folder)
    return Reproduction(folder, runs)


def _seeds(seed: int, seeds: str | Iterable[int] | None) -> list[int]:
    if seeds is not None and seed:
        raise InputError("Give --seed or --seeds, not both.")
    words = (
        re.split(r"[,\s]+", seeds.strip(", "))
        if isinstance(seeds, str)
        else list(map(str, [seed] if seeds is None else seeds))
    )
    numbers = [int(word) for word in words if re.fullmatch(r"[0-9]{1,10}", word) and int(word) < 1 << 32]
    if not 0 < len(set(numbers)) == len(words) <= MAX_SEEDS:
        given = f"--seed {seed}" if seeds is None else f"--seeds {','.join(words)}"
        raise InputError(
            f"{given}: a seed is a whole number from 0 to {(1 << 32) - 1}. Give 1 to {MAX_SEEDS}, each once."
        )
    return numbers


def _setup(options: Options, method: object, recipe: PathLike | None, *, several: bool) -> tuple[Options, Setup]:
    """Weights from a run bring its recipe along."""
    if options.weights and not options.weights.exists():
        raise InputError(f"--weights {options.weights}: there is no such file or folder.")
    if options.weights:
        Run(options.weights).refuse_seeds()
    source = Run.around(options.weights) if options.weights else None
    built_in = method.lower() if isinstance(method, str) and method.lower() in _BUILT_IN else None
    if source and (trained := source.identity().method) != built_in and (built_in or trained in _BUILT_IN):
        raise InputError(f"{options.weights} holds the weights of {trained}. Pass --method {trained}.")
    recipe = recipe or (source.folder / "recipe.toml" if source else None)
    if built_in == CASCADE:
        return options, cascade_setup(options, recipe)
    if options.dataset not in BENCHMARKS:
        raise InputError(f"{options.dataset} is an experiment of the cascade's paper. Name a benchmark.")
    if built_in == ACTIONFORMER:
        return actionformer_setup(options, recipe)
    chosen = load_recipe(recipe, options.dataset, options.settings)
    return options, OutsideSetup(method, chosen, options.dataset, several=several)


def _of(seed: int, progress: Progress) -> Progress:
    return lambda task, done, total: progress(f"Seed {seed}: {task}", done, total)


def _publish(plan: Plan, results: Results) -> Results:
    """`results.json` is written last but for the report, so it marks a finished run."""
    paper = join([results := public(results)])
    results.published, results.verdicts = paper.published, paper.verdicts
    write_json(plan.run.folder / "results.json", results)
    write_report(paper, plan.run.folder)
    return results
