"""Charades' official localisation score: mAP over a few frames of each video."""

import os
from pathlib import Path

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError, counted, some
from tadbench.datasets.formats.frame_scores import read_frame_scores
from tadbench.datasets.formats.side_files import VideoList, read_video_list
from tadbench.datasets.segments import Flags
from tadbench.datasets.truth import Truth
from tadbench.reports.scores import DetectionScores, Finding

from .alignment import leave_out


def score_frames(source: object, labels: Truth, subset: str | None, exclude: VideoList) -> DetectionScores:
    """Rank all frames by each class's score, in the labels' order on a tie. AP is not interpolated."""
    benchmark = BENCHMARKS[labels.benchmark]
    if not benchmark.scored_frames or not isinstance(source, str | os.PathLike):
        raise InputError("--metric frame scores a file of frame scores against Charades' labels (docs/protocols.md).")
    if not labels.class_ids or labels.durations.keys() < set(labels.videos):
        raise InputError(f"{labels.source} lacks Charades' class ids or its videos' lengths. Use the official CSV.")
    classes, frames = [labels.class_ids[own] for own in sorted(labels.class_ids, key=int)], benchmark.scored_frames
    scores = read_frame_scores(Path(source), labels.videos, frames, len(classes))
    has_line = np.isfinite(scores[:, :, 0])
    scored = np.array(labels.videos)[has_line.any(axis=1)].tolist()
    truth = labels.subset(subset) if subset else labels.subset_holding(scored)
    truth, _, notes = leave_out(truth, read_video_list(exclude, labels.videos), labels.videos)
    row_of = {video: row for row, video in enumerate(labels.videos)}
    rows = [row_of[video] for video in truth.videos]
    positive, scores, ap = _positives(truth, frames, classes), scores[rows].reshape(-1, len(classes)), {}
    for name, own, truths in zip(classes, scores.T, positive, strict=True):
        if len(ranks := np.flatnonzero(truths[np.argsort(-own, kind="stable")]) + 1):
            ap[name] = [float(np.mean(np.arange(1, len(ranks) + 1) / ranks))]
    if not ap:
        raise InputError(f"{labels.source} has no labelled action to score here.")
    absent, missing = [name for name in classes if name not in ap], int(np.sum(~has_line[rows]))
    audit = [
        Finding("frames_without_scores", f"{counted(missing, 'frame')} with no line: ranked last.", missing),
        Finding(
            "absent_classes",
            f"{counted(len(absent), 'class')} with no positive frame ({some(absent)}): not in the mean, where the "
            "official script gives NaN.",
            len(absent),
        ),
    ]
    mean, audit = float(np.mean(list(ap.values()))), [*notes, *(own for own in audit if own.count)]
    return DetectionScores(
        "charades_frames", [], [mean], mean, ap, audit, ", ".join(truth.subsets), labels=benchmark.describe(truth)
    )


def _positives(truth: Truth, frames: int, classes: list[str]) -> Flags:
    """The (classes, videos x frames) frames that lie in an instance, its two ends included."""
    instances, row_of = truth.instances, {video: row for row, video in enumerate(truth.videos)}
    length = np.array([truth.durations[video] for video in instances.videos])[instances.video]
    times = (
        np.arange(frames) / frames * length[:, None]
    )  # Dividing first decides the last bit as the official script does.
    inside, frame = np.nonzero((instances.start[:, None] <= times) & (times <= instances.end[:, None]))
    row = np.array([row_of.get(video, 0) for video in instances.videos])[instances.video[inside]]
    positive = np.zeros((len(classes), len(row_of) * frames), bool)
    positive[
        np.array([classes.index(name) for name in truth.classes])[instances.label[inside]], row * frames + frame
    ] = True
    return positive
