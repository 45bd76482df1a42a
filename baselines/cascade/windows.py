"""Sections 3.1 and 3.2 of the paper: windows, their confidence, the watershed, and context. Positions are frames."""

import numpy as np

from tadbench.datasets.segments import Flags, Floats, Ints

from .recipe import Windows

HOPS = 4
"""A window moves by a quarter of its length."""

GRAIN = 2
"""The detector samples even frames only, so that candidates share them."""

_STEPS = np.unique(np.outer(2 ** np.arange(20), [GRAIN, 3 * GRAIN]))


def scales(frames: int, lengths: tuple[int, ...]) -> list[int]:
    """The window lengths for a video. One is left out where the whole video fits in a window of the scale below."""
    return [length for below, length in zip((0, *lengths), lengths, strict=False) if frames > below]


def sliding_windows(frames: int, lengths: tuple[int, ...]) -> Ints:
    """The (W, 2) windows, scale after scale. The last of a scale may pass the video's end, so that none is unseen."""
    windows = []
    for length in scales(frames, lengths):
        starts = np.arange(0, max(frames - length, 0) + length // HOPS, length // HOPS)
        windows.append(np.stack([starts, starts + length], axis=1))
    return np.concatenate(windows)


def sample_frames(spans: Ints, samples: int) -> Ints:
    """The (N, samples) evenly spaced frames of (N, 2) spans."""
    return np.linspace(spans[:, 0], spans[:, 1], samples, endpoint=False, axis=1).round().astype(int)


def within(positions: Ints, frames: int, grain: int) -> Ints:
    """The frames to show for positions: outside the video, its first frame or its last multiple of `grain`."""
    return np.clip(positions, 0, (frames - 1) // grain * grain)


def window_frames(windows: Ints, frames: int, settings: Windows) -> Ints:
    """The frames that the classifier sees of each window."""
    return within(sample_frames(windows, settings.samples), frames, settings.lengths[0] // settings.samples)


def confidence(scores: Floats) -> Floats:
    """From one scale's window scores to each quarter-window's confidence: the best score that covers it."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(scores, HOPS - 1), HOPS).max(axis=1)


def runs(flags: Flags) -> list[list[int]]:
    """The [start, end) of each stretch of true values."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()


def watershed(confidences: Floats, threshold: float, tolerance: float, longest: int) -> list[tuple[int, int]]:
    """Group the cells above `threshold`. A run absorbs the next while the span's background stays under `tolerance`.

    No group is longer than `longest`, so a group is settled that far past its start and video can be streamed.
    """
    groups: list[tuple[int, int]] = []
    background = 0
    for first, last in runs(confidences > threshold):
        for start in range(first, last, longest):
            end = min(start + longest, last)
            if groups:
                span, gaps = end - groups[-1][0], background + start - groups[-1][1]
                if span <= longest and gaps < tolerance * span:
                    groups[-1], background = (groups[-1][0], end), gaps
                    continue
            groups.append((start, end))
            background = 0
    return groups


def add_context(candidates: Ints | Floats, context: float, samples: int) -> Ints:
    """Extend (N, 2) candidates by about `context` of their length on each side.

    The sampling step is the first of 2, 4, 6, 8, 12, 16, 24 ... frames that spans 80% of the extended length, and the
    span starts on a multiple of it. Samples are then evenly spaced, and overlapping candidates see the same frames.
    """
    needed = (candidates[:, 1] - candidates[:, 0]) * max(0.8 * (1 + 2 * context), 1) / samples
    step = _STEPS[np.searchsorted(_STEPS, needed)]
    start = np.floor(candidates.mean(axis=1) / step - samples / 2 + 0.5).astype(int) * step
    return np.stack([start, start + samples * step], axis=1)
