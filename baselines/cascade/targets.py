"""What the labels say that each network should answer. Training learns these; the oracle is given them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tadbench.datasets.segments import Flags, Floats, Ints, pairwise_tiou
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import Video


@dataclass(frozen=True)
class Labels:
    """One stretch of video's (N, 2) actions in frames, their (N,) class numbers, and its Ambiguous spans."""

    frames: int
    spans: Floats
    classes: Ints
    ambiguous: Floats
    class_count: int

    @classmethod
    def of(cls, truth: Truth, video: Video) -> Labels:
        """A video's labels. Those after its end, or of no length, are left out."""
        own = truth.spans[truth.spans.in_videos([video.name])].ordered()
        spans = video.frames(own.spans)
        return cls(
            len(video), spans[own.label >= 0], own.label[own.label >= 0], spans[own.label < 0], len(truth.classes)
        ).between(0, len(video))

    def between(self, start: int, stop: int) -> Labels:
        """The labels of a stretch, counted from its start."""
        spans = np.clip(self.spans - start, 0, stop - start)
        kept = spans[:, 1] > spans[:, 0]
        return Labels(stop - start, spans[kept], self.classes[kept], self.ambiguous - start, self.class_count)

    def best_tiou(self, windows: Ints) -> Floats:
        """Each window's best overlap with an action, counting only its part inside the video."""
        return pairwise_tiou(np.minimum(windows, self.frames), self.spans).max(axis=1, initial=0)

    def frame_targets(self, frames: Ints) -> tuple[Flags, Flags, Floats, Flags]:
        """For S evenly spaced frames: action (S,), classes (S, C), distances in steps (S, 2), and certainty (S,).

        Where actions overlap, a frame has all their classes, and the distances of the shortest.
        """
        centres = frames[:, None] + 0.5
        inside = (self.spans[:, 0] <= centres) & (centres < self.spans[:, 1])
        action = np.asarray(inside.any(axis=1))
        classes = np.zeros((len(frames), self.class_count), bool)
        rows, columns = np.nonzero(inside)
        classes[rows, self.classes[columns]] = True
        distances = np.ones((len(frames), 2))
        if action.any():
            shortest = np.where(inside[action], self.spans[:, 1] - self.spans[:, 0], np.inf).argmin(axis=1)
            distances[action] = np.abs(self.spans[shortest] - centres[action]) / (frames[1] - frames[0])
        unsure = ((self.ambiguous[:, 0] <= centres) & (centres < self.ambiguous[:, 1])).any(axis=1)
        return action, classes, distances, action | ~unsure
