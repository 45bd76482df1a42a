"""The comparison report."""

from functools import partial

from tadbench.reports.render import figures
from tadbench.reports.render.figures import Curve, Palette, Panel, Plot
from tadbench.reports.render.page import Block, Generated, Items, Page, Section
from tadbench.reports.render.tables import Cell, Rows, Table, between, giga, number, percent
from tadbench.reports.results import Comparison
from tadbench.reports.scores import p_text

from . import shared
from .shared import in_percent, level


def comparison_page(comparison: Comparison) -> Page:
    """Lay out a comparison."""
    methods, at = comparison.methods, level(comparison.main_threshold)
    palette = Palette([entry.name for entry in methods])
    scores = {entry.name: entry.scores for entry in methods}
    seeds = {name: [own] for name, own in scores.items()}
    protocols = Table(
        "protocols",
        f"mAP (%) at tIoU {at}: the same files under each protocol.",
        ["Method", *methods[0].by_protocol],
        [[entry.name, *(percent(value, ".2f") for value in entry.by_protocol.values())] for entry in methods],
    )
    colours = {entry.name: palette(entry.name)["color"] for entry in methods}
    caption = (
        "The video's first instances, and each method's top-scored detections: as many as the whole video has "
        "instances. A hollow one has a class that the truth here lacks."
    )
    timelines: list[Block] = [
        Plot(f"timeline-{count}", caption, partial(figures.timeline, shown, colours))
        for count, shown in enumerate(comparison.timelines, 1)
    ]
    classes = shared.per_class("per-class", f"AP at tIoU {at}.", palette, seeds, comparison.main_threshold, {})
    diagnoses = {name: own.diagnosis for name, own in scores.items() if own.diagnosis}
    efforts = _efforts(comparison, palette)
    sections = [
        Section("Ranking", "Ranking", _ranking(comparison)),
        *[Section("Accuracy against cost and speed", "Cost", efforts)] * bool(efforts),
        Section("Under each protocol", "Protocols", [protocols]),
        Section("Curves", "Curves", _curves(comparison, palette)),
        Section("Class by class", "Classes", [*classes]),
        Section("Error diagnosis", "Errors", [*shared.diagnosis(palette, diagnoses)]),
        Section("Audit", "Audit", [shared.audit(scores)]),
        Section("Where the methods differ most", "Timelines", timelines),
    ]
    for section in sections if comparison.synthetic else ():
        section.blocks = [Generated(block) if isinstance(block, Table | Plot) else block for block in section.blocks]
    return Page(
        "Comparison of methods" if efforts else "Comparison of result files",
        f"Labels: {comparison.truth}, subset {comparison.subset}: {comparison.labels}. "
        + f"Task: {comparison.task}. " * bool(comparison.task)
        + f"Protocol: {comparison.protocol}.",
        ["These files are about generated data. No figure here is a benchmark result."] * comparison.synthetic,
        [],
        sections,
    )


def _ranking(comparison: Comparison) -> list[Block]:
    methods, ranked_on = comparison.methods, ", ".join(map(level, comparison.ranked_on))
    kits = [entry.official for entry in methods if entry.official and entry.official.protocol != comparison.protocol]
    rows: Rows = [
        [number(rank), entry.name, *map(percent, entry.mAP), percent(entry.mean), between(entry.interval)]
        for rank, entry in enumerate(methods, 1)
    ]
    for row, kit in zip(rows, kits, strict=False):
        row.append(percent(kit.average_mAP))
    columns = [
        "Rank",
        "Method",
        *map(level, comparison.thresholds),
        "Mean",
        "95% interval",
        *["Official kit"] * bool(kits),
    ]
    reasons = [f"{entry.name}: {entry.official.why}" for entry in methods if entry.official and entry.official.why]
    blocks: list[Block] = [
        Table("ranking", f"mAP (%) at each tIoU, ranked by the mean over {ranked_on}.", columns, rows),
        *[Items(reasons)] * bool(reasons),
        *(finding.message for finding in methods[0].scores.audit if finding.code == "too_few_videos"),
    ]
    pairs: Rows = [
        [
            entry.name,
            other.name,
            percent(difference.lead, "+.1f"),
            between(difference.interval),
            Cell(p_text(difference.p_value), difference.p_value, style="number"),
            "yes" if difference.p_value < 0.05 else "no",
        ]
        for rank, entry in enumerate(methods, 1)
        for other in methods[rank:]
        if (difference := entry.over.get(other.name))
    ]
    if pairs:
        caption = "Differences in the mean, by a paired permutation test over the videos."
        caption += f" Each p is corrected for the {len(pairs)} pairs (Holm); the intervals are not." * (len(pairs) > 1)
        blocks.append(
            Table("differences", caption, ["Method", "Against", "Lead", "95% interval", "p", "p < 0.05"], pairs)
        )
    files = [[entry.name, ", ".join(entry.files)] for entry in methods]
    return [*blocks, Table("files", "The files.", ["Method", "Files"], files, folded=True)]


