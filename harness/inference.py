"""Running a finished run's cascade on new videos."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.method import Detection, Progress, silent
from tadbench.baselines.training.devices import computing
from tadbench.datasets.dataset import find_marker
from tadbench.datasets.errors import InputError, UnreadableVideo
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.results import check_replaceable_json, write_segments
from tadbench.datasets.segments import Segments
from tadbench.datasets.video.frames import open_video
from tadbench.harness.runs.folder import Run, refuse_run_file


@dataclass(frozen=True)
class Detected:
    """The detections in the videos that could be read, and the cause for each that could not."""

    detections: Segments
    unreadable: dict[str, str]
    synthetic: bool


def load_networks(run: Run, engine: str | None, precision: str | None) -> LearnedNetworks:
    """A run's trained networks; of several folds, the first's."""
    identity = run.identity()
    options = {"engine": engine, "precision": precision or ("fp32" if engine == "literal" else None)}
    recipe = run.recipe()
    options["device"] = "cpu" if recipe.device == "cpu" else "auto"
    recipe = recipe.updated({key: value for key, value in options.items() if value}, "--engine and --precision")
    folder = run.weights(identity.folds[0])
    if not (folder / "detector.safetensors").exists():
        remedy = "An unseen-class run trains none." if identity.dataset == "generalization" else "Finish the run first."
        raise InputError(f"{run.folder} has no trained detector. {remedy}")
    networks = LearnedNetworks(recipe, identity.classes)
    networks.load(folder)
    return networks


def video_paths(videos: PathLike | Iterable[PathLike]) -> dict[str, Path]:
    """Each file by its name without the suffix, which is its id in the results."""
    paths: dict[str, Path] = {}
    for path in map(Path, videos if isinstance(videos, Iterable) and not isinstance(videos, str) else [videos]):
        if paths.setdefault(path.stem, path).resolve() != path.resolve():
            raise InputError(f"{paths[path.stem]} and {path} would both be called {path.stem!r}. Rename one.")
    return paths


def as_segments(detections: Mapping[str, Iterable[Detection]]) -> Segments:
    """One table from each video's detections."""
    return Segments.of([(video, *row) for video, rows in detections.items() for row in rows], list(detections))


def detect(
    run: PathLike,
    videos: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    engine: str | None = None,
    precision: str | None = None,
    progress: Progress = silent,
) -> Detected:
    """Find the actions in video files, and write them to `out` as ActivityNet JSON.

    `engine` and `precision` default to the run's own. An unreadable video is named in the result; the others are kept.
    """
    paths, folder = video_paths(videos), Run(run)
    if out and not str(out).lower().endswith((".json", ".json.gz")):
        raise InputError(f"--out {out}: name a .json file.")
    if out:
        refuse_run_file(Path(out))
        check_replaceable_json(Path(out))
    networks = load_networks(folder, engine, precision)
    cascade = Cascade(networks.recipe, networks)
    found, unreadable = {}, {}
    with computing(networks.recipe.device):
        for done, (name, path) in enumerate(paths.items()):
            progress("Detecting", done, len(paths))
            try:
                found[name] = cascade.detect(open_video(path)).detections or []
            except UnreadableVideo as error:
                unreadable[str(path)] = error.cause
    progress("Detecting", len(paths), len(paths))
    detected = Detected(
        as_segments(found), unreadable, folder.identity().synthetic or bool(find_marker(paths.values()))
    )
    if out and found:
        write_segments(detected.detections, out, synthetic=detected.synthetic)
    return detected
