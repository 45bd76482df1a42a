"""The paper's Tables 2 to 5 and Figs. 3 and 4. Only runs on a benchmark's own test set meet published figures."""

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.reports.render import figures
from tadbench.reports.render.figures import Curve, Palette, Panel, Plot
from tadbench.reports.render.page import Block
from tadbench.reports.render.tables import Cell, Rows, Table, between, giga, mean_of, number, percent
from tadbench.reports.results import THE_PAPER, Published
from tadbench.reports.scores import position

from . import shared
from .groups import Group, data_title
from .shared import in_percent, level

Figures = Sequence[Published]
_LACKING = "Our copy of the paper has no tables, so its own row stays empty unless --paper-tables supplies it."


def _beside(groups: Sequence[Group], published: Figures, *metrics: str) -> list[Published]:
    """The published figures that may stand beside these runs."""
    run = groups[0].first
    if run.synthetic or not run.comparable:
        return []
    return [row for row in published if row.metric.startswith(metrics) and row.dataset in (run.dataset, *run.transfer)]


def _source(row: Published) -> Cell:
    """A link for "github.com/owner/name : path" and for a web address; plain text for anything else."""
    if found := re.fullmatch(r"github\.com/([\w.-]+/([\w.-]+)) : (.+)", row.source):
        return Cell(
            f"published: {figures.shorten(found[2], 17)}", link=f"https://github.com/{found[1]}/blob/HEAD/{found[3]}"
        )
    if found := re.match(r"https?://([^\s/]+)\S*", row.source):
        return Cell(f"published: {found[1]}", link=found[0])
    return Cell(f"published: {row.source}")


def _input(group: Group) -> str:
    return "RGB" if group.first.input == "video" else group.first.input


def _origin(group: Group) -> str:
    notes = [f"{len(group.runs)} seeds"] * (len(group.runs) > 1) + ["incomplete"] * any(
        r.unreadable for r in group.runs
    )
    return ", ".join(
        [
            "measured",
            *notes,
            *["supplied weights"] * bool(group.first.supplied_weights),
            *["outside video scores"] * bool(group.first.fused_video_scores),
        ]
    )


def _sources(name: str, rows: Figures) -> list[Block]:
    listed: Rows = [
        [
            row.method,
            row.metric,
            number(row.at, "g"),
            number(row.value, "g"),
            row.input,
            row.split,
            row.note,
            _source(row),
        ]
        for row in rows
    ]
    columns = ["Method", "Metric", "At", "Value", "Input", "Split", "Note", "Source"]
    return (
        [Table(f"{name}-published", "The published points, with their sources.", columns, listed, folded=True)]
        if rows
        else []
    )


def detection_table(
    name: str, heading: str, groups: Sequence[Group], published: Figures, papers: Sequence[float] = ()
) -> list[Block]:
    """mAP at each threshold, and over all. A table of the paper shows only the `papers` thresholds, and has its row."""
    run, theirs = groups[0].first, _beside(groups, published, "mAP")
    assert run.detection
    thresholds = papers or run.detection.thresholds
    test_set = BENCHMARKS[run.dataset].test_set if run.dataset in BENCHMARKS else None
    compared = run.comparable and not run.synthetic
    rows: Rows = []
    for group in groups:
        for method, seeds in group.methods().items():
            if scores := [seed.detection for seed in seeds if seed.detection]:
                is_oracle = method == "oracle" + group.suffix
                interval = scores[0].intervals.average_mAP if scores[0].intervals and len(scores) == 1 else None
                values = [mean_of([own.at(threshold) for own in scores]) for threshold in thresholds]
                values += [mean_of([own.average_mAP for own in scores]), between(interval)]
                about = ["labels" if is_oracle else _input(group), test_set.subset if test_set else ""]
                origin = (
                    _origin(group)
                    if method == group.name
                    else "a ceiling: reads the labels"
                    if is_oracle
                    else "measured"
                )
                rows.append([method, *values, *about * compared, origin])
                if (kits := [own.by_kit() for own in scores])[0] is not scores[0]:
                    values = [mean_of([own.at(threshold) for own in kits]) for threshold in thresholds]
                    values += [mean_of([own.average_mAP for own in kits]), between(None)]
                    rows.append([f"{method} (official kit)", *values, *about * compared, origin])
    ours = len(rows)
    methods: dict[tuple[str, str, str], list[Published]] = {}
    for row in theirs:
        if position(list(thresholds), row.at) is not None:
            methods.setdefault((row.method, row.split, row.source), []).append(row)
    if compared and papers and not any(method == THE_PAPER for method, _, _ in methods):
        rows.append([THE_PAPER, *[number(None)] * (len(thresholds) + 2), "", "", "not available"])
    for (method, split, _), own in sorted(methods.items(), key=lambda item: (item[0][0] != THE_PAPER, item[1][0].year)):
        values = [number(next((row.value for row in own if math.isclose(row.at, t)), None), "") for t in thresholds]
        title = f"{method}, {own[0].year}" if own[0].year else method
        rows.append([title, *values, number(None), number(None), own[0].input or "not stated", split, _source(own[0])])
    scored = run.detection.thresholds
    span = f"Mean, {level(scored[0])} to {level(scored[-1])}" if len(scored) > 1 else "Mean"
    columns = ["Method", *map(level, thresholds), span, "95% interval", *["Input", "Split"] * compared, "Source"]
    caption = f"{heading}mAP (%) at each tIoU on {data_title(run)}, under the {run.detection.protocol} protocol."
    blocks: list[Block] = [
        Table(name, caption, columns, rows, ours if compared else 0),
        *[_LACKING] * (compared and bool(papers)),
    ]
    for group in groups:
        blocks += _notes(name, group)
    return groups[0].mark(*blocks)


