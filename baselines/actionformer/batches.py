"""What the network is shown: a video's features at the right length, and for training a random part of them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from tadbench.baselines.training.processes import share
from tadbench.datasets.segments import Floats
from tadbench.datasets.video.features import Features, map_features

from .recipe import Recipe

_TRIES = 200


def timing(video: Features, recipe: Recipe) -> Features:
    """The video with the steps that the network sees."""
    return video.resized(recipe.network.length) if recipe.network.resize else video


def read_steps(video: Features, part: slice = slice(None)) -> Tensor:
    """Some of a video's (steps, channels) features, interpolated if it was resized."""
    array = map_features(video.path)
    if len(array) == len(video):
        return torch.from_numpy(np.ascontiguousarray(array[part], np.float32))
    whole = torch.from_numpy(np.ascontiguousarray(array, np.float32))
    return F.interpolate(whole.T[None], len(video), mode="linear")[0].T[part]


class Batches:
    """Each epoch goes through the videos in a new order, and leaves out those that do not fill a batch.

    `actions` are each video's (start, end, class) rows, in steps.
    """

    def __init__(self, videos: Sequence[Features], actions: Sequence[Floats], recipe: Recipe, seed: int) -> None:
        self._videos, self._actions, self._recipe, self._seed = videos, actions, recipe, seed
        self._size = min(recipe.training.batch, len(videos))
        self.per_epoch = len(videos) // self._size

    def draw(self, step: int) -> list[Tensor]:
        """This process's share of a step's batch: each video's features, and then its actions."""
        epoch, place = divmod(step, self.per_epoch)
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._videos))
        chosen = order[place * self._size : (place + 1) * self._size].tolist()
        return [
            tensor for at in share(chosen) for tensor in self._crop(at, np.random.default_rng([self._seed, epoch, at]))
        ]

    def _crop(self, at: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A part that holds enough of some action, if the video has one. Actions with too little in it are dropped."""
        video, actions, training = self._videos[at], self._actions[at], self._recipe.training
        least, most = (max(round(own * len(video)), 1) for own in sorted(training.crop))
        length = self._recipe.network.length
        length = length if len(video) > length else int(rng.integers(least, most + 1))
        margin = video.first / video.step  # The first step lies in the middle of its frames.
        for start in rng.integers(len(video) - length + 1, size=_TRIES).tolist():
            spans = np.clip(actions[:, :2] - start, -margin, length + margin)
            kept = np.diff(spans)[:, 0] >= training.least_kept * np.diff(actions[:, :2])[:, 0]
            if kept.any() or not len(actions):
                break
        rows = np.column_stack([spans, actions[:, 2]])[kept]
        return read_steps(video, slice(start, start + length)), torch.from_numpy(rows).float()
