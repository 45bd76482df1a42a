"""Comparing any methods' result files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.benchmarks.labels import TruthLike, read_truth
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.class_lists import ClassesLike
from tadbench.datasets.formats.results import ResultFile, SegmentsLike, read_results
from tadbench.datasets.formats.side_files import Rates, VideoList
from tadbench.datasets.segments import Floats
from tadbench.reports.results import Comparison, Effort, Entry, Results

from .metrics import uncertainty
from .metrics.alignment import align, for_task, refuse_idle_rates
from .metrics.diagnosis import diagnose
from .metrics.matching import Matching
from .metrics.official import official_scores
from .metrics.proposals import recall
from .metrics.protocols import PROTOCOLS, Thresholds, choose, parse_thresholds
from .metrics.scoring import summarise
from .metrics.timelines import contested_timelines
from .runs.folder import Run, check_report_folder

Files: TypeAlias = "Mapping[float | None, SegmentsLike]"
"""A method's file for each threshold; the one under None serves all the others."""
Matchings = dict[float, Matching]
"""The matching that serves each threshold."""

_RECALLS = np.linspace(0, 1, 101)


def compare(
    methods: Mapping[str, SegmentsLike | Files],
    truth: TruthLike,
    out: PathLike | None = None,
    *,
    subset: str | None = None,
    protocol: str | None = None,
    tiou: Thresholds = None,
    task: str | None = None,
    classes: ClassesLike = None,
    classes_of: Mapping[str, ClassesLike] | None = None,
    exclude: VideoList = None,
    fps: Rates = None,
    bootstrap: int = 1000,
    seed: int = 0,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> Comparison:
    """Rank methods, test their differences, and write `out/report.html` if `out` is given.

    `methods` maps each name to its detections, to a run folder, or to a mapping from tIoU to detections where the
    authors released one file for each. `classes_of` gives a method its own class list.
    The other options are those of `evaluate`.
    """
    labels, classes_of = for_task(read_truth(truth, fps), task), classes_of or {}
    benchmark = BENCHMARKS[labels.benchmark]
    rules = choose("protocol", protocol or benchmark.protocol, PROTOCOLS)
    if not methods or classes_of.keys() - methods.keys():
        raise InputError(f"Give at least one method, and --classes only for those given ({some(methods)}).")
    uncertainty.check_rounds(bootstrap, seed)
    if out:
        check_report_folder(Path(out))
    runs = {name: Run(str(own[None])) for name, own in _by_threshold(methods) if _is_folder(own.get(None))}
    results, files = {name: run.results() for name, run in runs.items()}, dict[str, dict[float | None, ResultFile]]()
    for name, own in _by_threshold(methods):
        progress("Reading the files", len(files), len(methods))
        if name in runs and not results[name].detection:
            raise InputError(f"{runs[name].folder} is a run with no classes, and so has no detections to compare.")
        sources = {**own, None: runs[name].folder / "detections.json"} if name in runs else own
        files[name] = {level: read_results(source) for level, source in sources.items()}
    refuse_idle_rates(fps, labels.in_frames or any(file.in_frames for own in files.values() for file in own.values()))
    if not subset and (folded := [files[name][None] for name, own in results.items() if own.fold_column]):
        labels = labels.pooled(video for file in folded for video in file.found.videos)
    thresholds, common = _thresholds(files, parse_thresholds(tiou, benchmark.thresholds), tiou is None)
    main = min(common, key=lambda level: abs(level - 0.5))
    exclude = exclude if exclude is None or isinstance(exclude, str | os.PathLike) else list(exclude)
    matchings, at_main, entries = dict[str, Matchings](), dict[str, Matching](), dict[str, Entry]()
    for name in methods:
        progress("Scoring the methods", len(entries), len(methods))
        own, matchings[name] = files.pop(name), {}
        for key, file in own.items():
            if levels := [level for level in thresholds if level == key or (key is None and level not in own)]:
                ids = classes_of.get(name, classes)
                aligned = align(file, labels, subset=subset, classes=ids, exclude=exclude, ignore_unknown=rules.lenient)
                matchings[name] |= dict.fromkeys(levels, Matching(aligned, rules, levels))
        at_main[name] = Matching(matchings[name][main].aligned, rules, [main])
        named = [runs[name].folder.absolute().name] if name in runs else [Path(file.name).name for file in own.values()]
        entries[name] = _entry(name, named, matchings[name], at_main[name], thresholds, common)
        entries[name].effort = _effort(results[name]) if name in runs else None
    every = list(dict.fromkeys(matching for own in matchings.values() for matching in own.values()))
    if len(subsets := {matching.aligned.subset for matching in every}) > 1:
        raise InputError(f"The files are about different subsets: {some(sorted(subsets))}. Pass --subset.")
    if bootstrap:
        _add_uncertainty(list(entries.values()), matchings, common, bootstrap, seed, progress)
    ranked = sorted(entries.values(), key=lambda entry: -entry.mean)
    comparison = Comparison(
        synthetic=any(matching.aligned.synthetic for matching in every),
        truth=Path(labels.source).absolute().name,
        labels=ranked[0].scores.labels,
        subset=subsets.pop(),
        task=labels.task,
        protocol=rules.name,
        thresholds=thresholds,
        ranked_on=common,
        main_threshold=main,
        rounds=bootstrap,
        recalls=_RECALLS.tolist(),
        methods=ranked,
        timelines=contested_timelines([entry.name for entry in ranked], [at_main[entry.name] for entry in ranked]),
    )
    if out:
        from tadbench.reports.pages.comparison import comparison_page  # Only a report needs matplotlib.
        from tadbench.reports.render.page import write_page

        progress("Writing the report", 0, 1)
        write_page(comparison_page(comparison), Path(out), {"comparison.json": comparison})
    return comparison


def _by_threshold(methods: Mapping[str, SegmentsLike | Files]) -> Iterable[tuple[str, Files]]:
    """A dictionary with names for keys is one method's results, not its files."""
    for name, own in methods.items():
        is_files = isinstance(own, Mapping) and own and not any(isinstance(key, str) for key in own)
        yield name, own if is_files else {None: own}  # type: ignore[misc, dict-item]


def _is_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).is_dir()