def _notes(name: str, group: Group) -> list[Block]:
    run = group.first
    blocks: list[Block] = []
    if run.detection and run.detection.official and run.detection.official.why:
        blocks.append(f"{group.name}: {run.detection.official.why}")
    if run.fused_video_scores:
        blocks.append(f"{group.name} takes its classes from outside video-level scores ({run.fused_video_scores}).")
    elif run.dataset in BENCHMARKS and BENCHMARKS[run.dataset].uses_video_scores:
        blocks.append(f"{group.name} uses no outside video-level class scores, though most published results do.")
    if run.folds:
        cells = [mean_of([seed.folds[fold] for seed in group.runs]) for fold in run.folds]
        mean = mean_of([float(np.mean(list(seed.folds.values()))) for seed in group.runs])
        left_out = f"{run.fold_column or 'person'}"
        caption = f"mAP (%) at tIoU 0.5 for each left-out {left_out}, and their mean. The table above pools the folds."
        across = Table(f"{name}-folds", caption, ["Method", *run.folds, "Mean of folds"], [[group.name, *cells, mean]])
        rows: Rows = [[fold, cell] for fold, cell in zip(["Mean of folds", *run.folds], [mean, *cells], strict=True)]
        blocks.append(
            across if len(cells) <= 10 else Table(across.name, caption, ["Left out", group.name], rows, folded=True)
        )
    return blocks


def transfer_table(groups: Sequence[Group], published: Figures) -> list[Block]:
    """Table 2."""
    names = ("thumos14", "activitynet")
    rows: Rows = []
    for group in groups:
        pairs = [[run.transfer[name] for run in group.runs] for name in names]
        parts = [
            values
            for own in pairs
            for values in zip(*((t.seen, t.unseen, t.seen - t.unseen) for t in own), strict=True)
        ]
        rows.append([group.name, *map(mean_of, parts), _origin(group)])
    theirs = _beside(groups, published, "AR@100 ")
    for method in dict.fromkeys(row.method for row in theirs):
        own = {(row.dataset, row.metric.split()[1]): row for row in theirs if row.method == method}
        cells = []
        for name in names:
            seen, unseen = (own[name, kind].value if (name, kind) in own else None for kind in ("seen", "unseen"))
            cells += [number(value, ".1f") for value in (seen, unseen, seen and unseen and seen - unseen)]
        rows.append([method, *cells, _source(next(iter(own.values())))])
    if groups[0].first.comparable and not groups[0].first.synthetic and THE_PAPER not in [row[0] for row in rows]:
        drops = [number(value, ".1f") for value in (None, None, 2.6, None, None, 4.8)]
        rows.append([THE_PAPER, *drops, Cell("published: 4.3.2", link="https://doi.org/10.1007/s11042-022-12720-7")])
    columns = [f"{title} {kind}" for title in ("THUMOS14", "ActivityNet") for kind in ("seen", "unseen", "lost")]
    caption = (
        f"Table 2. AR@100 (%) of the classifier's unrefined proposals on {data_title(groups[0].first)}, after training "
        "on the seen classes alone."
    )
    return groups[0].mark(Table("table-2", caption, ["Method", *columns, "Source"], rows))


