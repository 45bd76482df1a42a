"""How much a score owes to the choice of test videos: intervals and paired tests (docs/protocols.md).

mAP is no mean over videos, but leaving each video out in turn gives values whose mean varies as mAP does: Tukey's
pseudo-values. They are resampled for an interval, and swapped between two methods for a test.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from tadbench.datasets.errors import InputError, counted
from tadbench.datasets.segments import Flags, Floats, Ints
from tadbench.datasets.truth import Truth
from tadbench.reports.results import Difference
from tadbench.reports.scores import Finding, Interval

from .matching import Matching

LEAST_VIDEOS = 8
MAX_ROUNDS = 100_000
MOST_GROUPS = 256
"""More videos than this are left out in groups, drawn at random."""

_AT_ONCE = 2000


class Spread(NamedTuple):
    """A score with its (groups,) pseudo-values, and the share of it that comes from the test set being small."""

    score: float
    values: Floats
    bias: float

    @classmethod
    def of(cls, score: float, left_out: Floats) -> "Spread":
        """From the scores with each group left out."""
        others, mean = len(left_out) - 1, float(left_out.mean())
        # What interpolation adds falls about as n^(-2/3), and of such a bias the jackknife finds two thirds.
        return cls(score, score + others * (mean - left_out), 1.5 * others * (mean - score))


def too_few(truth: Truth) -> Finding | None:
    """Why these labels give no interval and no test, if they do not."""
    if (videos := len(truth.instances.used_videos)) >= LEAST_VIDEOS:
        return None
    text = f"{counted(videos, 'video')} with actions: too few for an interval or a test, which need {LEAST_VIDEOS}."
    return Finding("too_few_videos", text, videos)


def check_rounds(rounds: int, seed: int) -> None:
    """Refuse a wrong `--bootstrap` or `--seed`."""
    if not 0 <= rounds <= MAX_ROUNDS or seed < 0:
        raise InputError(f"--bootstrap {rounds}: give 0 to {MAX_ROUNDS:,} rounds, and a seed of 0 or more.")


def video_groups(matchings: Sequence[Matching], seed: int) -> dict[str, int]:
    """The group of each video that has an instance or a detection. Those with instances are spread evenly."""
    labelled = {video for own in matchings for video in own.instances.used_videos}
    found = {video for own in matchings for video in own.found.used_videos}
    rng = np.random.default_rng(seed)
    videos = [names[at] for names in (sorted(labelled), sorted(found - labelled)) for at in rng.permutation(len(names))]
    return {video: at % MOST_GROUPS for at, video in enumerate(videos)}


def leave_each_out(matching: Matching, groups: dict[str, int]) -> Floats:
    """The (thresholds, groups) mAP without each group. A video's matches depend on no other, so they all stand."""
    count, instances = max(groups.values()) + 1, matching.instances
    group = np.array([groups.get(video, 0) for video in matching.found.videos])
    cells = np.bincount(instances.label * count + group[instances.video], minlength=len(matching.totals) * count)
    totals = matching.totals[:, None] - cells.reshape(-1, count)
    sums, skipped = np.zeros((len(matching.thresholds), count)), [*map(matching.skipped, range(len(matching.hits)))]
    for code, (first, last) in enumerate(pairwise(matching.class_starts.tolist())):
        # All the groups with no detection of this class share one row, the first. The last is for skipped detections.
        ranked = group[matching.found.video[matching.order[first:last]]]
        is_present = np.bincount(ranked, minlength=count) > 0
        row_of, rows = np.cumsum(is_present) * is_present, int(is_present.sum()) + 1
        for index, (places, _) in enumerate(matching.hits):
            hits, idle = (own[slice(*np.searchsorted(own, [first, last]))] - first for own in (places, skipped[index]))
            if len(hits):
                own = row_of[ranked[: hits[-1] + 1]]
                own[idle[idle < hits[-1]]] = rows
                sums[index] += _precision_sums(own, hits, rows, matching)[row_of] / np.maximum(totals[code], 1)
    return sums / np.maximum(np.count_nonzero(totals, axis=0), 1)


