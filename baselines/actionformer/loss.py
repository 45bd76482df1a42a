"""What each point should predict, and the loss: focal for the classes, and distance-IoU for the two ends."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from tadbench.baselines.training.processes import processes, total

from .network import Prediction
from .recipe import Recipe

_ALPHA = 0.25
_MOMENTUM = 0.9


def targets(prediction: Prediction, actions: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Each point's (classes,) labels and its two offsets, from (start, end, class) rows in steps.

    A point takes the shortest action whose centre is near and whose farther end is in its level's range, and the
    classes of all that are as short.
    """
    position, level = prediction.points
    if not len(actions):
        return torch.zeros_like(prediction.logits), torch.zeros_like(prediction.offsets)
    (start, end, label), position, stride = actions.T, position[:, None], (1 << level)[:, None]
    least, most = torch.tensor(recipe.network.ranges, device=level.device)[level].T[..., None]
    before, after = position - start, end - position
    farther = torch.maximum(before, after)
    fits = (before > 0) & (after > 0) & (farther >= least) & (farther <= most)
    if recipe.loss.radius:
        fits &= (position - (start + end) / 2).abs() < stride * recipe.loss.radius
    length = torch.where(fits, end - start, torch.inf)
    shortest, chosen = length.min(dim=1, keepdim=True)
    labels = (fits & (length <= shortest + 1e-3)).float() @ F.one_hot(label.long(), prediction.logits.shape[1]).float()
    return labels.clamp(max=1), torch.cat([before.gather(1, chosen), after.gather(1, chosen)], dim=1) / stride


def focal(logits: Tensor, labels: Tensor) -> Tensor:
    """The summed focal loss, with an exponent of 2."""
    probability = logits.sigmoid()
    wrong = probability + labels - 2 * probability * labels
    entropy = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return (entropy * wrong.square() * (1 - _ALPHA + (2 * _ALPHA - 1) * labels)).sum()


def distance_iou(found: Tensor, true: Tensor) -> Tensor:
    """The summed loss of segments that share a point, given as their (before, after) distances from it."""
    hull = torch.maximum(found, true).sum(dim=1).clamp(min=1e-8)
    centres_apart = (found - true).diff(dim=1)[:, 0] / 2
    return (1 - torch.minimum(found, true).sum(dim=1) / hull + (centres_apart / hull).square()).sum()


def batch_loss(
    predictions: Sequence[Prediction],
    actions: Sequence[Tensor],
    normaliser: Tensor,
    recipe: Recipe,
    *,
    counts: bool = True,
) -> Tensor:
    """This process's term of the batch's loss, and an update of the running `normaliser`.

    A process with no share of the batch runs a video that does not count, as the others wait for its gradients.
    """
    pairs = [targets(own, true, recipe) for own, true in zip(predictions, actions, strict=True)]
    labels, ends = (torch.cat(side) for side in zip(*pairs, strict=True))
    logits, offsets = (torch.cat([own[side] for own in predictions]) for side in (0, 1))  # type: ignore[misc]
    positive, smoothing = labels.sum(dim=1) > 0, recipe.loss.smoothing
    normaliser.lerp_(total(positive.sum() * counts).clamp(min=1).float(), 1 - _MOMENTUM)
    classes = focal(logits, labels * (1 - smoothing) + smoothing / (labels.shape[1] + 1))
    loss = classes + recipe.loss.regression_weight * distance_iou(offsets[positive], ends[positive])
    return loss * (processes() * counts) / normaliser.clone()
