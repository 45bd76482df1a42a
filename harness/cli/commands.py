"""The command line: a thin layer over the package's functions."""

import io
import os
import re
import sys
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from tadbench import harness
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError
from tadbench.datasets.formats.results import read_results
from tadbench.harness.metrics.protocols import PROTOCOLS

from . import console, scores
from .printing import table
from .progress import shown_progress

MISTAKE, INCOMPLETE = 2, 3
"""The exit statuses for a user's mistake, and for work that is done but for some unreadable videos."""

app = typer.Typer(
    help="Reproduce, score, compare and profile temporal action detection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_app = typer.Typer(help="Fetch labels, check a data set, or generate a sample.", no_args_is_help=True)
app.add_typer(data_app, name="data")

Truth = Annotated[Path, Option(help="A benchmark's labels, a table, or a labelling tool's export.")]
Subset = Annotated[str | None, Option(help="The labelled subset, if more than one holds these videos.")]
Tiou = Annotated[str | None, Option(help="Thresholds, like 0.3,0.5 or 0.5:0.05:0.95. Default: the benchmark's.")]
Classes = Annotated[Path | None, Option(help="What numeric labels mean: lines of 'id name', or names from 0.")]
Exclude = Annotated[Path | None, Option(help="Videos to leave out: a JSON list, a table, or one id a line.")]
Fps = Annotated[
    str | None, Option(metavar="N|FILE", help="For times in frames: one rate, or a file with each video's.")
]
Seed = Annotated[int, Option(help="The random seed.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `reproduce` wrote.")]
Videos = Annotated[list[Path], Argument(metavar="VIDEO...", help="Video files, or their features.")]
Method = Annotated[str | None, Option(metavar="MODULE:CLASS", help="Default: the class that the run names.")]
FeatureRate = Annotated[float | None, Option(help="For features, their videos' frame rate. Default: the run's.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the recipe.")]
Engine = Annotated[str | None, Option(metavar="literal|tuned", help="Default: the run's.")]
Precision = Annotated[str | None, Option(metavar="fp32|bf16", help="Default: the run's.")]
Benchmark = Annotated[str, Argument(help=f"One of {', '.join(BENCHMARKS)}.")]


def _print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def _need_models(
    modules: Iterable[str] = ("torch", "av", "safetensors", "fvcore", "psutil", "tomli_w", "joblib"),
) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"This command needs the extra [models] ({', '.join(missing)} not found). "
            'In the tadbench checkout, run: pip install ".[models]"'
        )


@app.command()
def reproduce(
    dataset: Annotated[str, Argument(help=f"One of {', '.join(BENCHMARKS)}, or generalization.")],
    data: Annotated[list[str] | None, Option(metavar="[NAME=]DIR", help="Default: a generated sample.")] = None,
    method: Annotated[str, Option(metavar="NAME|MODULE:CLASS", help="cascade, actionformer or yours.")] = "cascade",
    recipe: Annotated[str | None, Option(help="A built-in recipe, FILE.toml, or ActionFormer's YAML.")] = None,
    settings: Settings = None,
    seed: Seed = 0,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="One run for each seed, and one report.")] = None,
    folds: Annotated[str | None, Option(metavar="COLUMN", help="Leave out each value of this column in turn.")] = None,
    weights: Annotated[Path | None, Option(help="A run or its weights, to test with no training.")] = None,
    out: Annotated[Path | None, Option(help="Default: runs/<dataset>[-sample]-<recipe>-seed<N>.")] = None,
    exclude: Exclude = None,
    video_scores: Annotated[Path | None, Option(help="Outside video-level class scores to fuse in.")] = None,
) -> None:
    """Train a method, score it and write a report. Repeat the command to resume."""
    _need_models()
    if not data and os.environ.get("RANK", "0") == "0":
        print("No --data was given, so this runs on a generated sample.", file=sys.stderr)
    with shown_progress() as progress:
        done = harness.reproduce(
            dataset,
            data,
            method=method,
            recipe=recipe,
            settings=settings or (),
            seed=seed,
            seeds=seeds,
            folds=folds,
            weights=weights,
            out=out,
            exclude=exclude,
            video_scores=video_scores,
            progress=progress,
        )
    if done:
        console.runs(done.runs)
        print(f"Report: {done.folder / 'report.html'}")
        raise typer.Exit(INCOMPLETE if any(run.unreadable for run in done.runs) else 0)


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def torchrun(
    words: Annotated[list[str], Argument(metavar="[TORCHRUN OPTIONS] reproduce ...", help="See torchrun --help.")],
) -> None:
    """Run `reproduce` in several processes, as torchrun does, and keep its exit status."""
    _need_models()
    from . import launch

    raise typer.Exit(launch.torchrun(words, (MISTAKE, INCOMPLETE)))


