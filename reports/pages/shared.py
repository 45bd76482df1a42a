"""The tables and plots that both kinds of report have."""

from collections.abc import Mapping, Sequence
from functools import partial

from tadbench.reports.render import figures
from tadbench.reports.render.figures import Curve, Palette, Panel, Plot
from tadbench.reports.render.tables import Rows, Table, mean_of, number, percent
from tadbench.reports.scores import DetectionScores, Diagnosis

Seeds = Mapping[str, Sequence[DetectionScores]]


def level(threshold: float) -> str:
    """A tIoU as people write it."""
    return f"{round(threshold, 6):g}"


def in_percent(values: Sequence[float]) -> list[float]:
    """Fractions as percentages, for a plot."""
    return [100 * value for value in values]


def per_class(
    name: str,
    caption: str,
    palette: Palette,
    methods: Seeds,
    threshold: float,
    published: Mapping[str, dict[str, float]],
) -> list[Plot | Table]:
    """Each class's AP as a plot, and as a folded table. `published` holds percentages by method and class."""
    classes = list(dict.fromkeys(label for seeds in methods.values() for label in seeds[0].AP))
    ours = {
        method: [mean_of([scores.class_at(label, threshold) for scores in seeds]) for label in classes]
        for method, seeds in methods.items()
    }
    theirs = {method: [number(own.get(label), ".1f") for label in classes] for method, own in published.items()}
    curves = [
        Curve(method, [], [float("nan") if cell.value is None else cell.value for cell in cells], group is theirs)
        for group in (ours, theirs)
        for method, cells in group.items()
    ]
    rows = list(zip(classes, *ours.values(), *theirs.values(), strict=True))
    columns = ["Class", *ours, *(f"{method} (published)" for method in theirs)]
    label = f"AP at tIoU {level(threshold)} (%)"
    return [
        Plot(name, caption, partial(figures.per_class, palette, classes, curves, label)),
        Table(f"{name}-values", f"{label}, class by class.", columns, rows, folded=True),
    ]


def diagnosis(palette: Palette, methods: Mapping[str, Diagnosis]) -> list[Plot | Table]:
    """False positives by kind, and misses by length."""
    first = next(iter(methods.values()))
    kinds, at = [mistake.kind for mistake in first.false_positives], level(first.threshold)
    shares, gains = [], []
    for name, own in methods.items():
        total = max(sum(group.instances for group in own.misses), 1)
        shares.append(Curve(name, [], [100 * mistake.among_top / total for mistake in own.false_positives]))
        gains.append(Curve(name, [], [100 * mistake.mAP_gain for mistake in own.false_positives]))
    panels = (
        Panel(shares, "Per 100 instances", "", "Among the top-ranked"),
        Panel(gains, "mAP points", "", "Gain if removed"),
    )
    caption = f"False positives at tIoU {at}. The top-ranked detections of a class are as many as it has instances."
    mistakes: Rows = [
        [name, mistake.kind, number(mistake.count), number(mistake.among_top), percent(mistake.mAP_gain, ".2f")]
        for name, own in methods.items()
        for mistake in own.false_positives
    ]
    misses: Rows = [
        [
            group.seconds,
            number(group.instances),
            *(percent(o.misses[row].missed / group.instances) for o in methods.values()),
        ]
        for row, group in enumerate(first.misses)
        if group.instances
    ]
    return [
        Plot("false-positives", caption, partial(figures.bars, palette, kinds, *panels)),
        Table(
            "false-positives-values",
            f"False positives at tIoU {at}, by kind.",
            ["Method", "Kind", "All", "Top-ranked", "mAP gain"],
            mistakes,
            folded=True,
        ),
        Table("misses", f"Instances missed at tIoU {at} (%), by length.", ["Seconds", "Instances", *methods], misses),
    ]


def audit(methods: Mapping[str, DetectionScores]) -> Table | str:
    """What the audit noticed. A finding that several methods share stands once."""
    sharing: dict[tuple[str, str], list[str]] = {}
    for name, scores in methods.items():
        for finding in scores.audit:
            sharing.setdefault((finding.code, finding.message), []).append(name)
    rows = [
        ["all" if len(names) == len(methods) > 1 else ", ".join(names), code, message]
        for (code, message), names in sharing.items()
    ]
    if not rows:
        return "The audit found nothing to remark on."
    return Table("audit", "The audit. It changes no value.", ["Method", "Code", "Finding"], rows)
