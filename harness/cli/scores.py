"""What `evaluate`, `recall` and `compare` print for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tadbench.datasets.errors import counted
from tadbench.reports.scores import CHARACTERISTICS, DetectionScores, Diagnosis, RecallScores, p_text, shared_findings

from .printing import audit, heading, levels, paragraph, percent, table

if TYPE_CHECKING:
    from tadbench.reports.results import Comparison


def detection(each: Sequence[DetectionScores], per_class: bool = False) -> None:
    """One file's scores under one protocol or several."""
    first, protocols = each[0], [scores.protocol for scores in each]
    title = f"{first.task + ' ' if first.task else ''}mAP (%) on subset {first.subset}, protocol {', '.join(protocols)}"
    heading(title[0].upper() + title[1:] if first.task else title, first.synthetic, first.labels)

    def row(name: str, values: Sequence[float]) -> list[str]:
        return [name, *map(percent, values[: len(first.thresholds)]), percent(sum(values) / len(values))]

    rows = [["tIoU", *levels(first.thresholds), "mean"] if first.thresholds else ["", "per frame"]]
    for scores in each:
        rows.append(row(scores.protocol, scores.mAP))
        if scores.intervals:
            ends = zip(*scores.intervals.mAP, scores.intervals.average_mAP, strict=True)
            rows += [[name, *map(percent, end)] for name, end in zip(("  95% from", "  95% to"), ends, strict=True)]
        rows += [row(f"  {name}", own) for name, own in scores.AP.items() if per_class]
    if first.official and first.official.protocol not in protocols:
        rows.append(row("official kit", first.official.mAP))
    table(rows)
    if first.official and first.official.why:
        paragraph(first.official.why)
        print()
    if recall := first.recall:
        rows = [[f"Recall@{k}", *map(percent, own), percent(sum(own) / len(own))] for k, own in recall.at.items()]
        table([["tIoU", *levels(recall.thresholds), "mean"], *rows])
    for scores in each:
        if scores.diagnosis:
            _diagnosis(scores.diagnosis, scores.protocol)
    audit(first.audit)
    print(end="\n" * bool(first.task and first.audit))


def _diagnosis(found: Diagnosis, protocol: str) -> None:
    assert found.top_ranked
    at = " to ".join(dict.fromkeys(levels([found.thresholds[0], found.thresholds[-1]])))
    paragraph(
        f"DETAD at tIoU {at} ({protocol}): mAP_N {percent(found.average_mAP_N)}, the mAP if each class had "
        f"N = {found.N:.1f} instances. On each class's best 10 G detections, where G is its number of instances, it is "
        f"{percent(found.top_ranked.average_mAP_N)}."
        + f" It leaves out {counted(found.left_out, 'instance')} of no length, or longer than the video."
        * (found.left_out > 0)
    )
    print()
    rows = [["Share (%) of each slice", *(f"{g}G" for g in range(1, 11)), "count", "mAP_N gain"]]
    rows.append(["hit", *(percent(own, 1) for own in found.top_ranked.hits), str(found.hits), "-"])
    rows += [
        [own.kind, *(percent(share, 1) for share in own.profile), str(own.count), percent(own.mAP_gain)]
        for own in found.false_positives
    ]
    table(rows)
    for name, buckets in found.buckets.items():
        cells = [
            [f"{b.name}: {b.range}", b.instances, b.missed, percent(b.miss_rate), percent(b.mAP_N)] for b in buckets
        ]
        table([[CHARACTERISTICS[name], "instances", "missed", "missed (%)", "mAP_N"], *cells])
    if "coverage" not in found.buckets:
        print("Coverage needs labels that give each video's duration.\n")


def proposals(scores: RecallScores) -> None:
    """One file's recall."""
    heading(f"Class-blind recall (%) on subset {scores.subset}, protocol {scores.protocol}", scores.synthetic)
    table([["AN", *scores.AR_at, "AUC"], ["AR", *map(percent, scores.AR_at.values()), f"{scores.AUC_percent:.2f}"]])
    curve = scores.recall_at_AN
    step = slice(1, None, 2) if len(curve.recall) > 10 else slice(None)
    table([["tIoU", *levels(curve.thresholds[step])], [f"recall@{curve.AN:g}", *map(percent, curve.recall[step])]])
    audit(scores.audit)


def comparison(compared: Comparison) -> None:
    """The ranking, the tests and the audit."""
    methods, task = compared.methods, f", task {compared.task}" * bool(compared.task)
    title = f"mAP (%) on subset {compared.subset}{task}, protocol {compared.protocol}"
    heading(title, compared.synthetic, compared.labels)
    kit = [entry.official for entry in methods if entry.official and entry.official.protocol != compared.protocol]
    rows = [["tIoU", *levels(compared.thresholds), "ranked by", "95% interval", *["official kit"] * bool(kit)]]
    for at, entry in enumerate(methods):
        values = [percent(value, 1) for value in (*entry.mAP, entry.mean)]
        rows.append(
            [entry.name, *values, _between(entry.interval), *(percent(own.average_mAP, 1) for own in kit[at : at + 1])]
        )
    table(rows)
    for entry in methods:
        if entry.official and entry.official.why:
            paragraph(f"{entry.name}: {entry.official.why}")
    print(end="\n" * any(own.why for own in kit))
    pairs = [
        [entry.name, other.name, f"{100 * own.lead:+.1f}", _between(own.interval), p_text(own.p_value)]
        for rank, entry in enumerate(methods, 1)
        for other in methods[rank:]
        if (own := entry.over.get(other.name))
    ]
    if pairs:
        table([["Method", "against", "lead", "95% interval", "p" + " (Holm)" * (len(pairs) > 1)], *pairs], 2)
    if efforts := [(entry.name, entry.effort) for entry in methods if entry.effort]:
        spent = [[name, f"{own.multiply_adds or 0:,}", f"{own.fps:,.0f}" if own.fps else "-"] for name, own in efforts]
        table([["Run", "multiply-adds", "frames/s"], *spent])
    for names, finding in shared_findings({entry.name: entry.scores for entry in methods}):
        paragraph(f"[{finding.code}] {names}: {finding.message}")


def _between(interval: tuple[float, float] | None) -> str:
    return " to ".join(percent(end, 1) for end in interval or ()) or "-"