def recall_figure(
    name: str, heading: str, groups: Sequence[Group], published: Figures, palette: Palette
) -> list[Block]:
    """Fig. 3. Beside published curves, the ablations are left to the table below it."""
    theirs = _beside(groups, published, "AR@AN", "recall@100")
    by_number, by_tiou = [], []
    rows: Rows = []
    for group in groups:
        for method, seeds in group.methods().items():
            scores = [seed.proposals for seed in seeds]
            values = [[s.AR_at.get("50") for s in scores], [s.AR_at.get("100") for s in scores]]
            rows.append([method, *map(mean_of, values), mean_of([s.recall_at_AN.at(0.5) for s in scores])])
            if method == group.name or not theirs:
                recall = np.mean([np.interp(scores[0].AN, s.AN, s.AR) for s in scores], axis=0).tolist()
                at_an = np.mean([s.recall_at_AN.recall for s in scores], axis=0).tolist()
                shown = [(x, 100 * y) for x, y in zip(scores[0].AN, recall, strict=True) if x >= 0.999]
                by_number.append(Curve(method, [x for x, _ in shown], [y for _, y in shown]))
                by_tiou.append(Curve(method, scores[0].recall_at_AN.thresholds, in_percent(at_an)))
    for metric, curves in (("AR@AN", by_number), ("recall@100", by_tiou)):
        for method in dict.fromkeys(row.method for row in theirs if row.metric == metric):
            points = sorted((row.at, row.value) for row in theirs if (row.method, row.metric) == (method, metric))
            curves.append(Curve(method, [x for x, _ in points], [y for _, y in points], published=True))
    panels = (
        Panel(by_number, "Average number of proposals (AN)", "Average recall (%)", "(a)", any(c.x for c in by_number)),
        Panel(by_tiou, "tIoU", "Recall at AN = 100 (%)", "(b)"),
    )
    run = groups[0].first
    caption = (
        f"{heading}Class-blind recall on {data_title(run)} (protocol: {run.proposals.protocol}): (a) AR against AN, "
        "and (b) recall against tIoU with at most 100 proposals a video on average."
    )
    columns = ["Method", "AR@50", "AR@100", "Recall@100 at tIoU 0.5"]
    table = Table(f"{name}-values", f"Class-blind recall (%) on {data_title(run)}.", columns, rows)
    plot = Plot(name, caption, partial(figures.lines, palette, *panels))
    return groups[0].mark(plot, table, *_sources(name, theirs))


def class_figure(name: str, heading: str, groups: Sequence[Group], published: Figures, palette: Palette) -> list[Block]:
    """Fig. 4."""
    rows = [row for row in _beside(groups, published, "AP:") if row.at == 0.5]
    theirs = {row.method: {r.metric[3:]: r.value for r in rows if r.method == row.method} for row in rows}
    ours = {group.name: [run.detection for run in group.runs if run.detection] for group in groups}
    caption = f"{heading}AP for each class of {data_title(groups[0].first)}."
    return groups[0].mark(*shared.per_class(name, caption, palette, ours, 0.5, theirs), *_sources(name, rows))


def headline(group: Group) -> list[tuple[str, str]]:
    """The figures to read first."""
    runs, tiles = group.runs, []
    if group.first.detection:
        tiles.append((mean_of([run.detection.at(0.5) for run in runs if run.detection]).text, "mAP at tIoU 0.5 (%)"))
    tiles.append((mean_of([run.proposals.recall_at_AN.at(0.5) for run in runs]).text, "Recall@100 at tIoU 0.5 (%)"))
    if (cost := group.first.cost) and cost.measured.Cdec:
        tiles.append((percent(cost.measured.Cour / cost.measured.Cdec).text, "Cour as a share of Cdec (%)"))
    elif group.first.multiply_adds:
        tiles.append((giga([run.multiply_adds for run in runs]).text, "Multiply-adds (G)"))
    if group.first.profile:
        tiles.append((mean_of([run.profile.fps for run in runs if run.profile], 1, ",.0f").text, "Frames a second"))
    return tiles
