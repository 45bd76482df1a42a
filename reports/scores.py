"""The scores of one result file, as `evaluate --json` and `recall --json` print them. Metrics are fractions."""

import math
from collections.abc import Mapping

from msgspec import Struct, structs

Interval = tuple[float, float]
CHARACTERISTICS = {"coverage": "Share of the video", "length": "Length (s)", "instances": "Instances in the video"}
"""What DETAD divides the instances by."""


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


class Official(Struct):
    """The same detections under the benchmark's own kit. `why` explains a difference, in a sentence."""

    protocol: str
    mAP: list[float]
    average_mAP: float
    AP: dict[str, list[float]]
    why: str


class RecallKx(Struct):
    """`at["5x"][i]` is Recall@5x at `thresholds[i]`."""

    thresholds: list[float]
    at: dict[str, list[float]]


class Mistake(Struct):
    """One kind of false positive: how many among the best 10 G and the best 1 G, and the mAP_N gained without them.

    `profile` has its share of each slice of G detections. A diagnosis that lacks it counts all detections, in mAP.
    """

    kind: str
    count: int
    among_top: int
    mAP_gain: float
    profile: list[float] = []


class TopRanked(Struct):
    """Each class's best 10 G detections, where G is its number of instances: each slice's size and share of hits."""

    detections: list[int]
    hits: list[float]
    average_mAP_N: float
    AP_N: dict[str, float]


class LengthGroup(Struct):
    """The instances of some range of lengths, and how many of them were missed."""

    seconds: str
    instances: int
    missed: int


class Bucket(Struct):
    """The instances in one range of a characteristic, their misses, and the mAP_N on them alone."""

    name: str
    range: str
    instances: int
    missed: int
    miss_rate: float | None = None
    mAP_N: float | None = None


class Diagnosis(Struct):
    """DETAD's analyses. Each figure is a mean over `thresholds`, rounded if it is a count.

    mAP_N is mAP as if every class had `N` instances. `buckets` has "length", "instances" and, where the videos'
    durations are known, "coverage". Release 0.1.0 wrote only the first four fields.
    """

    threshold: float
    hits: int
    false_positives: list[Mistake]
    misses: list[LengthGroup]
    thresholds: list[float] = []
    N: float | None = None
    left_out: int = 0
    """The instances that DETAD drops: those of no length and, on its benchmarks, those longer than their video."""
    average_mAP_N: float | None = None
    AP_N: dict[str, float] = {}
    top_ranked: TopRanked | None = None
    buckets: dict[str, list[Bucket]] = {}


class DetectionScores(Struct, omit_defaults=True):
    """`mAP[i]` and `AP[class][i]` belong to `thresholds[i]`. Per-frame scores have one value and no threshold."""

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
    labels: str = ""
    """What the labels were recognised as."""
    task: str = ""
    official: Official | None = None
    recall: RecallKx | None = None

    def at(self, threshold: float) -> float | None:
        """The mAP at a tIoU, if that was scored."""
        index = position(self.thresholds, threshold)
        return None if index is None else self.mAP[index]

    def by_kit(self) -> "DetectionScores":
        """The scores of the benchmark's official kit, where that is another protocol."""
        if not (kit := self.official) or kit.protocol == self.protocol:
            return self
        scores = {"protocol": kit.protocol, "mAP": kit.mAP, "average_mAP": kit.average_mAP, "AP": kit.AP}
        return structs.replace(self, **scores, intervals=None, official=None)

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


def p_text(p_value: float) -> str:
    """A p-value as a table shows it."""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def shared_findings(methods: Mapping[str, DetectionScores]) -> list[tuple[str, Finding]]:
    """Each finding of the methods' audits once, with the names of those that have it."""
    sharing: dict[tuple[str, str, int], list[str]] = {}
    for name, scores in methods.items():
        for finding in scores.audit:
            sharing.setdefault((finding.code, finding.message, finding.count), []).append(name)
    return [("all" if len(own) == len(methods) > 1 else ", ".join(own), Finding(*key)) for key, own in sharing.items()]
