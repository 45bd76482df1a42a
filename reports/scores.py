"""The scores of one result file, as `evaluate --json` and `recall --json` print them. Metrics are fractions."""

import math

from msgspec import Struct

Interval = tuple[float, float]


def position(values: list[float], wanted: float) -> int | None:
    """Where a threshold stands in a list, allowing for 0.9 being written 0.8999999999999999."""
    return next((index for index, value in enumerate(values) if math.isclose(value, wanted, abs_tol=1e-9)), None)


class Finding(Struct):
    """Something that the audit noticed, and how many rows, videos or classes it touches."""

    code: str
    message: str
    count: int = 0


class Intervals(Struct):
    """95% intervals from a bootstrap over videos."""

    rounds: int
    seed: int
    mAP: list[Interval]
    average_mAP: Interval


class Mistake(Struct):
    """One kind of false positive: how many in all and among the top-ranked, and the mAP gained without them."""

    kind: str
    count: int
    among_top: int
    mAP_gain: float


class LengthGroup(Struct):
    """The instances of some range of lengths, and how many of them no detection matched."""

    seconds: str
    instances: int
    missed: int


class Diagnosis(Struct):
    """Where a score is lost at one tIoU. The top-ranked detections of a class are as many as it has instances."""

    threshold: float
    hits: int
    false_positives: list[Mistake]
    misses: list[LengthGroup]


class DetectionScores(Struct, omit_defaults=True):
    """`mAP[i]` and `AP[class][i]` belong to `thresholds[i]`."""

    protocol: str
    thresholds: list[float]
    mAP: list[float]
    average_mAP: float
    AP: dict[str, list[float]]
    audit: list[Finding]
    subset: str = ""
    synthetic: bool = False
    intervals: Intervals | None = None
    diagnosis: Diagnosis | None = None

    def at(self, threshold: float) -> float | None:
        """The mAP at a tIoU, if that was scored."""
        index = position(self.thresholds, threshold)
        return None if index is None else self.mAP[index]

    def class_at(self, name: str, threshold: float) -> float | None:
        """A class's AP at a tIoU, if that was scored."""
        index = position(self.thresholds, threshold)
        return None if index is None or name not in self.AP else self.AP[name][index]


class RecallAtAN(Struct):
    """Recall against tIoU, with an average of `AN` proposals a video."""

    AN: float
    thresholds: list[float]
    recall: list[float]

    def at(self, threshold: float) -> float | None:
        """The recall at a tIoU, if that was scored."""
        index = position(self.thresholds, threshold)
        return None if index is None else self.recall[index]


class RecallScores(Struct, omit_defaults=True):
    """`AR[j]` is the recall, averaged over `thresholds`, with an average of `AN[j]` proposals a video."""

    protocol: str
    thresholds: list[float]
    AN: list[float]
    AR: list[float]
    AUC_percent: float
    recall_at_AN: RecallAtAN
    AR_at: dict[str, float]
    audit: list[Finding]
    subset: str = ""
    synthetic: bool = False