def _efforts(comparison: Comparison, palette: Palette) -> list[Block]:
    """Only a run folder knows what its detections cost."""
    runs = [(entry, entry.effort) for entry in comparison.methods if entry.effort]
    if not runs:
        return []
    score = f"Mean mAP over tIoU {', '.join(map(level, comparison.ranked_on))},"
    by_cost = [Curve(e.name, [own.multiply_adds / 1e9], [100 * e.mean]) for e, own in runs if own.multiply_adds]
    by_speed = [Curve(entry.name, [own.fps], [100 * entry.mean]) for entry, own in runs if own.fps]
    axes = ((by_cost, "Billions of multiply-adds"), (by_speed, "Frames a second"))
    panels = [
        Panel(curves, title, "Mean mAP (%)", log=_spans_decades(curves), amounts=True)
        for curves, title in axes
        if curves
    ]
    rows: Rows = [
        [
            e.name,
            percent(e.mean),
            giga([own.multiply_adds]),
            number(own.fps),
            number(own.peak_memory_mb),
            number(own.test_videos),
            own.input,
            own.counted,
        ]
        for e, own in runs
    ]
    columns = [
        "Method",
        "Mean mAP (%)",
        "Multiply-adds (G)",
        "Frames a second",
        "Peak memory (MB)",
        "Test videos",
        "Input",
        "Counted as",
    ]
    machines = {own.hardware: [e.name for e, other in runs if other.hardware == own.hardware] for _, own in runs}
    where = "; ".join(hardware + f" ({', '.join(names)})" * (len(machines) > 1) for hardware, names in machines.items())
    notes = {
        "The runs were timed on different machines, so their speeds cannot be compared.": len(machines) > 1,
        "The runs were tested on different videos, so their multiply-adds cannot be compared.": len(
            {own.test_videos for _, own in runs}
        )
        > 1,
        "A run on features leaves out the cost of extracting them.": any(own.input == "features" for _, own in runs),
        "A run in which torch did no counted work has no point in the plot of multiply-adds.": len(by_cost) < len(runs),
    }
    caption = f"{score} against the multiply-adds over the test videos, and against speed."
    return [
        *[Plot("accuracy-against-cost", caption, partial(figures.lines, palette, *panels))] * bool(panels),
        Table("cost-and-speed", f"Each run's cost and speed, on {where}.", columns, rows),
        *(text for text, applies in notes.items() if applies),
    ]


def _spans_decades(curves: list[Curve]) -> bool:
    return max(curve.x[0] for curve in curves) > 10 * min(curve.x[0] for curve in curves)


def _curves(comparison: Comparison, palette: Palette) -> list[Block]:
    by_tiou, precision, by_number, recall = [], [], [], []
    for entry in comparison.methods:
        points = [(x, 100 * y) for x, y in zip(comparison.thresholds, entry.mAP, strict=True) if y is not None]
        at_an = entry.proposals.recall_at_AN
        by_tiou.append(Curve(entry.name, [x for x, _ in points], [y for _, y in points]))
        precision.append(Curve(entry.name, in_percent(comparison.recalls), in_percent(entry.precision)))
        by_number.append(Curve(entry.name, entry.proposals.AN, in_percent(entry.proposals.AR)))
        recall.append(Curve(entry.name, at_an.thresholds, in_percent(at_an.recall)))
    detection = Panel(by_tiou, "tIoU", "mAP (%)"), Panel(precision, "Recall (%)", "Precision (%)")
    proposals = (
        Panel(by_number, "Average number a video (AN)", "Average recall (%)"),
        Panel(recall, "tIoU", "Recall (%)"),
    )
    at = level(comparison.main_threshold)
    return [
        Plot(
            "map-and-precision",
            f"mAP against tIoU; and precision against recall at tIoU {at}, interpolated and averaged over the classes.",
            partial(figures.lines, palette, *detection),
        ),
        Plot(
            "recall",
            "The detections as class-blind proposals (activitynet protocol): AR against AN, and recall at AN 100.",
            partial(figures.lines, palette, *proposals),
        ),
    ]
