"""What the harness asks of a method. A method knows no metric and no report."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.inputs import Input, Inputs

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the units done and the units in all."""

Proposal = tuple[float, float, float]
"""Start and end in seconds, and score."""

Detection = tuple[float, float, str, float]
"""Start and end in seconds, label and score."""


def silent(task: str, done: int, total: int) -> None:
    """A progress callback that shows nothing."""


class Action(NamedTuple):
    """A labelled action, in seconds."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class TrainingSet:
    """The labels and files to learn from. `cache` is a folder for what the folds of a run can share."""

    truth: Truth
    inputs: Inputs
    seed: int
    cache: Path
    unreadable: dict[str, str] = field(default_factory=dict)
    """The videos that had to be left out, with the causes."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels that a detection may have, in alphabetical order."""
        return self.truth.classes

    @property
    def files(self) -> Mapping[str, Path]:
        """The file of each training video that was found."""
        return self.inputs.files

    def videos(self) -> Iterator[tuple[Input, list[Action]]]:
        """Each training video that can be read, with its actions. Some may have none."""
        actions: dict[str, list[Action]] = {name: [] for name in self.truth.videos}
        for name, start, end, label, _ in self.truth.instances.ordered().rows():
            actions[name].append(Action(start, end, label))
        for name in (name for name in actions if name not in self.unreadable):
            try:
                video = self.inputs.open(name)
            except UnreadableVideo as error:
                self.unreadable[name] = error.cause
            else:
                yield video, actions[name]


class Output(msgspec.Struct):
    """A method's answer for one video. A method without classes gives None for `detections`.

    Recall is measured on the `proposals`, or on the detections where there are none. If the proposals are filled up for
    the recall curves, `unpadded` has the method's own, which outside video scores are fused with.
    """

    detections: list[Detection] | None = []
    proposals: list[Proposal] | None = None
    unpadded: list[Proposal] | None = None


class Method(Protocol):
    """A temporal action detector. One that needs no training may leave `fit` out."""

    def fit(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Train, and save the result in `folder`. Work that is finished there is loaded, not done again."""

    def detect(self, video: Input) -> Output:
        """Find the actions in one video."""
