"""The tables and plots that both kinds of report have."""

from collections.abc import Mapping, Sequence
from functools import partial

from tadbench.reports.render import figures
from tadbench.reports.render.figures import Curve, Palette, Panel, Plot
from tadbench.reports.render.tables import Cell, Rows, Table, mean_of, number, percent
from tadbench.reports.scores import CHARACTERISTICS, DetectionScores, Diagnosis, shared_findings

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
    """False positives by kind; and misses and sensitivity by what the instances are like."""
    first = next(iter(methods.values()))
    kinds, levels = [mistake.kind for mistake in first.false_positives], first.thresholds or [first.threshold]
    at = " to ".join(dict.fromkeys(map(level, (levels[0], levels[-1]))))
    among, gain = ("In the best 10 G", "mAP_N gain") if first.top_ranked else ("All", "mAP gain")
    shares, gains = [], []
    for name, own in methods.items():
        total = max(sum(group.instances for group in own.misses), 1)
        shares.append(Curve(name, [], [100 * mistake.among_top / total for mistake in own.false_positives]))
        gains.append(Curve(name, [], [100 * mistake.mAP_gain for mistake in own.false_positives]))
    panels = (
        Panel(shares, "Per 100 instances", "", "Among the top-ranked"),
        Panel(gains, f"{gain} (points)", "", "Gain if removed"),
    )
    caption = f"False positives at tIoU {at}. The top-ranked detections of a class are as many as it has instances, G."
    if first.N:
        caption += f" mAP_N is DETAD's mAP as if each class had N = {first.N:.1f} instances."
    mistakes: Rows = [
        [name, mistake.kind, number(mistake.count), number(mistake.among_top), percent(mistake.mAP_gain, ".2f")]
        for name, own in methods.items()
        for mistake in own.false_positives
    ]
    columns = ["Method", "Kind", among, "Top-ranked", gain]
    return [
        Plot("false-positives", caption, partial(figures.bars, palette, kinds, *panels)),
        Table("false-positives-values", f"False positives at tIoU {at}, by kind.", columns, mistakes, folded=True),
        *(_detad(methods, at) if first.top_ranked else [_misses_by_length(methods, at)]),
    ]


def _detad(methods: Mapping[str, Diagnosis], at: str) -> list[Table]:
    profile: Rows = []
    for name, own in methods.items():
        assert own.top_ranked
        shares = {"hit": own.top_ranked.hits} | {mistake.kind: mistake.profile for mistake in own.false_positives}
        profile += [[name, kind, *map(percent, values)] for kind, values in shares.items()]
    misses: Rows = []
    sensitivity: Rows = [["all", "", "", *(percent(own.average_mAP_N) for own in methods.values())]]
    for key in next(iter(methods.values())).buckets:
        for buckets in zip(*(own.buckets[key] for own in methods.values()), strict=True):
            if buckets[0].instances:
                about: list[Cell | str] = [CHARACTERISTICS[key], buckets[0].range, number(buckets[0].instances)]
                misses.append([*about, *(percent(own.miss_rate) for own in buckets)])
                sensitivity.append([*about, *(percent(own.mAP_N) for own in buckets)])
    columns, slices = ["By", "Range", "Instances", *methods], ["Method", "Kind", *(f"{g}G" for g in range(1, 11))]
    return [
        Table(
            "profile",
            "Each kind's share (%) of each class's first G detections, its second G, and so on.",
            slices,
            profile,
            folded=True,
        ),
        Table("misses", f"Instances missed at tIoU {at} (%).", columns, misses),
        Table("sensitivity", f"mAP_N (%) at tIoU {at} on each range's instances alone.", columns, sensitivity),
    ]


def _misses_by_length(methods: Mapping[str, Diagnosis], at: str) -> Table:
    """All that a run of release 0.1.0 has."""
    rows: Rows = [
        [groups[0].seconds, number(groups[0].instances), *(percent(own.missed / own.instances) for own in groups)]
        for groups in zip(*(own.misses for own in methods.values()), strict=True)
        if groups[0].instances
    ]
    return Table("misses", f"Instances missed at tIoU {at} (%), by length.", ["Seconds", "Instances", *methods], rows)


def audit(methods: Mapping[str, DetectionScores]) -> Table | str:
    """What the audit noticed. A finding that several methods share stands once."""
    rows = [[names, finding.code, finding.message] for names, finding in shared_findings(methods)]
    if not rows:
        return "The audit found nothing to remark on."
    return Table("audit", "The audit. It changes no value.", ["Method", "Code", "Finding"], rows)