@app.command()
def detect(
    run: RunFolder,
    videos: Videos,
    out: Annotated[Path, Option(help="The JSON file to write.")],
    method: Method = None,
    engine: Engine = None,
    precision: Precision = None,
    fps: FeatureRate = None,
) -> None:
    """Find the actions in videos with a trained run."""
    _need_models()
    with shown_progress() as progress:
        found = harness.detect(
            run, videos, out, method=method, engine=engine, precision=precision, fps=fps, progress=progress
        )
    if found.detections.videos:
        console.detected(found)
        print(f"Detections: {out}")
    console.unreadable(found.unreadable, "could not be read")
    raise typer.Exit(INCOMPLETE if found.unreadable else 0)


@app.command()
def evaluate(
    detections: Annotated[Path, Argument(help="ActivityNet JSON, THUMOS14 text or CSV.")],
    truth: Truth,
    subset: Subset = None,
    protocol: Annotated[str | None, Option(help="activitynet, opentad, thumos14, or all side by side.")] = None,
    tiou: Tiou = None,
    task: Annotated[str | None, Option(help="For EPIC-KITCHENS-100: verb, noun or action. Default: all.")] = None,
    metric: Annotated[str, Option(help="segment, or frame for Charades' per-frame mAP.")] = "segment",
    classes: Classes = None,
    exclude: Exclude = None,
    fps: Fps = None,
    bootstrap: Annotated[int, Option(help="Rounds of resampling videos, for 95% intervals.")] = 0,
    seed: Seed = 0,
    diagnose: Annotated[bool, Option("--diagnose", help="Add DETAD's analyses of the errors.")] = False,
    per_class: Annotated[bool, Option("--per-class", help="Print each class's AP.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score detections, exactly as the field's evaluators do."""
    labels = harness.read_truth(truth, fps)
    benchmark, is_all = BENCHMARKS[labels.benchmark], (protocol or "").lower() == "all"
    protocols = sorted(PROTOCOLS, key=lambda name: name != benchmark.protocol) if is_all else [protocol]
    tasks = [] if task else benchmark.tasks_of(labels)
    source = read_results(detections) if (is_all or tasks) and metric == "segment" else detections
    score = partial(harness.evaluate, source, labels, subset=subset, tiou=tiou, metric=metric, classes=classes)
    score = partial(score, exclude=exclude, fps=fps, bootstrap=bootstrap, seed=seed, diagnose=diagnose)
    by_task = {own: [score(task=own, protocol=name) for name in protocols] for own in tasks or [task]}
    if not as_json:
        for each in by_task.values():
            scores.detection(each, per_class)
        return
    shown = {name: {own.protocol: own for own in each} if is_all else each[0] for name, each in by_task.items()}
    _print_json(shown if tasks else shown[task])


@app.command()
def recall(
    proposals: Annotated[Path, Argument(help="Proposals or detections: JSON, text or CSV.")],
    truth: Truth,
    subset: Subset = None,
    protocol: Annotated[str, Option(help="activitynet or turn.")] = "activitynet",
    an: Annotated[int, Option(help="The average number of proposals a video.")] = 100,
    units: Annotated[str, Option(help="seconds or frames.")] = "seconds",
    fps: Fps = None,
    exclude: Exclude = None,
    every_video: Annotated[bool, Option("--every-video", help="Under turn, count videos with no proposal.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score proposals: AR against AN, and recall against tIoU."""
    recalled = harness.recall(
        proposals,
        truth,
        subset=subset,
        protocol=protocol,
        an=an,
        units=units,
        fps=fps,
        exclude=exclude,
        every_video=every_video,
    )
    (_print_json if as_json else scores.proposals)(recalled)


def _named(argument: str) -> tuple[str | None, Path]:
    """Split NAME=FILE at the first "=" after which a file's path stands: both sides may hold one."""
    splits = [(argument[: sign.start()], Path(argument[sign.end() :])) for sign in re.finditer("(?<=.)=", argument)]
    options = [(None, Path(argument)), *splits]
    return next((option for option in options if option[1].exists()), options[-1])


@app.command()
def compare(
    methods: Annotated[
        list[str], Argument(metavar="NAME[@TIOU]=DETECTIONS|RUN...", help="Result files and run folders.")
    ],
    truth: Truth,
    out: Annotated[Path, Option(help="The folder for report.html.")],
    subset: Subset = None,
    protocol: Annotated[str | None, Option(help="activitynet, opentad or thumos14.")] = None,
    tiou: Tiou = None,
    task: Annotated[str | None, Option(help="For EPIC-KITCHENS-100: verb, noun or, by default, action.")] = None,
    classes: Annotated[list[str] | None, Option(metavar="[NAME=]FILE", help="A class list, for all or one.")] = None,
    exclude: Exclude = None,
    fps: Fps = None,
    bootstrap: Annotated[int, Option(help="Rounds of resampling videos; 0 for none.")] = 1000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Rank result files and runs, test their differences and write a report."""
    files: dict[str, dict[float | None, Path]] = {}
    for name, path in map(_named, methods):
        at = re.fullmatch(r"(.+)@([01]?\.\d+|1)", name or "")
        own, level = files.setdefault(at[1] if at else name or path.absolute().name, {}), float(at[2]) if at else None
        if level in own:
            raise InputError(f"{own[level]} and {path} have the same name. Give each its own, as NAME=FILE.")
        own[level] = path
    lists = dict(map(_named, classes or ()))
    with shown_progress() as progress:
        compared = harness.compare(
            files,
            truth,
            out,
            subset=subset,
            protocol=protocol,
            tiou=tiou,
            task=task,
            classes=lists.get(None),
            classes_of={name: path for name, path in lists.items() if name},
            exclude=exclude,
            fps=fps,
            bootstrap=bootstrap,
            seed=seed,
            progress=progress,
        )
    if as_json:
        _print_json(compared)
    else:
        scores.comparison(compared)
        print(f"Report: {out / 'report.html'}")


@app.command()
def export(
    detections: Annotated[Path, Argument(help="ActivityNet JSON, THUMOS14 text or CSV.")],
    truth: Truth,
    out: Annotated[Path, Option(help="A .json file for ActivityNet's kit, or a .txt file for THUMOS14's.")],
    subset: Subset = None,
    classes: Classes = None,
) -> None:
    """Write detections in the form that an official kit reads."""
    harness.export(detections, truth, out, subset=subset, classes=classes)
    print(f"Detections: {out}")


@app.command()
def profile(
    run: RunFolder,
    videos: Videos,
    method: Method = None,
    engine: Engine = None,
    precision: Precision = None,
    fps: FeatureRate = None,
    repeats: Annotated[int, Option(help="Timed passes, after one to warm up.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Measure a run's frames per second, memory and multiply-adds."""
    _need_models()
    with shown_progress() as progress:
        measured = harness.profile(
            run, videos, method=method, engine=engine, precision=precision, fps=fps, repeats=repeats, progress=progress
        )
    (_print_json if as_json else console.profile)(measured)


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Folders that `reproduce` wrote.")],
    out: Annotated[Path, Option(help="The folder for report.html.")],
    paper_tables: Annotated[Path | None, Option(help="A CSV of further published figures.")] = None,
) -> None:
    """Join saved runs into one report."""
    harness.report(runs, out, paper_tables=paper_tables)
    print(f"Report: {out / 'report.html'}")


@data_app.command()
def fetch(
    what: Annotated[str, Argument(help="labels, results or all.")] = "all",
    out: Annotated[Path, Option(help="The folder to fill.")] = Path("data"),
    server: Annotated[str | None, Option(help="A mirror of raw.githubusercontent.com.")] = None,
) -> None:
    """Download the THUMOS14 labels and published result files."""
    from tadbench.datasets import fetch as fetching

    files = fetching.downloads(what)
    with shown_progress() as progress:
        fetching.fetch(files, out, server or fetching.SERVER, progress)
    sources = dict.fromkeys((f"github.com/{file.repository}", file.commit[:12], file.role) for file in files)
    table([("From", "commit", "role"), *sources], 3)
    print(f"{len(files)} files are in {out}. They belong to their authors; a mirror only holds a copy.")


@data_app.command()
def check(
    dataset: Benchmark,
    data: Annotated[Path, Option(help="The folder with the labels, and videos or features.")],
    recipe: Annotated[Path | None, Option(help="Your method's recipe, for its `features` keys.")] = None,
    settings: Settings = None,
    exclude: Exclude = None,
    decode: Annotated[bool, Option(help="Decode every frame, or read only each file's index.")] = True,
    as_json: AsJson = False,
) -> None:
    """List missing and unreadable videos, features that do not fit, and odd labels."""
    _need_models(["av", "joblib"])
    with shown_progress() as progress:
        checked = harness.check_data(
            dataset, data, recipe=recipe, settings=settings or (), exclude=exclude, decode=decode, progress=progress
        )
    (_print_json if as_json else console.checked)(checked)
    raise typer.Exit(INCOMPLETE if checked.lost else 0)


@data_app.command()
def sample(
    dataset: Benchmark,
    out: Annotated[Path, Option(help="An empty folder.")],
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    scale: Annotated[float, Option(min=0, max=100, help="Multiplies the sample's size.")] = 1.0,
) -> None:
    """Generate a sample in a benchmark's own layout."""
    _need_models(["av"])
    from tadbench.datasets.synthetic.sample import generate

    with shown_progress() as progress:
        generate(dataset, out, seed=seed, scale=scale, progress=progress)
    print(f"A generated sample is in {out}.")


def run() -> None:
    """Run a command. A user's mistake gets one message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console's encoding may lack some letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tadbench")
    except (InputError, OSError) as error:
        if hasattr(error, "__notes__"):  # It comes from the user's own class, whose traceback they need.
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(MISTAKE)
