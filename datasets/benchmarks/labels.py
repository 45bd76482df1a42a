"""Recognising whose labels a file or folder holds, and reading them."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike, as_text, find, is_json, read_utf8
from tadbench.datasets.formats import json_labels, table_labels
from tadbench.datasets.formats.sheets import Sheet, read_frame
from tadbench.datasets.formats.side_files import Rates, read_rates
from tadbench.datasets.formats.table_labels import NUMBERS, TEXTS
from tadbench.datasets.names import match_videos
from tadbench.datasets.truth import Truth

from . import BENCHMARKS, custom

if TYPE_CHECKING:
    import pandas as pd

TruthLike: TypeAlias = "PathLike | pd.DataFrame | Truth"


def read_truth(source: TruthLike, fps: Rates = None) -> Truth:
    """Read labels from a THUMOS14 folder, an ActivityNet-style JSON, the MPII, DAPs or a custom CSV, or a DataFrame.

    `fps` is one frame rate for all videos, or a file or mapping with one for each. It replaces the labels' own.
    """
    if isinstance(source, Truth):
        truth = source
    elif isinstance(source, str | os.PathLike):
        truth = _read_folder(Path(source)) if Path(source).is_dir() else _read_file(Path(source))
    else:
        truth = table_labels.read_labels(read_frame(source, TEXTS, NUMBERS, ["subset"]), custom.BENCHMARK.name)
    if fps is None:
        return truth
    given = dict.fromkeys(truth.videos, float(fps)) if isinstance(fps, int | float | np.number) else read_rates(fps)
    if not all(0 < rate < 1e6 for rate in given.values()):
        raise InputError(f"--fps {fps}: every frame rate must be a number above 0.")
    rates = dict(zip(match_videos(given, truth.spans.videos), given.values(), strict=True))
    return BENCHMARKS[truth.benchmark].at_rates(truth, rates)


def _read_folder(folder: Path) -> Truth:
    """The benchmark whose label file is nearest decides; of two as near, the later in the list."""
    found = [
        ((preference, len(path.parts)), benchmark)
        for benchmark in reversed(BENCHMARKS.values())
        for preference, pattern in enumerate(benchmark.label_files)
        for path in find(folder, pattern)
    ]
    if not found:
        raise InputError(
            f"{folder} holds no label file, such as BaseballPitch_test.txt or annotations.csv (docs/datasets.md)."
        )
    return min(found, key=lambda pair: pair[0])[1].find_labels(folder)


def _read_file(path: Path) -> Truth:
    content, benchmarks = read_utf8(path), BENCHMARKS.values()
    if is_json(content):
        truth = json_labels.read_labels(path, content, "")
        return replace(truth, benchmark=next(own.name for own in benchmarks if own.knows_ids(truth.videos)))
    layouts = [layout for own in benchmarks for layout in own.table_layouts]
    sheet = Sheet(path, as_text(path, content), TEXTS + NUMBERS, layouts)
    return next(truth for own in benchmarks if (truth := own.read_table(sheet)))
