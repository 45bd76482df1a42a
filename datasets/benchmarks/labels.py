"""Recognising whose labels a file or folder holds, and reading them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tadbench.datasets.errors import InputError, UnreadableVideo, some
from tadbench.datasets.files import Entries, PathLike, as_text, distinct, encoded, find, is_json, parse_json, read_utf8
from tadbench.datasets.formats import table_labels
from tadbench.datasets.formats.arrays import Arrays
from tadbench.datasets.formats.sheets import NoTable, Sheet
from tadbench.datasets.formats.side_files import Rates, read_rates
from tadbench.datasets.truth import Truth, joined

from . import BENCHMARKS, custom
from .specification import Benchmark

if TYPE_CHECKING:
    import pandas as pd

TruthLike: TypeAlias = "PathLike | pd.DataFrame | Mapping[str, Any] | Truth"


def read_truth(source: TruthLike, fps: Rates = None) -> Truth:
    """Read a benchmark's labels, a table or DataFrame, or a labelling tool's export (docs/formats.md).

    `fps` is one frame rate for all videos, or a file or mapping with one for each. It replaces the labels' own.
    """
    videos = None
    if isinstance(source, Truth):
        if fps is None:
            return source
        truth = source
    elif isinstance(source, Mapping) and "database" in source:
        truth = _recognised(_read_json(Path("The labels"), encoded(source)))
    elif not isinstance(source, str | os.PathLike):
        truth = _recognised(table_labels.read_labels(Arrays(source)))
    elif (path := Path(source)).is_dir():
        truth, videos = find_labels(_benchmark_in(path), path), path
    else:
        truth = read_file(path)
        videos = path.parent if BENCHMARKS[truth.benchmark].nominal_rate else None
    return in_seconds(truth, videos, {} if fps is None else read_rates(fps, truth.spans.videos))


def find_labels(benchmark: Benchmark, root: Path) -> Truth:
    """A benchmark's labels under a folder. Any that count frames still need `in_seconds`."""
    if truth := benchmark.find_labels(root):
        return truth
    paths = next(filter(None, (find(root, pattern) for pattern in benchmark.label_files)), None)
    if not paths:
        raise InputError(
            f"{root} holds no {benchmark.title} label file, such as {benchmark.example} (docs/datasets.md)."
        )
    return replace(joined(root, [read_file(path) for path in paths]), benchmark=benchmark.name)


def in_seconds(truth: Truth, folder: Path | None, given: Mapping[str, float]) -> Truth:
    """Labels with their frame rates: those given, else their own, else those of the videos in the folder."""
    benchmark = BENCHMARKS[truth.benchmark]
    rates = {**benchmark.known_rates(truth), **given}
    lacking = [video for video in truth.videos if video not in rates] if truth.in_frames else []
    rates = (_video_rates(folder, lacking) if folder and lacking else {}) | rates
    if benchmark.nominal_rate and not rates.keys() >= set(lacking):
        rates = dict.fromkeys(lacking, benchmark.nominal_rate) | rates
        truth = replace(truth, nominal_rate=benchmark.nominal_rate)
    elif truth.nominal_rate and given.keys() >= set(truth.videos):
        truth = replace(truth, nominal_rate=None)
    return truth.at_rates(rates)


def _video_rates(folder: Path, videos: list[str]) -> dict[str, float]:
    from tadbench.datasets.video.finding import find_videos
    from tadbench.datasets.video.frames import open_video  # Scoring starts faster without it.

    rates = {}
    for video, path in find_videos(folder, videos).items() if find_spec("av") else ():
        with suppress(UnreadableVideo):
            rates[video] = open_video(path).source_rate
    return rates


def _benchmark_in(folder: Path) -> Benchmark:
    """The benchmark whose label file is nearest decides."""
    paths = find(folder, "|".join(f"(?:{own})" for each in BENCHMARKS.values() for own in each.label_files))
    found = [
        ((preference, len(path.parts)), benchmark)
        for benchmark in reversed(BENCHMARKS.values())
        for preference, pattern in enumerate(benchmark.label_files)
        for path in paths
        if re.fullmatch(pattern, path.name, re.IGNORECASE)
    ]
    if not found and not custom.label_paths(folder):
        examples = some((own.example for own in BENCHMARKS.values()), len(BENCHMARKS))
        raise InputError(f"{folder} holds no label file, such as {examples} (docs/datasets.md).")
    return min(found, key=lambda pair: pair[0])[1] if found else custom.BENCHMARK


def read_file(path: Path) -> Truth:
    """Read one file, in whichever format it has. Labels that count frames still need `in_seconds`."""
    content = read_utf8(path)
    if is_json(content):
        return _recognised(_read_json(path, content))
    if re.match(rb"\s*<(\?xml|ANNOTATION_DOCUMENT)", content):
        from tadbench.datasets.formats import elan

        return elan.read_labels(path, content)
    return _recognised(_read_table(path, as_text(path, content)))


def _read_json(path: Path, content: memoryview) -> Truth:
    if re.match(rb"\s*\[", content):
        from tadbench.datasets.formats import label_studio

        return label_studio.read_json(path, content)
    top = distinct(path, parse_json(path, content, Entries))
    if {"metadata", "file", "attribute"} <= top.keys():
        from tadbench.datasets.formats import via

        return via.read_project(path, top)
    if "behaviors_conf" in top:
        raise InputError(f"{path} is a BORIS project. Export its aggregated events as CSV or TSV, and pass that.")
    return _first((own, own.read_json(path, top)) for own in reversed(BENCHMARKS.values()))


def _read_table(path: Path, text: str) -> Truth:
    from tadbench.datasets.formats import boris, elan_text, label_studio, via

    benchmarks = [*reversed(BENCHMARKS.values())]
    known = [*table_labels.COLUMNS, *boris.HEADINGS, *via.HEADINGS, *label_studio.HEADINGS]
    known += [heading for own in benchmarks for heading in own.table_headings]
    if elan_text.has_tier_columns(text) and (truth := elan_text.read_labels(path, text)):
        return truth
    try:
        sheet = Sheet(path, text, known)
    except NoTable as error:
        if truth := elan_text.read_labels(path, text):
            return truth
        if not text.strip():
            raise
        try:
            sheet = Sheet(path, text, known, [layout for own in benchmarks for layout in own.table_layouts])
        except NoTable:
            raise error from None
    if boris.is_export(sheet):
        return boris.read_labels(sheet)
    if sheet.has(*via.HEADINGS):
        return via.read_csv(sheet)
    if sheet.has(*label_studio.HEADINGS) and not sheet.has("start"):
        return label_studio.read_csv(sheet)
    return _first((own, own.read_table(sheet)) for own in [*benchmarks[1:], benchmarks[0]])


def _first(readings: Iterable[tuple[Benchmark, Truth | None]]) -> Truth:
    return next(replace(truth, benchmark=benchmark.name) for benchmark, truth in readings if truth)


def _recognised(truth: Truth) -> Truth:
    """Labels in a common layout are a benchmark's if they have its videos."""
    claims = ((own, own.recognise(truth)) for own in reversed(BENCHMARKS.values()))
    return next((replace(own, benchmark=benchmark.name) for benchmark, own in claims if own), truth)
