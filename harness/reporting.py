"""Joining saved runs into one report. This needs no torch."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from tadbench.baselines.published import read_figures
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike, digest
from tadbench.reports.pages.method import method_page
from tadbench.reports.pages.reproduction import reproduction_page
from tadbench.reports.render.page import write_page
from tadbench.reports.results import CASCADE, Paper, Published, Results

from .claims.verdicts import judge
from .runs.folder import Run, check_report_folder


def report(runs: PathLike | Iterable[PathLike], out: PathLike, *, paper_tables: PathLike | None = None) -> Paper:
    """Write `out/report.html` from the saved results of runs, with means and spreads over their seeds.

    `paper_tables` is a CSV of further published figures, such as the paper's own tables (docs/reports.md).
    """
    folders = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not folders:
        raise InputError("Name at least one run folder.")
    if {Path(folder).resolve() for folder in folders} != {Path(out).resolve()}:
        check_report_folder(Path(out))
    results = [run.results() for folder in map(Run, folders) for run in folder.seeds() or [folder]]
    paper = join(results, Path(paper_tables) if paper_tables else None)
    write_report(paper, Path(out), {"paper.json": paper})
    return paper


def write_report(paper: Paper, folder: Path, numbers: Mapping[str, object] = {}) -> None:
    """Write the paper's page if the cascade is among the runs, and otherwise one without it."""
    page = reproduction_page(paper) if paper.verdicts else method_page(paper)
    write_page(page, folder, numbers, is_run=Run(folder).exists())


def join(runs: Sequence[Results], paper_tables: Path | None = None) -> Paper:
    """Group the runs that differ only in their seed, find the figures to set beside them, and judge the claims."""
    seeds: dict[str, dict[int, Results]] = {}
    for run in runs:
        idle = ("device", "checkpoint_seconds", "detector.recompute")
        settings = {key: value for key, value in run.settings.items() if key not in idle}
        settings.setdefault("detector.accumulate", 1)  # Release 0.1.0 had no such key.
        data = [run.dataset, run.synthetic, run.provenance.label_hashes, sorted(run.excluded), run.fused_video_scores]
        data += [
            run.method,
            run.input,
            run.supplied_weights,
            run.provenance.code_hash,
            run.provenance.trained_code_hash,
        ]
        twin = seeds.setdefault(digest([data, run.name, settings]), {}).setdefault(run.provenance.seed, run)
        if (twin.detection, twin.proposals, twin.transfer) != (run.detection, run.proposals, run.transfer):
            raise InputError(
                f"Two runs of {run.name} on {run.dataset} have the seed {run.provenance.seed} and the same settings, "
                f"but other scores (of {twin.provenance.finished} and {run.provenance.finished}). Pass only one."
            )
    groups = [list(own.values()) for own in seeds.values()]
    real = [run for run in runs if run.comparable and not run.synthetic]
    datasets = {(run.dataset, False) for run in real} | {(name, True) for run in real for name in run.transfer}
    figures = msgspec.convert(read_figures() + (read_figures(paper_tables) if paper_tables else []), list[Published])
    # A supplied figure replaces one of ours for the same method and metric.
    held_back = {name for name, own in BENCHMARKS.items() if own.test_set and own.test_set.subset != "test"}
    distinct = {(f.dataset, f.method, f.metric, f.at, f.split == "test" and f.dataset in held_back): f for f in figures}
    published = [figure for figure in distinct.values() if (figure.dataset, figure.metric.endswith("seen")) in datasets]
    cascades = [runs for runs in groups if runs[0].method == CASCADE]
    return Paper(groups, published, judge(cascades, published) if cascades else [])
