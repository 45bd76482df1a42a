"""Where a score is lost: DETAD's three analyses (Alwassel et al., ECCV 2018)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS, activitynet, thumos14
from tadbench.datasets.segments import Flags, Floats, Ints
from tadbench.datasets.truth import Truth
from tadbench.reports.scores import Bucket, Diagnosis, LengthGroup, Mistake, TopRanked

from .arrays import near_pairs, ranking
from .matching import Matching

KINDS = ("duplicate", "wrong label", "localisation", "confusion", "background")
NEAR = 0.1
"""The least tIoU at which a detection is taken to be about an instance."""
SLICES = 10
"""The false positives are studied among each class's best 10 G detections, where G is its number of instances."""
LEAST_PRECISION = 0.05
"""An instance that is matched at no higher normalised precision counts as missed."""

_HIT, _SKIPPED = len(KINDS), len(KINDS) + 1
_SIZES = ("XS", "S", "M", "L", "XL")


def diagnose(scored: Matching) -> Diagnosis:
    """Every figure is a mean over the thresholds that DETAD takes for the benchmark."""
    truth, benchmark = scored.aligned.truth, BENCHMARKS[scored.aligned.truth.benchmark]
    thresholds = scored.thresholds if benchmark.diagnoses_every_threshold else [scored.thresholds[scored.main]]
    spans = truth.spans.ordered() if scored.protocol.orders_ends else truth.spans
    outlasts = _coverage(truth) > 1  # DETAD drops these from its own benchmarks. Elsewhere a rounded duration might.
    usable = (spans.label < 0) | (
        (spans.end > spans.start) & ~(outlasts & bool(benchmark.edges) & benchmark.is_official(truth))
    )
    usable |= not (usable & (spans.label >= 0)).any()
    aligned = scored.aligned if usable.all() else replace(scored.aligned, truth=truth.where(usable))
    protocol = replace(scored.protocol, interpolated=True)
    is_same = aligned is scored.aligned and (protocol, thresholds) == (scored.protocol, scored.thresholds)
    matching = scored if is_same else Matching(aligned, protocol, thresholds)
    n = len(matching.instances) / len(matching.classes)
    ap = _normalised_ap(matching, n)
    top = Matching(replace(aligned, found=aligned.found[_top_ranked(matching)]), protocol, thresholds)
    top_ranked, mistakes, hits = _false_positives(top, n)
    buckets = _buckets(matching, truth, usable, n)
    return Diagnosis(
        threshold=thresholds[matching.main],
        thresholds=thresholds,
        N=n,
        left_out=int(np.sum(~usable)),
        average_mAP_N=float(ap.mean()),
        AP_N=dict(zip(matching.classes, ap.tolist(), strict=True)),
        hits=hits,
        top_ranked=top_ranked,
        false_positives=mistakes,
        misses=[LengthGroup(own.range, own.instances, own.missed) for own in buckets["length"]],
        buckets=buckets,
    )


def _normalised_ap(matching: Matching, n: float, deleted: Sequence[Ints] = (), totals: Ints | None = None) -> Floats:
    """Each class's AP_N, as a mean over the thresholds, without the ascending places that are `deleted` at each."""
    each = []
    for index, (places, _) in enumerate(matching.hits):
        gone = matching.skipped(index)
        if deleted:
            gone = np.union1d(gone, deleted[index]) if len(gone) else deleted[index]
            places = places[np.searchsorted(gone, places) == np.searchsorted(gone, places, "right")]
        each.append(matching.average_precision(places, gone, n=n, totals=totals))
    return np.mean(each, axis=0)


def _top_ranked(matching: Matching) -> Ints:
    """The rows of each class's best 10 G. Of equal scores at the cut, the earlier row stays."""
    found = matching.found
    order = ranking(found.label, found.score, np.arange(len(found)))
    label = found.label[order]
    return np.sort(order[np.arange(len(found)) - matching.class_starts[label] < SLICES * matching.totals[label]])