def _precision_sums(ranked: Ints, hits: Ints, count: int, matching: Matching) -> Floats:
    """One class's precisions at its hits, summed without each of `count` groups."""
    next_hit = np.repeat(np.arange(len(hits)), np.diff(hits, prepend=-1))
    rows = np.bincount(ranked * len(hits) + next_hit, minlength=(count + 1) * len(hits)).reshape(count + 1, -1)
    rows = rows[:count].cumsum(axis=1, dtype=np.int32)
    stays = ranked[hits] != np.arange(count)[:, None]
    precision = stays.cumsum(axis=1, dtype=np.int32) / np.maximum(rows.sum(axis=0, dtype=np.int32) - rows, 1)
    if matching.protocol.interpolated:
        precision = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return np.einsum("gh,gh->g", precision, stays)


def _batches(rounds: int) -> Iterator[int]:
    return (min(_AT_ONCE, rounds - done) for done in range(0, rounds, _AT_ONCE))


def interval(spread: Spread, videos: int, rounds: int, seed: int) -> Interval:
    """A 95% interval by the symmetric studentised bootstrap, stretched by the bias."""
    score, values, bias = spread
    rng, count = np.random.default_rng(seed), len(values)
    draws = (values[rng.integers(count, size=(size, count))] for size in _batches(rounds))
    ratios = np.concatenate([abs(own.mean(axis=1) - score) / (own.std(axis=1) + 1e-12) for own in draws])
    # Where nearly all videos agree, the draws say little. Yet 3 in that many might differ, unseen (the rule of three).
    reach = float(np.clip(np.quantile(ratios, 0.95) * np.sqrt(count - 1), 1.96, 4) * values.std() / np.sqrt(count - 1))
    low = score - max(reach, 3 * score / videos) - max(bias, 0)
    high = score + max(reach, 3 * (1 - score) / videos) - min(bias, 0)
    return max(float(low), 0.0), min(float(high), 1.0)


def differences(spreads: Sequence[Spread], seed: int) -> dict[tuple[int, int], Difference]:
    """Each method's lead over each other, by a paired permutation test with Holm's correction for the pairs.

    Swapping some videos between two methods overturns a lead exactly when the mean of those videos' differences is on
    the other side of 0. So the middle 95% of such means is the interval that the test does not reject (Hartigan, 1969).
    """
    pairs, values = list(combinations(range(len(spreads)), 2)), np.array([own.values for own in spreads])
    rng, count, rounds = np.random.default_rng(seed), values.shape[1], min(4000 * max(len(pairs), 1), MAX_ROUNDS)
    if 2**count <= rounds:
        swaps: Iterable[Flags] = [(np.arange(1, 2**count) >> np.arange(count)[:, None] & 1).astype(bool)]
    else:
        swaps = (rng.integers(2, size=(count, size), dtype=bool) for size in _batches(rounds))
    some = (own[:, own.any(axis=0)] for own in swaps)
    means = np.concatenate([np.einsum("mg,gr->mr", values, own) / own.sum(axis=0) for own in some], axis=1)
    tested = []
    for first, second in pairs:
        leads = means[first] - means[second]
        overturned = min(np.count_nonzero(leads <= 1e-12), np.count_nonzero(leads >= -1e-12))
        cut = max(-(-(len(leads) + 1) // 40) - 2, 0)
        low, high = np.clip(np.partition(leads, [cut, -1 - cut])[[cut, -1 - cut]], -1, 1).tolist()
        tested.append((2 * (int(overturned) + 1) / (len(leads) + 1), first, second, low, high))
    found, corrected = {}, 0.0
    for rank, (alone, first, second, low, high) in enumerate(sorted(tested)):
        corrected, lead = (
            min(max(corrected, alone * (len(pairs) - rank)), 1.0),
            spreads[first].score - spreads[second].score,
        )
        found[first, second] = Difference(lead, (low, high), corrected)
        found[second, first] = Difference(-lead, (-high, -low), corrected)
    return found
