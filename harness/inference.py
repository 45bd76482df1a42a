"""Running a finished run's method on new videos or features."""

import inspect
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tadbench.baselines.actionformer import recipe as actionformer
from tadbench.baselines.method import Method, Progress, silent
from tadbench.baselines.outside.importing import no_code_from
from tadbench.baselines.outside.recipe import load_recipe
from tadbench.baselines.training.devices import computing
from tadbench.datasets.errors import InputError, UnreadableVideo
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.writing import result_folder, write_segments
from tadbench.datasets.segments import Segments
from tadbench.datasets.synthetic.marker import find_marker
from tadbench.datasets.video.features import FEATURE_SUFFIX
from tadbench.datasets.video.inputs import Inputs
from tadbench.reports.results import CASCADE, Profile

from .claims.actionformer import ACTIONFORMER, ActionFormerSetup
from .claims.setup import saved_setup
from .runs.assessment import as_segments, own_proposals
from .runs.folder import Run, refuse_run_file
from .runs.outside import OutsideSetup
from .runs.setup import Setup

Videos = PathLike | Iterable[PathLike]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Detected:
    """The detections in the videos that could be read, and the cause for each that could not."""

    detections: Segments
    unreadable: dict[str, str]
    synthetic: bool


@contextmanager
def loaded(
    run: Run, method: object = None, engine: str | None = None, precision: str | None = None
) -> Iterator[tuple[Setup, Method]]:
    """A run's trained method; of several folds, the first's. The folder may be a stranger's, so it gives no code."""
    identity = run.identity()
    is_cascade = identity.method == CASCADE
    with nullcontext() if is_cascade else no_code_from(run.folder):
        if is_cascade and method not in (None, CASCADE):
            raise InputError(f"{run.folder} is a run of the cascade. Leave --method out.")
        if is_cascade:
            setup: Setup = saved_setup(run.folder, identity, engine, precision)
        elif engine or precision:
            raise InputError(f"--engine and --precision are the cascade's, and this is a run of {identity.method!r}.")
        elif identity.method == ACTIONFORMER:
            if method not in (None, ACTIONFORMER):
                raise InputError(f"{run.folder} is a run of ActionFormer. Leave --method out.")
            own = actionformer.load_recipe(run.folder / "recipe.toml", identity.dataset)
            own = msgspec.structs.replace(own, device="cpu" if own.device == "cpu" else "auto")
            setup = ActionFormerSetup(own, identity.dataset)
        else:
            if method is None:
                _log.warning(f"Loading the class {identity.method!r}, which the run names.")
            recipe = load_recipe(run.folder / "recipe.toml", identity.dataset)
            is_instance = not (method is None or isinstance(method, str) or inspect.isclass(method))
            device = "cpu" if recipe.device == "cpu" else "auto"
            recipe = msgspec.structs.replace(recipe, device=device, method={} if is_instance else recipe.method)
            setup = OutsideSetup(identity.method if method is None else method, recipe, identity.dataset)
        with computing(setup.device):
            yield setup, setup.load(run.weights(identity.folds[0]), identity)


def inputs_for(run: Run, videos: Videos, fps: float | None = None) -> Inputs:
    """Each file by its name without the suffix, which is its id in the results. They must be what the run read."""
    paths: dict[str, Path] = {}
    layout = run.identity().features
    for path in map(Path, videos if isinstance(videos, Iterable) and not isinstance(videos, str) else [videos]):
        if paths.setdefault(path.stem, path).resolve() != path.resolve():
            raise InputError(f"{paths[path.stem]} and {path} would both be called {path.stem!r}. Rename one.")
        if bool(re.fullmatch(FEATURE_SUFFIX, path.suffix.lower())) != bool(layout):
            raise InputError(
                f"{path}: this run reads {'features, as .npy, .npz or .safetensors' if layout else 'video'}."
            )
    if fps is not None and not (layout and 0 < fps <= 1e6):
        raise InputError(f"--fps {fps:g}: it is the rate, above 0, of the videos that features were taken from.")
    if layout and not layout.stride:
        raise InputError("The run spread its steps over each video's duration, which features alone do not give.")
    if layout and not (fps or layout.fps):
        raise InputError("The run's videos had several frame rates. Give that of these features as --fps.")
    return Inputs(paths, layout and msgspec.structs.replace(layout, fps=fps or layout.fps))


def detect(
    run: PathLike,
    videos: Videos,
    out: PathLike | None = None,
    *,
    method: object = None,
    engine: str | None = None,
    precision: str | None = None,
    fps: float | None = None,
    progress: Progress = silent,
) -> Detected:
    """Find the actions in video or feature files, and write them to `out` as ActivityNet JSON.

    `method`, `engine`, `precision` and, for features, `fps` default to the run's own. An unreadable video is named in
    the result; the others are kept.
    """
    folder = Run(run)
    inputs = inputs_for(folder, videos, fps)
    if out and not str(out).lower().endswith((".json", ".json.gz")):
        raise InputError(f"--out {out}: name a .json file.")
    if out:
        refuse_run_file(Path(out))
        result_folder(Path(out).parent).check({Path(out).name: b""})
    found, unreadable = {}, {}
    with loaded(folder, method, engine, precision) as (_, trained):
        for done, (name, path) in enumerate(inputs.files.items()):
            progress("Detecting", done, len(inputs.files))
            try:
                output = trained.detect(inputs.open(name))
            except UnreadableVideo as error:
                unreadable[str(path)] = error.cause
            else:
                unlabelled = [(start, end, "", score) for start, end, score in own_proposals(output)]
                found[name] = unlabelled if output.detections is None else output.detections
    progress("Detecting", len(inputs.files), len(inputs.files))
    detected = Detected(as_segments(found), unreadable, _is_synthetic(folder, inputs))
    if out and found:
        write_segments(detected.detections, out, synthetic=detected.synthetic)
    return detected


def profile(
    run: PathLike,
    videos: Videos,
    *,
    method: object = None,
    engine: str | None = None,
    precision: str | None = None,
    fps: float | None = None,
    repeats: int = 3,
    progress: Progress = silent,
) -> Profile:
    """Time a run's method from file to detections, and count its multiply-adds. The options are those of `detect`."""
    folder = Run(run)
    inputs = inputs_for(folder, videos, fps)
    with loaded(folder, method, engine, precision) as (setup, trained):
        return setup.profile(trained, inputs, repeats, _is_synthetic(folder, inputs), progress, None)


def _is_synthetic(run: Run, inputs: Inputs) -> bool:
    return run.identity().synthetic or find_marker(inputs.files.values()) is not None
