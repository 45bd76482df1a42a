"""Both networks replaced by the labels. What the cascade then loses is lost by its other steps."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from tadbench.baselines.method import Progress, TrainingSet
from tadbench.datasets.segments import Floats, Ints
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import Video

from .decoding import FrameOutputs
from .recipe import Windows
from .targets import Labels
from .windows import sliding_windows


class _Reading:
    def __init__(self, labels: Labels, settings: Windows) -> None:
        self._labels = labels
        windows = sliding_windows(labels.frames, settings.lengths)
        self._scores = (labels.best_tiou(windows) > settings.positive_tiou).astype(float)

    def window_scores(self, until: int) -> Floats:
        return self._scores

    def frame_outputs(self, frames: Ints) -> list[FrameOutputs]:
        targets = ((row, *self._labels.frame_targets(row)) for row in frames)
        return [FrameOutputs(row, action * 1.0, classes * 1.0, reach) for row, action, classes, reach, _ in targets]


class Oracle:
    """A window scores 1 above the positive tIoU, and the detector is right on its sampled frames. No video is read."""

    def __init__(self, truth: Truth, settings: Windows) -> None:
        self.classes: Sequence[str] = truth.classes
        self._truth, self._settings = truth, settings

    def fit(self, training: TrainingSet, folder: Path, progress: Progress, *, detector: bool = True) -> None:
        """The labels need no training."""

    def length_fit(self, seconds: Floats) -> Floats:
        """The classes are certain, so lengths add nothing."""
        return np.ones((len(seconds), len(self.classes)))

    def read(self, video: Video, memory: int) -> AbstractContextManager[_Reading]:
        """Answer from this video's labels."""
        return nullcontext(_Reading(Labels.of(self._truth, video), self._settings))
