"""The score of a benchmark's own kit, beside the one that today's papers print."""

from collections.abc import Sequence

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.reports.scores import Official

from .matching import Matching
from .protocols import PROTOCOLS

_CAUSES = (
    "it does not interpolate precision",
    "it gives each instance its tightest detection above the threshold, whatever the score",
    "it leaves out unmatched detections on Ambiguous spans",
)


def official_scores(scored: Sequence[tuple[Matching, float]]) -> Official | None:
    """The kit's mAP for each matching at a threshold; None where the benchmark has only one score.

    It goes from today's score to the kit's a rule at a time, to name the rule that makes most of the difference.
    """
    truth = scored[0][0].aligned.truth
    if not (name := BENCHMARKS[truth.benchmark].official_protocol):
        return None
    kits = {
        own: own if own.protocol.name == name else Matching(own.aligned, PROTOCOLS[name], own.thresholds)
        for own in dict(scored)
    }
    stages = np.array([_stages(own, kits[own], own.thresholds.index(level)) for own, level in scored])
    steps, why = np.diff(stages.mean(axis=0)), ""
    if abs(stages[:, -1] - stages[:, 0]).max() >= 5e-5 and scored[0][0].protocol.name != name:
        gap = float(steps.sum())
        lacking = "" if len(truth.ambiguous) else "; these labels have none of the Ambiguous spans that it skips"
        why = (
            f"The official kit scores {100 * abs(gap):.2f} {'lower' if gap < 0 else 'higher'}, "
            f"chiefly because {_CAUSES[np.argmax(steps * np.sign(gap))]}{lacking}."
        )
    columns = [
        dict(zip(kits[own].classes, kits[own].table[own.thresholds.index(at)].tolist(), strict=True))
        for own, at in scored
    ]
    ap = {label: [column[label] for column in columns] for label in columns[0]}
    return Official(name, stages[:, -1].tolist(), float(stages[:, -1].mean()), ap, why)


def _stages(today: Matching, kit: Matching, index: int) -> list[float]:
    """Today's mAP, and what it is after each of the causes."""
    none = np.empty(0, int)
    plain = (own.average_precision(own.hits[index].places, none, interpolated=False) for own in (today, kit))
    return [float(own.mean()) for own in (today.table[index], *plain, kit.table[index])]
