"""The three array routines that all scoring rests on: ranking, pairing and greedy matching."""

from collections.abc import Sequence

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
    """The rows by group and then by falling value. Equal values keep their order in the permutation `ties`.

    One sort of integers that pack the group, the value's leading bits and the row leaves only near-ties to put right.
    """
    if not len(ties):
        return ties
    value = 0.0 - value[ties]
    bits = value.view(np.int64)
    level = (bits ^ (bits >> 63 & np.iinfo(np.int64).max)) >> 1  # Integers in the order of the floats.
    level -= level.min()
    row_bits = len(ties).bit_length()
    room = 63 - row_bits - int(group.max()).bit_length()
    level >>= max(int(level.max()).bit_length() - room, 0)
    packed = (group[ties].astype(np.int64, copy=False) << room | level) << row_bits | np.arange(len(ties))
    packed.sort()
    order, key = packed & ((1 << row_bits) - 1), packed >> row_bits
    near = np.flatnonzero(key[1:] == key[:-1])
    if len(wrong := near[value[order[near]] > value[order[near + 1]]]):
        runs = np.cumsum(np.append(True, key[1:] != key[:-1]))
        places = np.flatnonzero(np.bincount(runs[wrong], minlength=runs[-1] + 1)[runs])
        order[places] = order[places][np.lexsort((value[order[places]], key[places]))]
    return ties[order]


def inverse(order: Ints) -> Ints:
    """Each row's place in an order."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def near_pairs(found: Segments, truth: Segments, *, by_class: bool) -> tuple[Ints, Ints]:
    """Rows of `found` and of `truth`, in one video and if asked one class, that include every pair that overlaps.

    They also include the pairs whose lengths add up to 0, since some protocols take a tIoU of 0/0 for a match.
    """
    if not len(truth):
        return _joined([])
    group, true_group = (
        (own.video * len(truth.labels) + own.label if by_class else own.video) << 31 for own in (found, truth)
    )
    is_odd, odd_truth = found.end <= found.start, truth.end <= truth.start
    ranges = (
        own | _ticks(times) for own, side in ((group, found), (true_group, truth)) for times in (side.start, side.end)
    )
    rows, targets = _meeting(*ranges, targets=np.flatnonzero(~odd_truth))
    pairs = [(rows[~is_odd[rows]], targets[~is_odd[rows]]) if is_odd.any() else (rows, targets)]
    true_length = true_group | _ticks(abs(truth.end - truth.start))
    for chosen, among in ((is_odd, np.ones(len(truth), bool)), (~is_odd, truth.end < truth.start)):
        if chosen.any() and among.any():
            length = group[chosen] | _ticks(abs(found.end - found.start)[chosen])
            rows, targets = _meeting(length, length, true_length, true_length, targets=np.flatnonzero(among))
            pairs.append((np.flatnonzero(chosen)[rows], targets))
    return _joined(pairs)


def _ticks(times: Floats) -> Ints:
    """Integers of 31 bits that keep the order of times from 0 on, which is all that is needed of them."""
    with np.errstate(over="ignore"):
        return np.maximum(times.astype(np.float32).view(np.int32), 0)


def _meeting(starts: Ints, ends: Ints, true_starts: Ints, true_ends: Ints, *, targets: Ints) -> tuple[Ints, Ints]:
    """Each range with the `targets` that it may meet: from the first that reaches it to the last that starts in time.

    All that lie under one long target would fall between those two, so long ones are searched in later rounds.
    """
    targets, pairs, total, most = targets[np.argsort(true_starts[targets], kind="stable")], [], 0, 16
    while len(targets):
        is_long = np.searchsorted(true_starts[targets], true_ends[targets]) - np.arange(len(targets)) > most
        short, targets, most = targets[~is_long], targets[is_long], 4 * most
        opening = np.append(true_starts[short], np.iinfo(np.int64).max)
        first = np.searchsorted(np.maximum.accumulate(true_ends[short]), starts)
        rows = np.flatnonzero(opening[first] <= ends)
        counts = np.searchsorted(opening, ends[rows], "right") - first[rows]
        if (total := total + counts.sum()) > MAX_PAIRS:
            raise InputError(
                f"{total:,} pairs of segments overlap; the limit is {MAX_PAIRS:,}. Keep fewer rows a video."
            )
        places = np.repeat(first[rows] - np.cumsum(counts) + counts, counts)
        places += np.arange(len(places))
        pairs.append((np.repeat(rows, counts), short[places]))
    return _joined(pairs)


def _joined(pairs: Sequence[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    if len(pairs) == 1:
        return pairs[0]
    rows, targets = (np.concatenate([np.empty(0, int), *(pair[side] for pair in pairs)]) for side in (0, 1))
    return rows, targets


def least_passing(values: Ints, targets: Ints, tiou: Floats, thresholds: Sequence[float], size: int, none: int) -> Ints:
    """For each threshold and each of `size` targets, the least value among its pairs that reach the threshold."""
    levels = np.sort(thresholds)
    least = np.full((len(levels) + 1) * size, none)
    np.minimum.at(least, np.searchsorted(levels, tiou, "right") * size + targets, values)
    return np.minimum.accumulate(least.reshape(-1, size)[::-1])[::-1][np.searchsorted(levels, thresholds, "right")]


def best_fits(found: Segments, instances: Segments) -> tuple[Segments, Ints, Ints]:
    """The top-scored results, as many as there are instances, and their pairs with a tIoU of 0.5 or more."""
    if len(found) > len(instances):
        floor = np.partition(found.score, -len(instances))[-len(instances)]
        found = found[np.flatnonzero(found.score >= floor)[: 4 * len(instances)]]
    rows, targets = near_pairs(found, instances, by_class=False)
    fits = paired_tiou(found, instances, rows, targets, hull=True) >= 0.5
    return found, rows[fits], targets[fits]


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
