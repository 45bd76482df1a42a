"""The coarse-to-fine cascade and its ablations, step by step as in section 3 of the paper."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from tadbench.baselines.method import Detection, Progress, Proposal, TrainingSet
from tadbench.datasets.segments import Floats, Ints
from tadbench.datasets.video.frames import Video
from tadbench.datasets.video.inputs import Input

from .decoding import FrameOutputs, Group, decode, frame_nms, likely_classes, nms
from .output import CascadeOutput, Variant, Work
from .recipe import Recipe
from .windows import HOPS, add_context, confidence, sample_frames, sliding_windows, watershed

BLOCK = 1024
"""The frames whose candidates are settled at a time."""


class Reading(Protocol):
    """One forward pass of both networks over a video."""

    def window_scores(self, until: int) -> Floats:
        """A score for every sliding window. Those that end after frame `until` may still be 0."""

    def frame_outputs(self, frames: Ints) -> list[FrameOutputs]:
        """The detector's answer for (K, S) frames."""


class Networks(Protocol):
    """The classifier and the detector, or what stands in for them."""

    classes: Sequence[str]

    def fit(self, training: TrainingSet, folder: Path, progress: Progress, *, detector: bool = True) -> None:
        """Train the classifier and, if asked, the detector."""

    def length_fit(self, seconds: Floats) -> Floats:
        """How well each class fits each of N lengths: (N, classes), from 0 to 1."""

    def read(self, video: Video, memory: int) -> AbstractContextManager[Reading]:
        """Start a pass in which no frame is asked for that lies more than `memory` frames behind the furthest."""


class Candidate(NamedTuple):
    """A span of frames, with the classifier's best score in it."""

    start: int
    end: int
    score: float


@dataclass
class Findings:
    """The groups of frames that some candidates gave, for each class and for any class."""

    candidates: list[Candidate] = field(default_factory=list)
    by_class: defaultdict[int, list[Group]] = field(default_factory=lambda: defaultdict(list))
    class_blind: list[Group] = field(default_factory=list)


