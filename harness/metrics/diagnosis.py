"""Where a score is lost, after DETAD (Alwassel et al., ECCV 2018)."""

from itertools import pairwise

import numpy as np

from tadbench.reports.scores import Diagnosis, LengthGroup, Mistake

from .arrays import near_pairs
from .matching import Matching

KINDS = ("duplicate", "wrong label", "localisation", "confusion", "background")
NEAR = 0.1
"""The least tIoU at which a detection is taken to be about an instance."""

_SHORT_GROUPS, _LONG_GROUPS = (3, 6, 12, 18), (30, 60, 120, 180)


def diagnose(matching: Matching) -> Diagnosis:
    """Sort the false positives by the instance that each overlaps most, and the misses by length."""
    index, found, instances = matching.main, matching.found, matching.instances
    threshold, hits, skipped = matching.thresholds[index], matching.hits[index], matching.skipped(index)
    rows, targets = near_pairs(found, instances, by_class=False)
    best = np.zeros(2 * len(found))
    np.maximum.at(best, 2 * rows + (found.label[rows] != instances.label[targets]), matching.tiou(rows, targets))
    own, other = best.reshape(-1, 2).T
    overlap, mislabelled = np.maximum(own, other), other > own
    kind = np.where(matching.passes(overlap, threshold), mislabelled, np.where(overlap >= NEAR, 2 + mislabelled, 4))
    kind = kind.astype(np.int8)[matching.order]
    kind[hits.places] = kind[skipped] = -1
    is_skipped = np.zeros(len(found), bool)
    is_skipped[skipped] = True
    starts = matching.class_starts.tolist()
    top = np.concatenate([kind[a:b][:total] for (a, b), total in zip(pairwise(starts), matching.totals, strict=True)])
    mistakes = []
    for code, name in enumerate(KINDS):
        mended = matching.average_precision(hits.places, np.flatnonzero(is_skipped | (kind == code)))
        gain = float(mended.mean() - matching.table[index].mean())
        mistakes.append(Mistake(name, int(np.sum(kind == code)), int(np.sum(top == code)), gain))
    return Diagnosis(threshold, len(hits.places), mistakes, _misses_by_length(matching, index))


def _misses_by_length(matching: Matching, index: int) -> list[LengthGroup]:
    lengths = np.round(matching.instances.end - matching.instances.start, 9)
    edges = _LONG_GROUPS if np.median(lengths) > _SHORT_GROUPS[-1] else _SHORT_GROUPS
    names = [f"up to {edges[0]}", *(f"{a} to {b}" for a, b in pairwise(edges)), f"over {edges[-1]}"]
    group = np.searchsorted(edges, lengths)
    matched = group[matching.hits[index].instances]
    totals, found = (np.bincount(groups, minlength=len(names)).tolist() for groups in (group, matched))
    return [LengthGroup(name, total, total - hit) for name, total, hit in zip(names, totals, found, strict=True)]
