"""What the cascade says of a video beyond its detections: its candidates, its work and its other thresholds."""

import msgspec

from tadbench.baselines.method import Detection, Output, Proposal


class Work(msgspec.Struct):
    """The frames in use, and what was done for the detections: the grid's windows, and each network's passes."""

    frames: int = 0
    windows: int = 0
    classified: int = 0
    refined: int = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)))


class Variant(msgspec.Struct):
    """The answer at another watershed threshold."""

    threshold: float
    candidates: list[Proposal]
    detections: list[Detection]


class CascadeOutput(Output):
    """The answer of the cascade or of one of its ablations."""

    candidates: list[Proposal] = msgspec.field(default_factory=list)
    work: Work = msgspec.field(default_factory=Work)
    sweep: list[Variant] = msgspec.field(default_factory=list)
