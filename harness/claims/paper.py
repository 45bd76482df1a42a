"""Joining saved runs into one report. This needs no torch."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tadbench.baselines.cascade.recipe import FITTING
from tadbench.baselines.published import read_figures
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike, digest
from tadbench.harness.runs.folder import Run
from tadbench.reports.pages.reproduction import reproduction_page
from tadbench.reports.render.page import write_page
from tadbench.reports.results import Paper, Published, Results

from .verdicts import judge


def report(runs: PathLike | Iterable[PathLike], out: PathLike, *, paper_tables: PathLike | None = None) -> Paper:
    """Write `out/report.html` from the saved results of runs, with means and spreads over their seeds.

    `paper_tables` is a CSV of further published figures, such as the paper's own tables (docs/reports.md).
    """
    folders = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not folders:
        raise InputError("Name at least one run folder.")
    if Run(out).exists() and {Path(folder).resolve() for folder in folders} != {Path(out).resolve()}:
        raise InputError(f"--out {out} is a run folder with a report of its own. Name another folder.")
    paper = join([Run(folder).results() for folder in folders], Path(paper_tables) if paper_tables else None)
    write_page(reproduction_page(paper), Path(out), {"paper.json": paper}, is_run=Run(out).exists())
    return paper


def join(runs: Sequence[Results], paper_tables: Path | None = None) -> Paper:
    """Group the runs that differ only in their seed, find the figures to set beside them, and judge the claims."""
    seeds: dict[str, dict[int, Results]] = {}
    for run in runs:
        idle = ("device", "checkpoint_seconds", *FITTING)
        settings = {key: value for key, value in run.settings.items() if key not in idle}
        data = [run.dataset, run.synthetic, run.provenance.label_hashes, sorted(run.excluded), run.fused_video_scores]
        twin = seeds.setdefault(digest([data, run.name, settings]), {}).setdefault(run.provenance.seed, run)
        if (twin.detection, twin.proposals, twin.transfer) != (run.detection, run.proposals, run.transfer):
            raise InputError(
                f"Two runs of {run.name} on {run.dataset} have the seed {run.provenance.seed} and the same settings, "
                f"but other scores (of {twin.provenance.finished} and {run.provenance.finished}). Pass only one."
            )
    groups = [list(own.values()) for own in seeds.values()]
    datasets = {run.dataset for run in runs if run.comparable and not run.synthetic}
    figures = msgspec.convert(read_figures() + (read_figures(paper_tables) if paper_tables else []), list[Published])
    # A supplied figure replaces one of ours for the same method and metric.
    distinct = {
        (f.dataset, f.method, f.metric, f.at, f.split == "test" and f.dataset != "thumos14"): f for f in figures
    }
    published = [
        figure
        for figure in distinct.values()
        if ("generalization" if figure.metric.endswith("seen") else figure.dataset) in datasets
    ]
    return Paper(groups, published, judge(groups, published))
