"""The types of `results.json`: the contract between a run and a page. A new field needs a default."""

from typing import Any, Literal

from msgspec import Struct

from .scores import DetectionScores, Interval, Official, RecallScores

FORMAT_VERSION = 1
CASCADE = "cascade"
THE_PAPER = "Coarse-to-fine (the paper)"


class Layer(Struct):
    """One layer or block, read from the model."""

    name: str
    operation: str
    output: list[int]
    parameters: int
    multiply_adds: int


class Network(Struct):
    """One pass through a network, as fvcore counts it. `uncounted` lists the operators that it has no rule for."""

    input: list[int]
    parameters: int
    multiply_adds: int
    uncounted: dict[str, int]
    layers: list[Layer]


class Formula(Struct):
    """The multiply-adds without the gate (Cdec) and with it (Cour), and the terms that they come from."""

    windows: float
    pass_rate: float
    Cdec: float
    Cour: float


class Cost(Struct):
    """Equations 4 and 5, three ways. Above the break-even pass rate, the gate costs more than it saves."""

    classifier: Network
    detector: Network
    frames: int
    candidates: int
    printed: Formula
    corrected: Formula
    measured: Formula
    break_even_pass_rate: float


class Stage(Struct):
    """A median time, the source frames per second that it makes, and the least and greatest time."""

    seconds: float
    fps: float
    spread: Interval


class Profile(Struct):
    """What `profile --json` prints. Only the cascade has `stages`, a `cost`, an engine and a precision.

    Its `decode` is timed alone; in a detection it overlaps the other stages.
    """

    frames: int
    seconds: float
    fps: float
    spread: Interval
    repeats: int
    stages: dict[str, Stage]
    multiply_adds: int
    cost: Cost | None
    peak_memory_mb: float
    peak_gpu_memory_mb: float | None
    engine: str
    precision: str
    hardware: str
    synthetic: bool


class MethodResult(Struct):
    """Another method's scores and cost on the same videos."""

    detection: DetectionScores | None
    proposals: RecallScores
    multiply_adds: int | None = None


class GatePoint(Struct):
    """The cascade at one watershed threshold. An instance is lost when no candidate covers half of it."""

    threshold: float
    candidates: int
    multiply_adds: int
    recall_lost: float
    mAP: float


class Transfer(Struct):
    """AR@100 on the classes that training saw, and on the others."""

    seen: float
    unseen: float


class Timeline(Struct):
    """Part of one video: rows of (start, end, label), and (time, base64 JPEG) frames."""

    video: str
    seconds: Interval
    rows: dict[str, list[tuple[float, float, str]]]
    frames: list[tuple[float, str]] = []


class Published(Struct):
    """Somebody else's figure, in percent as it was printed. `at` is its tIoU or its number of proposals."""

    dataset: str
    method: str
    metric: str
    at: float
    value: float
    split: str
    input: str
    year: str
    source: str
    note: str


class Verdict(Struct):
    """What the runs say of one of the paper's claims."""

    claim: str
    claimed: str
    tolerance: str
    outcome: Literal["reproduced", "not reproduced", "not tested"]
    reason: str


class Provenance(Struct):
    """What it takes to repeat a run."""

    command: str
    seed: int
    precision: str
    engine: str
    hardware: str
    processes: int
    versions: dict[str, str]
    label_hashes: dict[str, str]
    finished: str
    imagenet_hash: str | None = None
    """The SHA-256 of the weights file that the detector started from."""
    code_hash: str | None = None
    """The hash of a user's method's code."""
    trained_code_hash: str | None = None
    """That of the code that trained it, if it has changed since."""


class Results(Struct, kw_only=True):
    """One run. `detection` and `proposals` are its method's; one without classes has no detections."""

    format_version: int = FORMAT_VERSION
    synthetic: bool
    dataset: str
    method: str = CASCADE
    """What `--method` was."""
    input: str = "video"
    name: str
    """What the tables call the method."""
    comparable: bool
    """Whether it was tested on the benchmark's own videos, or four fifths of them, as published figures are."""
    papers_method: bool
    detection: DetectionScores | None
    proposals: RecallScores
    methods: dict[str, MethodResult] = {}
    multiply_adds: int | None = None
    """Over the test videos that could be read. For the cascade it is the paper's count, Cour."""
    test_videos: int = 0
    detections: int = 0
    unreadable: dict[str, str] = {}
    """Test videos whose actions count as missed, with the causes. If there is one, the run is incomplete."""
    untrained_on: dict[str, str] = {}
    excluded: list[str] = []
    fused_video_scores: str | None = None
    supplied_weights: str | None = None
    """The hash of the weights, if they were given and not trained."""
    fold_column: str | None = None
    folds: dict[str, float] = {}
    transfer: dict[str, Transfer] = {}
    cost: Cost | None = None
    profile: Profile | None = None
    gate: list[GatePoint] = []
    timeline: Timeline | None = None
    losses: dict[str, list[float]] = {}
    settings: dict[str, Any] = {}
    changed_settings: dict[str, str] = {}
    """The `paper` recipe's value of each setting that the run changed."""
    departures: list[str] = []
    published: list[Published] = []
    verdicts: list[Verdict] = []
    provenance: Provenance

    def __post_init__(self) -> None:
        if self.multiply_adds is None and self.cost:  # Release 0.1.0 has it only there.
            self.multiply_adds = round(self.cost.measured.Cour)


class Paper(Struct):
    """Runs joined into one report. Each group holds the seeds of one setting."""

    groups: list[list[Results]]
    published: list[Published]
    verdicts: list[Verdict]


class Difference(Struct):
    """A method's lead over another in mean mAP. `p_value` is corrected for the number of pairs; `interval` is not."""

    lead: float
    interval: Interval
    p_value: float


class Effort(Struct):
    """What a compared run spent on its test videos. `counted` says how its multiply-adds were found."""

    multiply_adds: int | None
    counted: str
    fps: float | None
    peak_memory_mb: float | None
    test_videos: int
    input: str
    hardware: str


class Entry(Struct):
    """One compared method. `mAP` has None where it gave no file for a threshold; `scores` is at the main threshold."""

    name: str
    files: list[str]
    mAP: list[float | None]
    mean: float
    interval: Interval | None
    over: dict[str, Difference]
    by_protocol: dict[str, float]
    scores: DetectionScores
    precision: list[float]
    proposals: RecallScores
    effort: Effort | None = None
    official: Official | None = None
    """At the thresholds that it is ranked by."""


class Comparison(Struct, kw_only=True):
    """Result files side by side, best first by their mean over `ranked_on`, the thresholds that all of them have."""

    format_version: int = FORMAT_VERSION
    synthetic: bool
    truth: str
    labels: str = ""
    subset: str
    task: str = ""
    protocol: str
    thresholds: list[float]
    ranked_on: list[float]
    main_threshold: float
    rounds: int
    recalls: list[float]
    methods: list[Entry]
    timelines: list[Timeline]