class Cascade:
    """Windows, classifier, watershed, context, detector, decoding and frame-level NMS.

    With `curves`, further candidates are refined for the recall curves and for the threshold sweep. They change
    neither the detections nor the count of work.
    """

    def __init__(self, recipe: Recipe, networks: Networks, *, curves: bool = False) -> None:
        self.recipe, self.networks, self.curves = recipe, networks, curves
        longest, samples = recipe.candidates.longest, recipe.windows.samples
        ((first, last),) = add_context(np.array([[0, longest]]), recipe.detector.context, samples).tolist()
        side = (last - first) // 2 + (last - first) // samples
        self._settled = longest + 2 * recipe.windows.lengths[-1]
        self._memory = side + BLOCK + max(self._settled, longest // 2 + side)

    def fit(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Train both networks."""
        self.networks.fit(training, folder, progress)

    def detect(self, video: Input) -> CascadeOutput:
        """Find the actions in one forward pass over the video."""
        video = self._resampled(video)
        threshold, tolerance = self.recipe.candidates.threshold, self.recipe.candidates.tolerance
        sweep = self.recipe.curves.sweep if self.curves else ()
        found, further = {level: Findings() for level in (threshold, *sweep)}, Findings()
        windows = sliding_windows(len(video), self.recipe.windows.lengths)
        with self.networks.read(video, self._memory) as reading:
            for block in blocks(video):
                scales = self._confidences(windows, reading.window_scores(block.stop + self._settled))
                for level, findings in found.items():
                    self._refine(reading, self._candidates(scales, block, level, tolerance, video), findings, video)
                if self.curves:
                    self._refine(reading, self._grid(scales, block, video), further, video, classes=False)
        main = found[threshold]
        proposals = own = frame_nms(main.class_blind, self.recipe.decoding)
        if self.curves:
            # The single threshold's proposals rank first; the grid's fill up the list below them.
            upper = [group._replace(score=(1 + group.score) / 2) for group in proposals]
            lower = [group._replace(score=group.score / 2) for group in further.class_blind]
            proposals = nms(upper + lower, self.recipe.curves.nms_threshold)
        return CascadeOutput(
            self._detections(video, main),
            in_seconds(video, proposals),
            in_seconds(video, own),
            in_seconds(video, main.candidates),
            Work(len(video), len(windows), len(windows), len(main.candidates)),
            [
                Variant(level, in_seconds(video, found[level].candidates), self._detections(video, found[level]))
                for level in sweep
            ],
        )

    def _resampled(self, video: Input) -> Video:
        assert isinstance(video, Video)
        return video.resampled(self.recipe.rate)

    def _confidences(self, windows: Ints, scores: Floats) -> dict[int, Floats]:
        """The confidence of each scale, by the length of its cells."""
        lengths = windows[:, 1] - windows[:, 0]
        return {length // HOPS: confidence(scores[lengths == length]) for length in np.unique(lengths).tolist()}

    def _candidates(
        self, scales: dict[int, Floats], block: range, threshold: float, tolerance: float, video: Video
    ) -> list[Candidate]:
        """The candidates that start in a block. Each scale is grouped alone, and the candidates are pooled."""
        return distinct(
            Candidate(first * cell, min(last * cell, len(video)), float(cells[first:last].max()))
            for cell, cells in scales.items()
            for first, last in watershed(cells, threshold, tolerance, self.recipe.candidates.longest // cell)
            if first * cell in block
        )

    def _grid(self, scales: dict[int, Floats], block: range, video: Video) -> list[Candidate]:
        """The block's share of the best candidates from a grid of thresholds and tolerances."""
        curves = self.recipe.curves
        pooled = distinct(
            candidate._replace(score=(threshold + candidate.score) / 2)
            for threshold, tolerance in product(curves.thresholds, curves.tolerances)
            for candidate in self._candidates(scales, block, threshold, tolerance, video)
        )
        quota = curves.per_video * block.stop // len(video) - curves.per_video * block.start // len(video)
        return sorted(pooled, key=lambda candidate: -candidate.score)[:quota]

    def _outputs(self, reading: Reading, candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, FrameOutputs]]:
        """The detector's answer for each candidate with its context."""
        spans, samples = np.array([c[:2] for c in candidates], int).reshape(-1, 2), self.recipe.windows.samples
        frames = sample_frames(add_context(spans, self.recipe.detector.context, samples), samples)
        return zip(candidates, reading.frame_outputs(frames) if candidates else [], strict=True)

    def _refine(
        self, reading: Reading, candidates: list[Candidate], findings: Findings, video: Video, *, classes: bool = True
    ) -> None:
        settings = self.recipe.decoding
        findings.candidates += candidates
        for candidate, outputs in self._outputs(reading, candidates):
            is_long = candidate.end - candidate.start > settings.short_frames
            findings.class_blind += decode(outputs, None, is_long, len(video), settings)
            for label in likely_classes(outputs, len(video), settings) if classes else ():
                findings.by_class[label] += decode(outputs, label, is_long, len(video), settings)

    def _suppress(self, groups: list[Group]) -> list[Group]:
        return frame_nms(groups, self.recipe.decoding)

    def _detections(self, video: Video, findings: Findings) -> list[Detection]:
        detections = []
        for label, groups in sorted(findings.by_class.items()):
            kept, name = in_seconds(video, self._suppress(groups)), self.networks.classes[label]
            fits = self.networks.length_fit(np.array([end - start for start, end, _ in kept]))[:, label]
            weights = (fits**self.recipe.decoding.length_weight).tolist()
            detections += [(*row[:2], name, row[2] * weight) for row, weight in zip(kept, weights, strict=True)]
        return sorted(detections, key=lambda detection: -detection[3])


class CoarseOnly(Cascade):
    """The candidates as they are. It has no classes, so it is scored by recall."""

    def fit(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Train the classifier."""
        self.networks.fit(training, folder, progress, detector=False)

    def detect(self, video: Input) -> CascadeOutput:
        """Find the candidates, and those of the grid as proposals."""
        video = self._resampled(video)
        windows, whole = sliding_windows(len(video), self.recipe.windows.lengths), range(len(video))
        with self.networks.read(video, self._memory) as reading:
            scales = self._confidences(windows, reading.window_scores(len(video)))
        settings = self.recipe.candidates
        candidates = self._candidates(scales, whole, settings.threshold, settings.tolerance, video)
        grid = [Group(*candidate, ()) for candidate in self._grid(scales, whole, video)]
        proposals = nms(grid, self.recipe.curves.nms_threshold)
        work = Work(len(video), len(windows), len(windows), 0)
        return CascadeOutput(None, in_seconds(video, proposals), candidates=in_seconds(video, candidates), work=work)


class DetectorOnly(Cascade):
    """No gate: every window is a candidate. Its cost is the paper's Cdec."""

    def detect(self, video: Input) -> CascadeOutput:
        """Refine every window."""
        video = self._resampled(video)
        windows, findings = sliding_windows(len(video), self.recipe.windows.lengths), Findings()
        with self.networks.read(video, self._memory) as reading:
            for block in blocks(video):
                own = windows[(windows[:, 0] >= block.start) & (windows[:, 0] < block.stop)].tolist()
                self._refine(
                    reading, [Candidate(start, min(end, len(video)), 1) for start, end in own], findings, video
                )
        proposals = nms(findings.class_blind, self.recipe.curves.nms_threshold)[: self.recipe.curves.per_video]
        work = Work(len(video), len(windows), 0, len(windows))
        return CascadeOutput(self._detections(video, findings), in_seconds(video, proposals), work=work)


class SlidingWindow(DetectorOnly):
    """The windows with their bounds unchanged, labelled and ranked by the detector's mean class score, then NMS."""

    def _refine(
        self, reading: Reading, candidates: list[Candidate], findings: Findings, video: Video, *, classes: bool = True
    ) -> None:
        for (start, end, _), outputs in self._outputs(reading, candidates):
            inside = (outputs.frames >= start) & (outputs.frames < end)
            scores = (outputs.action[inside, None] * outputs.classes[inside]).mean(axis=0)
            findings.class_blind.append(Group(start, end, float(outputs.action[inside].mean()), ()))
            for label in np.argsort(-scores, kind="stable")[: self.recipe.decoding.top_classes].tolist():
                findings.by_class[label].append(Group(start, end, float(scores[label]), ()))

    def _suppress(self, groups: list[Group]) -> list[Group]:
        return nms(groups, self.recipe.decoding.nms_threshold)


def blocks(video: Video) -> Iterator[range]:
    """The video's frames, a block at a time."""
    return (range(start, min(start + BLOCK, len(video))) for start in range(0, len(video), BLOCK))


def distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Each span once, with its best score."""
    return list({candidate[:2]: candidate for candidate in sorted(candidates)}.values())


def in_seconds(video: Video, spans: Sequence[Candidate] | Sequence[Group]) -> list[Proposal]:
    """Scored spans of frames as (start, end, score) in seconds."""
    times = video.seconds(np.array([span[:2] for span in spans], float)).round(4).tolist()
    return [(start, end, spans[at].score) for at, (start, end) in enumerate(times)]