def _effort(run: Results) -> Effort:
    return Effort(
        multiply_adds=run.multiply_adds,
        counted="whole passes (Cour)" if run.cost else "what torch ran",
        fps=run.profile.fps if run.profile else None,
        peak_memory_mb=run.profile.peak_memory_mb if run.profile else None,
        test_videos=run.test_videos - len(run.unreadable),
        input=run.input,
        hardware=run.provenance.hardware,
    )


def _thresholds(files: Mapping[str, Files], asked: list[float], by_default: bool) -> tuple[list[float], list[float]]:
    """The thresholds that some method has a file for, and those that all have."""
    named = {level for own in files.values() for level in own if level is not None}
    if named:
        parse_thresholds(named)
    unnamed = {level for level in asked if not any(abs(level - other) < 1e-9 for other in named)}
    wanted = unnamed | {level for level in named if by_default or any(abs(level - other) < 1e-9 for other in asked)}
    having = {level: [None in own or level in own for own in files.values()] for level in sorted(wanted)}
    if not any(map(all, having.values())):
        raise InputError("There is no threshold for which every method has a file. Add one as NAME=FILE.")
    return [level for level, has in having.items() if any(has)], [level for level, has in having.items() if all(has)]


def _entry(
    name: str, files: list[str], matchings: Matchings, main: Matching, thresholds: list[float], common: list[float]
) -> Entry:
    scores = {level: float(own.table[own.thresholds.index(level)].mean()) for level, own in matchings.items()}
    others = {
        key: main if own == main.protocol else Matching(main.aligned, own, main.thresholds)
        for key, own in PROTOCOLS.items()
    }
    summary, whole = summarise(main), matchings[main.thresholds[0]]
    is_averaged = (
        BENCHMARKS[main.aligned.truth.benchmark].diagnoses_every_threshold and whole.thresholds == thresholds == common
    )
    summary.diagnosis = diagnose(whole if is_averaged else main)
    return Entry(
        name=name,
        files=files,
        mAP=[scores.get(level) for level in thresholds],
        mean=float(np.mean([scores[level] for level in common])),
        interval=None,
        over={},
        by_protocol={key: float(own.table.mean()) for key, own in others.items()},
        scores=summary,
        precision=main.precision_curve(0, _RECALLS).tolist(),
        proposals=recall(main.aligned.found, main.aligned.truth),
        official=official_scores([(matchings[level], level) for level in common]),
    )


def _add_uncertainty(
    entries: list[Entry],
    matchings: Mapping[str, Matchings],
    common: list[float],
    rounds: int,
    seed: int,
    progress: Callable[[str, int, int], None],
) -> None:
    """Give each entry its interval and its leads, over the thresholds that it is ranked by."""
    every = list(dict.fromkeys(own[level] for own in matchings.values() for level in common))
    if finding := uncertainty.too_few(every[0].aligned.truth):
        for entry in entries:
            entry.scores.audit.append(finding)
        return
    groups, spreads = uncertainty.video_groups(every, seed), []
    left_out: dict[Matching, dict[float, Floats]] = {}
    for matching in every:
        progress("Testing the differences", len(left_out), len(every))
        left_out[matching] = dict(zip(matching.thresholds, uncertainty.leave_each_out(matching, groups), strict=True))
    for entry in entries:
        own = np.mean([left_out[matchings[entry.name][level]][level] for level in common], axis=0)
        spreads.append(uncertainty.Spread.of(entry.mean, own))
        entry.interval = uncertainty.interval(spreads[-1], len(groups), rounds, seed)
    for (first, second), difference in sorted(uncertainty.differences(spreads, seed).items()):
        entries[first].over[entries[second].name] = difference
