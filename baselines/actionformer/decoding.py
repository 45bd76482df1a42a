"""From the points' predictions to a video's detections."""

import numpy as np
import torch

from tadbench.datasets.segments import Floats, Ints, pairwise_tiou

from .network import Prediction
from .recipe import Decoding


def decode(prediction: Prediction, settings: Decoding) -> tuple[Floats, Floats, Ints]:
    """The (N, 2) spans in steps, their scores and their classes, the best first."""
    spans, scores, labels = candidates(prediction, settings)
    rows, decayed = soft_nms(spans, scores, labels * settings.by_class, settings)
    has_votes = not settings.by_class and settings.voting and len(rows)
    return vote(spans[rows], spans, scores, settings.voting) if has_votes else spans[rows], decayed, labels[rows]


def candidates(prediction: Prediction, settings: Decoding) -> tuple[Floats, Floats, Ints]:
    """Each level's most probable pairs of a point and a class."""
    probability, classes = prediction.logits.sigmoid().flatten(), prediction.logits.shape[1]
    chosen, first = [], 0
    for own in probability.split([count * classes for count in prediction.counts]):
        best, places = own.topk(min(settings.most_per_level, len(own)), sorted=False)
        chosen.append(first + places[best > settings.least_probability])
        first += len(own)
    pairs, (position, level) = torch.cat(chosen), prediction.points
    point = pairs // classes
    before, after = (prediction.offsets[point] * (1 << level[point, None])).T
    spans = torch.stack([position[point] - before, position[point] + after], dim=1)
    kept = spans[:, 1] - spans[:, 0] > settings.least_length
    return spans[kept].cpu().numpy(), probability[pairs][kept].cpu().numpy(), (pairs % classes)[kept].cpu().numpy()


def soft_nms(spans: Floats, scores: Floats, groups: Ints, settings: Decoding) -> tuple[Ints, Floats]:
    """The rows that Gaussian soft-NMS within each group leaves best, with their decayed scores.

    Scores only fall, so taking the best of all groups each time gives the final order, and can stop at the last one
    that is wanted.
    """
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    pools = [(spans[rows, 0], spans[rows, 1], np.diff(spans[rows])[:, 0] + 1e-6, scores[rows]) for rows in members]
    best, taken, decayed = np.array([pool[3].max() for pool in pools]), list[int](), list[float]()
    while len(taken) < settings.most and best.any():
        group = int(best.argmax())
        start, end, length, score = pools[group]
        at = int(score.argmax())
        taken.append(members[group][at])
        decayed.append(float(score[at]))
        overlap = np.minimum(end, end[at]) - np.maximum(start, start[at])
        near = np.flatnonzero(overlap > 0)
        tiou = overlap[near] / (length[near] + length[at] - overlap[near])
        score[near] *= np.exp(tiou * tiou / -settings.sigma)
        score[at] = 0
        best[group] = top if (top := score.max()) >= settings.least_score else 0
    return np.array(taken, int), np.array(decayed)


def vote(kept: Floats, spans: Floats, scores: Floats, least_tiou: float) -> Floats:
    """Move each kept span to the mean of the candidates that overlap it well, by their scores and overlaps."""
    tiou = pairwise_tiou(kept, spans)
    weights = tiou * (tiou >= least_tiou) * scores
    return weights @ spans / weights.sum(axis=1, keepdims=True)
