"""The score of a benchmark's own kit, beside the one that today's papers print."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.segments import Floats
from tadbench.reports.scores import Official

from .matching import Matching
from .protocols import PROTOCOLS, Protocol

_INTERPOLATION = "it does not interpolate precision"
_ENDS = "it puts the ends of reversed segments in order"
_TIES = "it ranks equal scores in another order"
_CLAIMS = "it gives each instance its tightest detection above the threshold, whatever the score"
_AMBIGUOUS = "it leaves out unmatched detections on Ambiguous spans"


def official_scores(scored: Sequence[tuple[Matching, float]]) -> Official | None:
    """The kit's mAP for each matching at a threshold; None where the benchmark has only one score."""
    first = scored[0][0]
    if not (name := BENCHMARKS[first.aligned.truth.benchmark].official_protocol):
        return None
    kits = {own: own if own.protocol.name == name else _under(own, PROTOCOLS[name]) for own in dict(scored)}
    places = [(own, own.thresholds.index(level)) for own, level in scored]
    columns = [dict(zip(kits[own].classes, kits[own].table[at].tolist(), strict=True)) for own, at in places]
    means = [float(kits[own].table[at].mean()) for own, at in places]
    gaps, why = np.subtract(means, [own.table[at].mean() for own, at in places]), ""
    if abs(gaps).max() >= 5e-5:
        steps = {own: _steps(own, kit) for own, kit in kits.items()}
        cause = max(steps[first], key=lambda cause: sum(steps[own][cause][at] for own, at in places) * gaps.mean())
        lacking = "; these labels have none of the Ambiguous spans that it skips" * (
            not len(first.aligned.truth.ambiguous)
        )
        amount = f"{100 * abs(gaps.mean()):.2f} {'lower' if gaps.mean() < 0 else 'higher'}"
        why = f"The official kit scores {amount}, chiefly because {cause}{lacking}."
    ap = {label: [column[label] for column in columns] for label in columns[0]}
    return Official(name, means, float(np.mean(means)), ap, why)


def _under(matching: Matching, protocol: Protocol) -> Matching:
    return Matching(matching.aligned, protocol, matching.thresholds)


def _steps(today: Matching, kit: Matching) -> dict[str, Floats]:
    """Go from today's mAP at each threshold to the kit's, a rule at a time, and give what each rule adds."""
    ordered = today if kit.found is today.found else _under(today, replace(today.protocol, orders_ends=True))
    ranked = ordered if kit.order is today.order else _under(today, replace(ordered.protocol, later_wins_ties=False))
    stages = {
        cause: [own.average_precision(hits.places, hits.places[:0], interpolated=False).mean() for hits in own.hits]
        for cause, own in ((_INTERPOLATION, today), (_ENDS, ordered), (_TIES, ranked), (_CLAIMS, kit))
    }
    scores = np.array([today.table.mean(axis=1), *stages.values(), kit.table.mean(axis=1)])
    return dict(zip([*stages, _AMBIGUOUS], np.diff(scores, axis=0), strict=True))
