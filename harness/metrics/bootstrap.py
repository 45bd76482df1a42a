"""How much a score owes to the choice of test videos: intervals and paired tests by resampling videos."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats, Ints
from tadbench.reports.scores import Interval

from .matching import Matching

MAX_ROUNDS = 100_000
_AT_ONCE = 1000


def resample(matchings: Sequence[Matching], rounds: int, seed: int) -> list[Floats]:
    """Each matching's (rounds, thresholds) mAP, all on the same draws of videos, so that they can be compared."""
    if not 0 < rounds <= MAX_ROUNDS or seed < 0:
        raise InputError(f"--bootstrap {rounds}: give 1 to {MAX_ROUNDS:,} rounds, and a seed of 0 or more.")
    used = {m.found.videos[code] for m in matchings for code in np.flatnonzero(np.bincount(m.found.video)).tolist()}
    videos = {name: row for row, name in enumerate(sorted(used.union(*(m.aligned.truth.videos for m in matchings))))}
    rng = np.random.default_rng(seed)
    parts = []
    for done in range(0, rounds, _AT_ONCE):
        draws = rng.integers(len(videos), size=(min(_AT_ONCE, rounds - done), len(videos)))
        weights = np.stack([np.bincount(draw, minlength=len(videos)) for draw in draws], axis=1)
        parts.append([weighted_map(m, weights[[videos.get(name, 0) for name in m.found.videos]]) for m in matchings])
    return [np.concatenate(own) for own in zip(*parts, strict=True)]


def weighted_map(matching: Matching, weights: Ints) -> Floats:
    """The (rounds, thresholds) mAP when video v is in round r `weights[v, r]` times. NaN for a round with no action.

    A video's matches do not depend on the other videos, so nothing is matched again.
    """
    video_at, instances = matching.found.video[matching.order], matching.instances
    sums, present = np.zeros((len(matching.thresholds), weights.shape[1])), np.zeros(weights.shape[1])
    counted = np.ones((len(matching.thresholds), len(video_at)), bool)
    for index in range(len(counted)):
        counted[index, matching.skipped(index)] = False
    for code, (first, last) in enumerate(pairwise(matching.class_starts.tolist())):
        total = weights[instances.video[instances.label == code]].sum(axis=0)
        present += total > 0
        videos, local = np.unique(video_at[first:last], return_inverse=True)
        own = weights[videos].astype(np.float32)
        for index, (places, _) in enumerate(matching.hits):
            hits = places[(places >= first) & (places < last)] - first
            if len(hits):
                misses = _misses_before(hits, local, counted[index, first:last], own)
                sums[index] += _precision_sum(own[local[hits]], misses, matching) / np.maximum(total, 1)
    return (sums / np.where(present, present, np.nan)).T


def _misses_before(hits: Ints, video: Ints, counted: Floats, weights: Floats) -> Floats:
    """The (hits, rounds) weight of the misses that rank above each hit of one class."""
    is_miss = counted[: hits[-1]].copy()
    is_miss[hits[:-1]] = False
    misses = np.flatnonzero(is_miss)
    next_hit, steps = np.searchsorted(hits, misses), []
    for first in range(0, len(hits), _AT_ONCE):
        rows, part = min(_AT_ONCE, len(hits) - first), slice(*np.searchsorted(next_hit, [first, first + _AT_ONCE]))
        cells = np.bincount(
            (next_hit[part] - first) * len(weights) + video[misses[part]], minlength=rows * len(weights)
        )
        steps.append(cells.reshape(rows, -1).astype(np.float32) @ weights)
    return np.cumsum(np.concatenate(steps), axis=0, dtype=float)


def _precision_sum(copies: Floats, misses: Floats, matching: Matching) -> Floats:
    """The sum of the precisions at all hits, where each hit stands `copies` times in a row."""
    true = np.cumsum(copies, axis=0, dtype=float)
    if matching.protocol.interpolated:
        precision = true / np.maximum(true + misses, 1)
        return (copies * np.maximum.accumulate(precision[::-1])[::-1]).sum(axis=0)
    # The copies at ranks n + 1 ... n + k have the precisions 1 - misses / rank, which harmonic numbers sum.
    ranks = (true + misses).astype(int)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, ranks.max() + 1))])
    return true[-1] - (misses * (harmonic[ranks] - harmonic[ranks - copies.astype(int)])).sum(axis=0)


def centred(samples: Floats, estimate: float) -> Floats:
    """The rounds, moved so that their mean is the estimate: repeated videos raise interpolated AP a little."""
    samples = samples[~np.isnan(samples)]
    return samples - samples.mean() + estimate if len(samples) else np.array([estimate])


def interval(samples: Floats, estimate: float, lowest: float = 0.0) -> Interval:
    """The middle 95% of the rounds."""
    low, high = np.clip(np.percentile(centred(samples, estimate), [2.5, 97.5]), lowest, 1).tolist()
    return low, high


def p_value(differences: Floats, estimate: float) -> float:
    """Two-sided: how often resampling alone moves the difference by as much as it stands from 0."""
    noise = centred(differences, 0)
    return float((np.sum(np.abs(noise) >= abs(estimate) - 1e-12) + 1) / (len(noise) + 1))
