"""The three array routines that all scoring rests on: ranking, pairing and greedy matching."""

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats, Ints, Segments

MAX_PAIRS = 100_000_000
"""The most overlapping pairs of a detection and an instance: about 8 GB of working memory."""


def stable_order(keys: Ints) -> Ints:
    """The stable ascending order of keys from 0 up. Sorting packed integers is several times as fast as `argsort`."""
    bits = max(len(keys) - 1, 1).bit_length()
    packed = keys.astype(np.int64) << bits | np.arange(len(keys))
    packed.sort()
    return packed & ((1 << bits) - 1)


def ranking(group: Ints, value: Floats, ties: Ints) -> Ints:
    """The rows by group and then by falling value. Equal values keep their order in the permutation `ties`."""
    value = value[ties]
    order: Ints = np.argsort(-value)
    ranked = value[order]
    if not (changes := ranked[1:] != ranked[:-1]).all():
        level = np.empty(len(value), np.int64)
        level[order] = np.concatenate([[0], np.cumsum(changes)])
        order = stable_order(level)
    order = ties[order]
    return order[stable_order(group[order])]


def inverse(order: Ints) -> Ints:
    """Each row's place in an order."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def near_pairs(found: Segments, truth: Segments, *, by_class: bool) -> tuple[Ints, Ints]:
    """Rows of `found` and of `truth`, in one video and if asked one class, that include every pair that overlaps.

    A segment of no or negative length is paired with its whole group, since some protocols let such a pair match.
    """
    if not len(truth):
        return np.empty(0, int), np.empty(0, int)
    low, high = min(truth.start.min(), truth.end.min()), max(truth.start.max(), truth.end.max())
    last_tick = (1 << 20) - 1

    def keys(segments: Segments) -> tuple[Ints, Ints]:
        """Group and time in one sortable integer. Coarse ticks keep the order of times, which is all that is needed."""
        group = (segments.video * len(truth.labels) + segments.label if by_class else segments.video) << 20
        start, end = (
            ((np.clip(times, low, high) - low) * (last_tick / max(high - low, 1e-9))).astype(np.int64)
            for times in (segments.start, segments.end)
        )
        odd = segments.end <= segments.start
        start[odd], end[odd] = 0, last_tick
        return group + start, group + end

    starts, ends = keys(truth)
    order = np.argsort(starts, kind="stable")
    found_starts, found_ends = keys(found)
    first = np.searchsorted(np.maximum.accumulate(ends[order]), found_starts)
    counts = np.maximum(np.searchsorted(starts[order], found_ends, "right") - first, 0)
    if (total := counts.sum()) > MAX_PAIRS:
        raise InputError(f"{total:,} pairs of segments overlap; the limit is {MAX_PAIRS:,}. Keep fewer rows a video.")
    rows = np.repeat(np.arange(len(found)), counts)
    return rows, order[np.arange(total) + (first - np.cumsum(counts) + counts)[rows]]


def paired_tiou(
    found: Segments, truth: Segments, rows: Ints, targets: Ints, *, hull: bool = False, least_union: float | None = None
) -> Floats:
    """The tIoU of pairs, in the kits' own order of operations, as the last bit decides a pair on the threshold.

    0/0, which ActivityNet's kit takes for the best of matches, is given as infinity.
    """
    start, end, true_start, true_end = found.start[rows], found.end[rows], truth.start[targets], truth.end[targets]
    overlap = np.maximum(np.minimum(end, true_end) - np.maximum(start, true_start), 0)
    if hull:
        union = np.where(overlap > 0, np.maximum(end, true_end) - np.minimum(start, true_start), 1)
    else:
        union = (true_end - true_start) + (end - start) - overlap
    with np.errstate(invalid="ignore", divide="ignore"):
        tiou = overlap / (union if least_union is None else np.maximum(union, least_union))
    tiou[np.isnan(tiou)] = np.inf
    return tiou


def greedy_matching(rows: Ints, targets: Ints, row_count: int, target_count: int) -> Ints:
    """The pairs that a walk down the list would take, skipping each whose row or target is already taken.

    A pair that comes first for both its row and its target is certain to be taken, so all such are taken at once.
    """
    taken, pairs = [np.empty(0, int)], np.arange(len(rows))
    row_taken, target_taken = np.zeros(row_count, bool), np.zeros(target_count, bool)
    first_of_row, first_of_target = np.empty(row_count, int), np.empty(target_count, int)
    while len(pairs):
        places = np.arange(len(pairs))
        first_of_row[rows], first_of_target[:] = len(pairs), len(pairs)
        np.minimum.at(first_of_row, rows, places)
        np.minimum.at(first_of_target, targets, places)
        leaders = first_of_target[first_of_target < len(pairs)]
        leaders = leaders[first_of_row[rows[leaders]] == leaders]
        taken.append(pairs[leaders])
        row_taken[rows[leaders]] = target_taken[targets[leaders]] = True
        free = np.flatnonzero(~target_taken[targets])
        free = free[~row_taken[rows[free]]]
        pairs, rows, targets = pairs[free], rows[free], targets[free]
    return np.concatenate(taken)
