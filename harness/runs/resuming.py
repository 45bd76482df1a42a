"""Deciding what a run folder's earlier work is worth to this command, and making way for the rest."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from tadbench.baselines.recipes import flat, read_settings, tables
from tadbench.baselines.training.notes import clear_notes
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import write, write_json
from tadbench.datasets.formats.side_files import read_video_list
from tadbench.datasets.names import match_videos
from tadbench.datasets.ownership import OutputFolder, opens_with

from .folder import RESULT_FILES, Identity
from .plan import Plan

_log = logging.getLogger(__name__)


def _work(plan: Plan, *stages: str) -> list[Path]:
    """What these stages have saved, in all folds."""
    folders = [plan.run.folder, *sorted(plan.run.folder.glob("folds/*/"))]
    return [path for folder in folders for stage in stages for path in plan.setup.stage_files(folder, stage)]


def outdated_stages(plan: Plan, wanted: Identity) -> dict[str, list[str]]:
    """The stages that have work under other settings of their own, each with what differs.

    Any other difference is refused. The data is compared only if `wanted` has its hashes yet.
    """
    run, setup = plan.run, plan.setup
    if not run.exists():
        return {}
    saved = run.identity()
    if saved.method == wanted.method and not (_work(plan, *setup.stages) or (run.folder / "results.json").exists()):
        return {}
    shared = [
        f"{field} is {getattr(saved, field)} there and {getattr(wanted, field)} here"
        for field in ("method", "dataset", "synthetic", "seed")
        if getattr(saved, field) != getattr(wanted, field)
    ]
    if bool(saved.supplied) != bool(wanted.supplied):
        shared.append("only one of the two has --weights")
    for field in ("labels", "training_videos", "folds"):
        if getattr(wanted, field) and getattr(saved, field) != getattr(wanted, field):
            shared.append(f"the {field.replace('_', ' ')} differ")
    own: dict[str | None, list[str]] = {None: shared, **{stage: [] for stage in setup.stages}}
    if saved.method == wanted.method:
        for key, difference in _changed_settings(saved, wanted, setup.free_keys and not wanted.instance):
            own[setup.stage_of(key)].append(difference)
    if shared:
        raise InputError(f"{run.folder} holds another run: {some(shared, 3)}. Pass another --out.")
    replaced = ["--weights has other weights"] * (saved.supplied != wanted.supplied)
    return {stage: why for stage in setup.stages if (why := own[stage] + replaced) and _work(plan, stage)}


def _changed_settings(saved: Identity, wanted: Identity, free_keys: bool) -> Iterator[tuple[str, str]]:
    """Each key that differs, and how. First weights are known by their content, wherever they lie now."""
    keys = (
        saved.settings.keys() | wanted.settings.keys() if free_keys else saved.settings.keys() & wanted.settings.keys()
    )
    for key in sorted(keys):
        if key in saved.first_weights and key in wanted.first_weights:
            if saved.first_weights[key] != wanted.first_weights[key]:
                yield key, f"the content of {key} differs"
        elif (there := saved.settings.get(key)) != (here := wanted.settings.get(key)):
            yield key, f"{key} is {there} there and {here} here"


def begin(plan: Plan, identity: Identity) -> None:
    """Start a run in the folder, or go on with one. The work of outdated stages moves to `earlier/`."""
    run, setup = plan.run, plan.setup
    output = OutputFolder(run.folder, lambda path: _is_unlisted_settings_file(plan, path))
    outdated, settings = outdated_stages(plan, identity), _settings_files(plan, output)
    output.check(settings)
    supplied = {
        run.weights(fold) / name: path.read_bytes()
        for fold, files in plan.weights.items()
        for name, path in files.items()
    }
    if not outdated and any(path.is_file() and path.read_bytes() != content for path, content in supplied.items()):
        outdated = {stage: ["its copy of --weights was changed"] for stage in setup.stages}
    if outdated:
        _set_aside(plan, outdated, edited=not output.owns("recipe.toml"))
    if _work(plan, *setup.stages):
        identity = _as_trained(plan, identity, run.identity())
    else:
        for fold in identity.folds:
            clear_notes(run.weights(fold))
    write_json(run.folder / "run.json", identity)
    if settings:
        output.write(settings)
    for path, content in supplied.items():
        write(path, content)


def _as_trained(plan: Plan, wanted: Identity, saved: Identity) -> Identity:
    """What the kept work started from, and the code that made it, stay on record."""
    if wanted.code != saved.code and not plan.weights:
        _log.warning(
            f"The code of {wanted.method} has changed since it was trained. Its `fit` gets what it saved then; "
            "to train from nothing, pass another --out."
        )
    kept = {stage for stage in plan.setup.stages if _work(plan, stage)}
    first = {key: sha for key, sha in wanted.first_weights.items() if plan.setup.stage_of(key) not in kept}
    first |= {key: sha for key, sha in saved.first_weights.items() if plan.setup.stage_of(key) in kept}
    return msgspec.structs.replace(wanted, code=saved.code, first_weights=first)


def _settings_files(plan: Plan, output: OutputFolder) -> dict[str, bytes]:
    """The files that let the command be repeated. One that says as much already stays as its editor left it."""
    folder, excluded = plan.run.folder, plan.excluded
    files = {} if plan.setup.is_recipe_in(folder / "recipe.toml") else {"recipe.toml": plan.setup.recipe_file()}
    edited = [] if output.owns("excluded.txt") or not excluded else read_video_list(folder / "excluded.txt")
    if set(excluded) - set(match_videos(edited, excluded)):
        files["excluded.txt"] = _listed(excluded)
    return files


def _listed(videos: list[str]) -> bytes:
    return "".join(f"{video}\n" for video in videos).encode()


def _is_unlisted_settings_file(plan: Plan, path: Path) -> bool:
    """Release 0.1.0 kept no ledger. Its recipe fits `run.json` and has no comment; its list is that of its results."""
    with suppress(InputError):
        if path.name == "recipe.toml":
            settings, saved = read_settings(path, ""), plan.run.identity().settings
            is_plain = opens_with(path, b'name = "') and b" #" not in path.read_bytes().replace(b"\n", b" ")
            return is_plain and all(settings.get(key) == value for key, value in saved.items() if key in settings)
        return path.read_bytes() == _listed(plan.run.results().excluded)
    return False


def _set_aside(plan: Plan, outdated: Mapping[str, list[str]], *, edited: bool) -> None:
    """Keep the run as it stands in a run folder of its own, and clear the way for these stages."""
    folder = plan.run.folder
    earlier = next(path for number in count(1) if not (path := folder / "earlier" / str(number)).exists())
    results = [folder / name for name in RESULT_FILES]
    for path in (*_work(plan, *plan.setup.stages), *results, folder / "recipe.toml", folder / "run.json"):
        if path.exists():
            write(earlier / path.relative_to(folder), path.read_bytes())
    if edited and not (saved := plan.run.identity()).instance:  # The recipe there is this command's already.
        now, changeable = flat(plan.setup.recipe), plan.setup.training_settings().keys()
        settings = {key: now[key] for key in now if key not in changeable or not plan.setup.free_keys} | saved.settings
        write(earlier / "recipe.toml", msgspec.toml.encode(tables(settings)))
    for path in (*results, *_work(plan, *outdated)):
        path.unlink(missing_ok=True)
    for stage, differences in outdated.items():
        _log.warning(f"The {stage} starts again: {some(differences, 3)}. The run so far is kept in {earlier}.")
