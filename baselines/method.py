"""What the harness asks of a method. A method knows no metric and no report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import msgspec

from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import Video

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the units done and the units in all."""

Proposal = tuple[float, float, float]
"""Start and end in seconds, and score."""

Detection = tuple[float, float, str, float]
"""Start and end in seconds, label and score."""

UNREADABLE_NOTES = "unreadable"
"""Where in its folder `fit` may note the videos that it left out."""


def silent(task: str, done: int, total: int) -> None:
    """A progress callback that shows nothing."""


@dataclass(frozen=True)
class TrainingSet:
    """The labels and files to learn from. `cache` is a folder for what the folds of a run can share."""

    truth: Truth
    files: Mapping[str, Path]
    seed: int
    cache: Path
    unreadable: dict[str, str] = field(default_factory=dict)
    """`fit` adds each video that it had to leave out, with the cause."""


class Work(msgspec.Struct):
    """The video's size, and what was done for the detections: the grid's windows, and each network's passes."""

    source_frames: int = 0
    frames: int = 0
    windows: int = 0
    classified: int = 0
    refined: int = 0
    duration: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            *(a + b for a, b in zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True))
        )


class Variant(msgspec.Struct):
    """The cascade's answer at another watershed threshold."""

    threshold: float
    candidates: list[Proposal]
    detections: list[Detection]


class Output(msgspec.Struct):
    """A method's answer for one video. A method without classes gives None for `detections`.

    Where `proposals` are filled up for the recall curves, `unpadded` has the method's own.
    """

    candidates: list[Proposal] = []
    proposals: list[Proposal] = []
    detections: list[Detection] | None = []
    work: Work = msgspec.field(default_factory=Work)
    sweep: list[Variant] = []
    unpadded: list[Proposal] | None = None


class Method(Protocol):
    """A temporal action detector."""

    def fit(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Train, keeping checkpoints in `folder`. Work that is finished there is loaded, not done again."""

    def detect(self, video: Video) -> Output:
        """Find the actions in one video."""
