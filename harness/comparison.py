"""Comparing any methods' result files."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.benchmarks.labels import TruthLike, read_truth
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.results import SegmentsLike, describe, read_segments
from tadbench.datasets.formats.side_files import Rates, VideoList, read_video_list
from tadbench.datasets.segments import Floats
from tadbench.harness.metrics.alignment import ClassList, align
from tadbench.harness.metrics.bootstrap import interval, p_value, resample
from tadbench.harness.metrics.matching import Matching
from tadbench.harness.metrics.proposals import recall
from tadbench.harness.metrics.protocols import PROTOCOLS, Thresholds, choose, parse_thresholds
from tadbench.harness.metrics.scoring import summarise
from tadbench.harness.runs.folder import Run
from tadbench.reports.pages.comparison import comparison_page
from tadbench.reports.render.page import write_page
from tadbench.reports.results import Comparison, Difference, Effort, Entry, Results

from .metrics.timelines import contested_timelines
from .reporting import check_report_folder

Files = Mapping[float | None, SegmentsLike]
"""A method's file for each threshold; the one under None serves all the others."""

_RECALLS = np.linspace(0, 1, 101)


def compare(
    methods: Mapping[str, "SegmentsLike | Files"],
    truth: TruthLike,
    out: PathLike | None = None,
    *,
    subset: str | None = None,
    protocol: str | None = None,
    tiou: Thresholds = None,
    classes: ClassList = None,
    classes_of: Mapping[str, ClassList] | None = None,
    exclude: VideoList = None,
    fps: Rates = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Rank methods, test their differences, and write `out/report.html` if `out` is given.

    `methods` maps each name to its detections, to a run folder, or to a mapping from tIoU to detections where the
    authors released one file for each. `classes_of` gives a method its own class list.
    The other options are those of `evaluate`.
    """
    labels, classes_of = read_truth(truth, fps), classes_of or {}
    rules = choose("protocol", protocol or labels.protocol, PROTOCOLS)
    files: dict[str, Files] = {name: own if isinstance(own, Mapping) else {None: own} for name, own in methods.items()}
    if not files or classes_of.keys() - files.keys():
        raise InputError(f"Give at least one method, and --classes only for those given ({some(files)}).")
    if out:
        check_report_folder(Path(out))
    folders = {name: Path(str(own[None])) for name, own in files.items() if _is_folder(own.get(None))}
    runs = {name: Run(folder).results() for name, folder in folders.items()}
    for name, results in runs.items():
        if not results.detection:
            raise InputError(f"{folders[name]} is a run with no classes, and so has no detections to compare.")
        files[name] = {**files[name], None: folders[name] / "detections.json"}
    if not subset and (folded := [files[name][None] for name, results in runs.items() if results.fold_column]):
        labels = labels.pooled(video for source in folded for video in read_segments(source).videos)
    thresholds, common = _thresholds(
        files, parse_thresholds(tiou, BENCHMARKS[labels.benchmark].thresholds), tiou is None
    )
    main = min(common, key=lambda level: abs(level - 0.5))
    excluded = read_video_list(exclude)
    matchings: dict[str, dict[float, Matching]] = {name: {} for name in files}
    for name, own in files.items():
        for key, source in own.items():
            if levels := [level for level in thresholds if level == key or (key is None and level not in own)]:
                ids = classes_of.get(name, classes)
                aligned = align(
                    source, labels, subset=subset, classes=ids, exclude=excluded, ignore_unknown=rules.lenient
                )
                matchings[name] |= dict.fromkeys(levels, Matching(aligned, rules, levels))
    every = list(dict.fromkeys(matching for own in matchings.values() for matching in own.values()))
    if len(subsets := {matching.aligned.subset for matching in every}) > 1:
        raise InputError(f"The files are about different subsets: {some(sorted(subsets))}. Pass --subset.")
    at_main = {name: Matching(matchings[name][main].aligned, rules, [main]) for name in files}
    entries = {name: _entry(name, files[name], matchings[name], at_main[name], thresholds, common) for name in files}
    for name, results in runs.items():
        entries[name].effort, entries[name].files = _effort(results), [folders[name].absolute().name]
    if bootstrap:
        samples = dict(zip(every, resample(every, bootstrap, seed), strict=True))
        draws = {
            name: np.mean([samples[own[level]][:, own[level].thresholds.index(level)] for level in common], axis=0)
            for name, own in matchings.items()
        }
        for name, entry in entries.items():
            entry.interval = interval(draws[name], entry.mean)
            others = (other for other in entries.values() if other is not entry)
            entry.over = {o.name: _difference(draws[name] - draws[o.name], entry.mean - o.mean) for o in others}
    ranked = sorted(entries.values(), key=lambda entry: -entry.mean)
    comparison = Comparison(
        synthetic=any(matching.aligned.synthetic for matching in every),
        truth=Path(labels.source).absolute().name,
        subset=subsets.pop(),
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
        write_page(comparison_page(comparison), Path(out), {"comparison.json": comparison})
    return comparison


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
    name: str,
    files: Files,
    matchings: dict[float, Matching],
    main: Matching,
    thresholds: list[float],
    common: list[float],
) -> Entry:
    scores = {level: float(own.table[own.thresholds.index(level)].mean()) for level, own in matchings.items()}
    return Entry(
        name=name,
        files=[Path(describe(source)).name for source in files.values()],
        mAP=[scores.get(level) for level in thresholds],
        mean=float(np.mean([scores[level] for level in common])),
        interval=None,
        over={},
        by_protocol={
            key: float(Matching(main.aligned, own, main.thresholds).table.mean()) for key, own in PROTOCOLS.items()
        },
        scores=summarise(main, diagnose=True),
        precision=main.precision_curve(0, _RECALLS).tolist(),
        proposals=recall(main.aligned.found, main.aligned.truth),
    )


def _difference(draws: Floats, lead: float) -> Difference:
    return Difference(lead, interval(draws, lead, lowest=-1), p_value(draws, lead))
