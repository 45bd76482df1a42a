"""Dividing a data set's videos into training and test."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .files import digest
from .truth import Truth, subset_key


@dataclass(frozen=True)
class Fold:
    """The videos of one training and of its test. A data set with a single fold names it ""."""

    name: str
    train: Sequence[str]
    test: Sequence[str]


def single_fold(truth: Truth, train: str, test: str) -> list[Fold]:
    """Train on one subset, which a data set for testing alone may lack, and test on another."""
    trainable = subset_key(train) in map(subset_key, truth.subsets)
    return [Fold("", truth.subset(train).videos if trainable else [], truth.subset(test).videos)]


def leave_out(videos: Sequence[str], values: Mapping[str, str]) -> list[Fold]:
    """One fold for each value, tested on the videos that have it. A video without a value is always trained on."""
    folds = []
    for value in sorted(set(values.values()), key=lambda value: re.sub(r"\d+", lambda n: n[0].zfill(20), value)):
        test = [video for video in videos if values.get(video) == value]
        folds.append(Fold(value, [video for video in videos if values.get(video) != value], test))
    return folds


def fold_folder(name: str) -> str:
    """A fold's name as that of a folder, whatever the labels put in it."""
    plain = re.sub(r"[^\w-]", "_", name)[:60]
    return plain if plain == name else f"{plain}-{digest(name)[:8]}"
