"""What happens in each generated video, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tadbench.datasets.truth import AMBIGUOUS

CLASSES = ("Kick", "Pump", "Swell", "Twirl", "Wave")
SEEN_CLASSES = CLASSES[:3]
ACTION_SHARE = 0.3
_LENGTHS = (32, 64, 128, 64, 256, 32, 128, 64, 512, 32, 64)


@dataclass(frozen=True)
class Action:
    """Frames `start` up to `end`. Several labels mean several motions at once."""

    start: int
    end: int
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Script:
    """What happens in one video."""

    frames: int
    actions: Sequence[Action]
    seed: int


Shot = tuple[str, Script, Fraction | int]
"""A video's path in the sample, its script and its frame rate."""

Layout = tuple[list[Shot], dict[str, str | bytes]]
"""A sample's videos, and its label files by path."""


def scripts(
    videos: int, actions_each: int, seed: int, *, stretch: int = 1, ambiguous: bool = False, one_class: bool = False
) -> list[Script]:
    """Plan videos that together hold every class and all five window lengths, times `stretch`.

    Unless each video has `one_class`, every fourth has a span with two labels. With `ambiguous`, another fourth has a
    faint motion labelled Ambiguous.
    """
    rng = np.random.default_rng(seed)
    deck = rng.permutation(videos * actions_each).reshape(videos, actions_each)
    planned = []
    for number, cards in enumerate(deck):
        lengths = [round(_LENGTHS[card % len(_LENGTHS)] * stretch * rng.uniform(0.9, 1.2)) for card in cards]
        labels: list[tuple[str, ...]] = [(CLASSES[card % len(CLASSES)],) for card in cards]
        if one_class:
            labels = [(CLASSES[3 * number % len(CLASSES)],)] * len(cards)
        elif number % 4 == 0:
            labels[0] += (CLASSES[(cards[0] + rng.integers(1, len(CLASSES))) % len(CLASSES)],)
        background = sum(lengths) * (1 / ACTION_SHARE - 1)
        if ambiguous and number % 4 == 1:
            lengths.append(48)
            labels.append((AMBIGUOUS,))
        room = np.convolve(lengths, [1, 1]) * rng.uniform(0.4, 1.6, len(lengths) + 1)
        gaps = np.round(background * room / room.sum()).astype(int)
        ends = np.cumsum(gaps[:-1] + lengths).tolist()
        actions = [Action(end - length, end, own) for end, length, own in zip(ends, lengths, labels, strict=True)]
        planned.append(Script(ends[-1] + int(gaps[-1]), actions, int(rng.integers(1 << 31))))
    return planned
