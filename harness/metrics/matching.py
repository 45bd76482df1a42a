"""The matching engine and average precision, for every detection protocol."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Flags, Floats, Ints

from .alignment import Aligned
from .arrays import greedy_matching, inverse, near_pairs, paired_tiou, ranking, stable_order
from .protocols import Protocol, are_distinct


class Hits(NamedTuple):
    """The matched detections' places in the ranking, ascending, and the instance that each matched."""

    places: Ints
    instances: Ints


class Matching:
    """Detections ranked class by class and matched to instances at each threshold.

    A *place* is a position in `order`, the ranking; class c holds the places from `class_starts[c]` on.
    """

    def __init__(self, aligned: Aligned, protocol: Protocol, thresholds: list[float]) -> None:
        self.aligned, self.protocol, self.thresholds = aligned, protocol, thresholds
        found, instances = aligned.found, aligned.truth.instances
        if protocol.orders_ends and any((own.end < own.start).any() for own in (found, instances)):
            found, instances = found.ordered(), instances.ordered()
            rows, targets = near_pairs(found, instances, by_class=True)
        else:
            rows, targets = aligned.pairs
        self.kept = are_distinct(instances) if protocol.lenient else np.ones(len(instances), bool)
        self.found, self.instances = found, instances[self.kept]
        if not len(self.instances):
            raise InputError(
                f"{aligned.truth.source} has no action with a length above 0, which {protocol.name} needs."
            )
        classes = len(instances.labels)
        self.totals = np.bincount(self.instances.label, minlength=classes)
        self.order, self.place = aligned.ranked if protocol.later_wins_ties else self._ranked_by_video()
        self.class_starts = np.concatenate([[0], np.cumsum(np.bincount(found.label, minlength=classes))])
        if not self.kept.all():
            stays = self.kept[targets]
            rows, targets = rows[stays], np.searchsorted(np.flatnonzero(self.kept), targets[stays])
        self.pair_places, self.pair_instances, self.pair_tiou = self._by_priority(rows, targets)
        self.hits = [self._match(threshold) for threshold in thresholds]

    def tiou(self, rows: Ints, targets: Ints) -> Floats:
        """The protocol's tIoU of some detections and instances."""
        least = 1e-8 if self.protocol.lenient else None
        return paired_tiou(self.found, self.instances, rows, targets, hull=self.protocol.orders_ends, least_union=least)

    def passes(self, tiou: Floats, threshold: float) -> Flags:
        """Which overlaps are enough for a match."""
        return tiou > threshold if self.protocol.strict else tiou >= threshold

    def _ranked_by_video(self) -> tuple[Ints, Ints]:
        """The ranking in which equal scores go by their videos' names, and then by row."""
        found, score = self.found, self.found.score[self.aligned.ranked[0]]
        if (score[1:] != score[:-1]).all():
            return self.aligned.ranked
        order = ranking(
            found.label, found.score, stable_order(inverse(np.argsort(np.array(found.videos)))[found.video])
        )
        return order, inverse(order)

    def _by_priority(self, rows: Ints, targets: Ints) -> tuple[Ints, Ints, Floats]:
        """The pairs that may match, in the order in which the protocol's loops would try them."""
        tiou = self.tiou(rows, targets)
        enough = np.flatnonzero(tiou >= min(self.thresholds))
        places, targets, tiou = self.place[rows[enough]], targets[enough], tiou[enough]
        if self.protocol.instances_claim:
            order = ranking(targets, tiou, stable_order(places))
        else:
            order = ranking(places, tiou, stable_order(targets)[::-1])
        return places[order], targets[order], tiou[order]

    def _match(self, threshold: float) -> Hits:
        enough = np.flatnonzero(self.passes(self.pair_tiou, threshold))
        places, targets = self.pair_places[enough], self.pair_instances[enough]
        taken = greedy_matching(places, targets, len(self.found), len(self.instances))
        taken = taken[np.argsort(places[taken])]
        return Hits(places[taken], targets[taken])

    @cached_property
    def on_ambiguous(self) -> Ints:
        """The places of the detections that overlap an Ambiguous span."""
        found, spans = self.found, self.aligned.truth.ambiguous.ordered()
        rows, targets = near_pairs(found, spans, by_class=False)
        overlap = np.minimum(found.end[rows], spans.end[targets]) - np.maximum(found.start[rows], spans.start[targets])
        places = np.sort(self.place[rows[overlap > 0]])
        return places[np.diff(places, prepend=-1) > 0]

    def unmatched_on_ambiguous(self, index: int) -> Ints:
        """Those of them that are no hit at the threshold of this index."""
        hits = self.hits[index].places
        return self.on_ambiguous[
            np.searchsorted(hits, self.on_ambiguous) == np.searchsorted(hits, self.on_ambiguous, "right")
        ]

    def skipped(self, index: int) -> Ints:
        """The places that count as neither hit nor miss at the threshold of this index."""
        return self.unmatched_on_ambiguous(index) if self.protocol.skips_ambiguous else np.empty(0, int)

    def labels_at(self, places: Ints) -> Ints:
        """The class of each place."""
        return np.searchsorted(self.class_starts, places, "right") - 1

    def precisions(
        self,
        hits: Ints,
        skipped: Ints,
        *,
        interpolated: bool | None = None,
        n: float | None = None,
        totals: Ints | None = None,
    ) -> tuple[Ints, Floats]:
        """Each hit's class and the precision at it, given the ascending places of the hits and of skipped rows.

        With `n`, it is DETAD's normalised precision: as if each class had n instances, and not its `totals`.
        """
        label = self.labels_at(hits)
        start = self.class_starts[label]
        true = np.arange(1, len(hits) + 1) - np.searchsorted(hits, start)
        false = hits - start + 1 - (np.searchsorted(skipped, hits) - np.searchsorted(skipped, start)) - true
        weight = true if n is None else true / (self.totals if totals is None else totals)[label] * n
        precision = weight / (weight + false)
        if self.protocol.interpolated if interpolated is None else interpolated:
            # Complex numbers compare by their real part first, so this running maximum starts anew in each class.
            precision = np.maximum.accumulate((-label + 1j * precision)[::-1])[::-1].imag
        return label, precision

    def average_precision(
        self,
        hits: Ints,
        skipped: Ints,
        *,
        interpolated: bool | None = None,
        n: float | None = None,
        totals: Ints | None = None,
    ) -> Floats:
        """The AP of each class that has an instance."""
        totals = self.totals if totals is None else totals
        label, precision = self.precisions(hits, skipped, interpolated=interpolated, n=n, totals=totals)
        return np.bincount(label, precision, len(totals))[totals > 0] / totals[totals > 0]

    @cached_property
    def table(self) -> Floats:
        """The (thresholds, classes with an instance) AP."""
        return np.array([self.average_precision(hits.places, self.skipped(i)) for i, hits in enumerate(self.hits)])

    @property
    def classes(self) -> list[str]:
        """The classes that have an instance."""
        return [name for name, total in zip(self.instances.labels, self.totals, strict=True) if total]

    @property
    def main(self) -> int:
        """The index of the threshold to explain: the one nearest to 0.5."""
        return int(np.argmin(np.abs(np.array(self.thresholds) - 0.5)))

    def precision_curve(self, index: int, recalls: Floats) -> Floats:
        """The best precision at each recall or above, averaged over the classes."""
        label, precision = self.precisions(self.hits[index].places, self.skipped(index))
        curves = []
        for code in np.flatnonzero(self.totals):
            best = np.append(np.maximum.accumulate(precision[label == code][::-1])[::-1], 0)
            needed = np.maximum(np.ceil(recalls * self.totals[code] - 1e-9).astype(int), 1)
            curves.append(best[np.minimum(needed - 1, len(best) - 1)])
        return np.mean(curves, axis=0)