def _kinds(matching: Matching) -> Ints:
    """The (thresholds, places) kind. One instance judges a detection: that of any class which it overlaps most."""
    found, instances = matching.found, matching.instances
    rows, targets = near_pairs(found, instances, by_class=False)
    tiou = np.nan_to_num(matching.tiou(rows, targets), posinf=0)
    overlap, nearest = np.zeros(len(found)), np.full(len(found), len(instances) - 1)
    np.maximum.at(overlap, rows, tiou)
    best = tiou == overlap[rows]
    np.minimum.at(nearest, rows[best], targets[best])  # On a tie, the first in the label file.
    overlap, mislabelled = overlap[matching.order], (instances.label[nearest] != found.label)[matching.order]
    below = np.where(overlap >= NEAR, 2 + mislabelled, 4)
    kinds = np.array([np.where(matching.passes(overlap, own), mislabelled, below) for own in matching.thresholds])
    for index, own in enumerate(kinds):
        own[matching.hits[index].places], own[matching.skipped(index)] = _HIT, _SKIPPED
    return kinds


def _false_positives(top: Matching, n: float) -> tuple[TopRanked, list[Mistake], int]:
    kinds, places, ap = _kinds(top), np.arange(len(top.found)), _normalised_ap(top, n)
    label = top.labels_at(places)
    slices = (places - top.class_starts[label]) // top.totals[label]
    cells = np.bincount((kinds * SLICES + slices).ravel(), minlength=(_SKIPPED + 1) * SLICES)
    counts = cells.reshape(-1, SLICES)[:_SKIPPED] / len(kinds)
    shares = counts / np.maximum(counts.sum(axis=0), 1e-9)
    mistakes = [
        Mistake(
            kind=name,
            count=round(counts[code].sum()),
            among_top=round(counts[code, 0]),
            mAP_gain=float(_normalised_ap(top, n, [np.flatnonzero(own == code) for own in kinds]).mean() - ap.mean()),
            profile=shares[code].tolist(),
        )
        for code, name in enumerate(KINDS)
    ]
    sizes, by_class = np.rint(counts.sum(axis=0)).astype(int).tolist(), dict(zip(top.classes, ap.tolist(), strict=True))
    return TopRanked(sizes, shares[_HIT].tolist(), float(ap.mean()), by_class), mistakes, round(counts[_HIT].sum())


def _coverage(truth: Truth) -> Floats:
    """Each span's share of its video; NaN where the video's duration is not known."""
    spans = truth.spans
    duration = np.array([truth.durations.get(video, np.nan) for video in spans.videos])[spans.video]
    return abs(spans.end - spans.start) / duration if truth.coverage is None else truth.coverage


def _buckets(matching: Matching, truth: Truth, usable: Flags, n: float) -> dict[str, list[Bucket]]:
    """A bucket has its upper edge and not its lower. Other data takes the edges of the nearer benchmark."""
    instances, benchmark = matching.instances, BENCHMARKS[truth.benchmark]
    length, coverage = (
        instances.end - instances.start,
        _coverage(truth)[usable & (truth.spans.label >= 0)][matching.kept],
    )
    nearer = activitynet.EDGES if np.median(length) > thumos14.EDGES.length[-1] else thumos14.EDGES
    edges = (benchmark.edges if benchmark.edges and benchmark.is_official(truth) else nearer)._asdict()
    values = {"coverage": coverage, "length": length, "instances": np.bincount(truth.instances.video)[instances.video]}
    missed = np.ones((len(matching.hits), len(instances)))
    for index, (places, targets) in enumerate(matching.hits):
        _, precision = matching.precisions(places, matching.skipped(index), n=n, interpolated=False)
        missed[index, targets[precision > LEAST_PRECISION]] = 0
    return {
        name: _divided(matching, np.searchsorted(edges[name], own), edges[name], missed.mean(axis=0), n)
        for name, own in values.items()
        if not np.isnan(own).any()
    }


def _divided(matching: Matching, bucket: Ints, edges: tuple[float, ...], missed: Floats, n: float) -> list[Bucket]:
    """A bucket's mAP_N keeps every false positive, and loses the detections that match another bucket's instance."""
    ranges = [f"up to {edges[0]:g}", *(f"{a:g} to {b:g}" for a, b in pairwise(edges)), f"over {edges[-1]:g}"]
    buckets = []
    for code, (size, span) in enumerate(zip(_SIZES, ranges, strict=False)):
        own = Bucket(size, span, int(np.sum(inside := bucket == code)), round(missed[inside].sum()))
        if own.instances:
            totals = np.bincount(matching.instances.label[inside], minlength=len(matching.totals))
            others = np.flatnonzero(np.bincount(np.concatenate([at[~inside[own]] for at, own in matching.hits])))
            own.miss_rate, own.mAP_N = (
                float(missed[inside].mean()),
                float(_normalised_ap(matching, n, [others] * len(matching.hits), totals).mean()),
            )
        buckets.append(own)
    return buckets
