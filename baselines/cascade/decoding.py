"""Sections 3.3 and 3.4 of the paper: from the detector's frames to segments, and frame-level NMS."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tadbench.datasets.segments import Flags, Floats, Ints, pairwise_tiou

from .recipe import Decoding
from .windows import runs


@dataclass(frozen=True)
class FrameOutputs:
    """What the detector says of one extended candidate's S samples.

    `frames` (S,) may lie outside the video. `action` is (S,) and `classes` (S, C), both probabilities. `distances`
    (S, 2) are to the action's start and end, in sampling steps.
    """

    frames: Ints
    action: Floats
    classes: Floats
    distances: Floats


class Vote(NamedTuple):
    """One frame's idea of the action around it."""

    frame: int
    start: float
    end: float
    score: float


class Group(NamedTuple):
    """A segment with its frames, ranked by their mean score."""

    start: float
    end: float
    score: float
    votes: Sequence[Vote]


def locality_aware_nms(votes: Iterable[Vote], threshold: float) -> list[Group]:
    """Walk the frames in time order, merging each into the running segment, by score, while the two overlap enough."""
    groups: list[Group] = []
    members: list[Vote] = []
    start = end = weight = 0.0
    for vote in sorted(votes):
        overlap = min(end, vote.end) - max(start, vote.start)
        if members and overlap <= threshold * (max(end, vote.end) - min(start, vote.start)):
            groups.append(Group(start, end, weight / len(members), members))
            members, weight = [], 0.0
        weight += vote.score
        share = vote.score / weight
        start, end = start * (1 - share) + vote.start * share, end * (1 - share) + vote.end * share
        members.append(vote)
    return [*groups, Group(start, end, weight / len(members), members)] if members else groups


def decode(
    outputs: FrameOutputs, label: int | None, is_long: bool, video_frames: int, settings: Decoding
) -> list[Group]:
    """One candidate's segments of one class, or of any class if `label` is None.

    In a short candidate each high-scoring frame votes for the run that it lies in; in a long one, for its own
    distances. A vote that reaches the edge of what the detector saw is penalised, as the action may go on there;
    so is one that spans few of its samples, as a shorter candidate would place it better.
    """
    keep, scores = acting(outputs, video_frames, settings), outputs.action
    if label is not None and keep.any():
        likelihood = outputs.classes[:, label]
        keep = keep & (likelihood >= settings.frame_threshold * likelihood[keep].max())
        scores = scores * likelihood
    step, centres = int(outputs.frames[1] - outputs.frames[0]), outputs.frames + 0.5
    if is_long:
        starts, ends = centres - step * outputs.distances[:, 0], centres + step * outputs.distances[:, 1]
    else:
        starts, ends = centres.copy(), centres.copy()
        for first, last in runs(keep):
            starts[first:last], ends[first:last] = centres[first] - step / 2, centres[last - 1] + step / 2
    cut = ((starts < centres[0]) & (centres[0] > step)) | ((ends > centres[-1]) & (centres[-1] < video_frames - step))
    scores = np.where(cut, scores * settings.cut_penalty, scores)
    share = (ends - starts) / (step * len(centres))
    scores = scores * np.minimum(share / max(settings.small_share, 1e-9), 1)
    keep = keep & (scores > 0)
    columns = (outputs.frames, np.maximum(starts, 0), np.minimum(ends, video_frames), scores)
    return locality_aware_nms(map(Vote, *(column[keep].tolist() for column in columns)), settings.nms_threshold)


def acting(outputs: FrameOutputs, video_frames: int, settings: Decoding) -> Flags:
    """The samples inside the video whose action score passes the threshold."""
    return (outputs.action >= settings.frame_threshold) & (outputs.frames >= 0) & (outputs.frames < video_frames)


def likely_classes(outputs: FrameOutputs, video_frames: int, settings: Decoding) -> list[int]:
    """The few classes worth decoding in a candidate."""
    keep = acting(outputs, video_frames, settings)
    if not keep.any():
        return []
    return np.argsort(-outputs.classes[keep].max(axis=0), kind="stable")[: settings.top_classes].tolist()


def _clusters(groups: Sequence[Group], threshold: float) -> Iterable[list[Group]]:
    """Repeatedly take the best group that is left, with all those left that overlap it above the threshold."""
    ranked = sorted(groups, key=lambda group: -group.score)
    spans = np.array([group[:2] for group in ranked])
    left = np.arange(len(ranked))
    while len(left):
        near = pairwise_tiou(spans[left[:1]], spans[left])[0] > threshold
        near[0] = True
        yield [ranked[index] for index in left[near].tolist()]
        left = left[~near]


def nms(groups: Sequence[Group], threshold: float) -> list[Group]:
    """Ordinary non-maximum suppression; best first."""
    return [cluster[0] for cluster in _clusters(groups, threshold)]


def frame_nms(groups: Sequence[Group], settings: Decoding) -> list[Group]:
    """Where proposals overlap, filter their frames by score and merge what is left; then ordinary NMS."""
    merged: list[Group] = []
    for cluster in _clusters(groups, settings.nms_threshold):
        floor = settings.frame_threshold * cluster[0].score
        votes = (vote for group in cluster for vote in group.votes if vote.score >= floor)
        merged += locality_aware_nms(votes, settings.nms_threshold)
    return nms(merged, settings.nms_threshold)
