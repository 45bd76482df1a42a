"""The cascade's recipes: every setting, typed and validated. docs/recipes.md explains each one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from tadbench.baselines import recipes
from tadbench.baselines.recipes import Amount, Count, Device, Section, Share
from tadbench.baselines.training.schedule import Precision, Schedule
from tadbench.datasets.errors import InputError

Side = Annotated[int, Meta(ge=8, le=1024)]
Engine = Literal["literal", "tuned"]
BUILT_IN = ("paper", "quick", "fast")
STAGES = ("classifier", "detector")
FITTING = ("training.memory_mb", "detector.recompute")
"""The keys that fit a training to a machine. As with the number of threads, a change to them keeps all work."""


class Frames(Section, frozen=True):
    """How video is decoded."""

    size: Side
    rate: Annotated[float, Meta(gt=0, le=1000)] | Literal["native"]


class Windows(Section, frozen=True):
    """The multi-scale sliding windows."""

    lengths: Annotated[tuple[Annotated[int, Meta(ge=8, le=8192)], ...], Meta(min_length=1)]
    samples: Annotated[int, Meta(ge=8, multiple_of=8)]
    positive_tiou: Share

    def __post_init__(self) -> None:
        shortest = self.lengths[0]
        if shortest % self.samples or any(length % shortest for length in self.lengths):
            raise ValueError("the first length must be a multiple of `samples`, and the others of the first")
        if list(self.lengths) != sorted(set(self.lengths)):
            raise ValueError("the lengths must rise")


class Classifier(Schedule, frozen=True):
    """The coarse stage."""

    size: Side
    width: Count
    motion_share: Share
    stretch: Share


class Detector(Schedule, frozen=True):
    """The fine stage."""

    weights: str
    stages: Annotated[int, Meta(ge=0, le=3)]
    cells: Annotated[int, Meta(ge=1, le=8)]
    frozen: bool
    views: Count
    width: Count
    dropout: Annotated[float, Meta(ge=0, lt=1)]
    context: Annotated[float, Meta(ge=0, le=4)]
    look_weight: Share
    smoothing: Annotated[float, Meta(ge=0, lt=0.5)]
    class_weight: Amount
    true_share: Share
    jitter: Share
    recompute: bool
    accumulate: Count


class Training(Section, frozen=True):
    """What both trainings share."""

    precision: Precision
    smallest_crop: Annotated[float, Meta(gt=0, le=1)]
    flip: bool
    lighting: Share
    memory_mb: Count


class Candidates(Section, frozen=True):
    """The watershed."""

    threshold: Share
    tolerance: Share
    longest: Annotated[int, Meta(ge=8, le=65536)]


class Decoding(Section, frozen=True):
    """From the detector's frames to detections."""

    short_frames: Annotated[int, Meta(ge=0)]
    frame_threshold: Share
    cut_penalty: Share
    small_share: Share
    top_classes: Count
    length_weight: Annotated[float, Meta(ge=0, le=10)]
    nms_threshold: Share


class Curves(Section, frozen=True):
    """The further candidates behind the recall curves, and the thresholds of the accuracy-against-cost curve."""

    thresholds: tuple[Share, ...]
    tolerances: tuple[Share, ...]
    per_video: Count
    nms_threshold: Share
    sweep: tuple[Share, ...]


class Recipe(Section, frozen=True):
    """All the settings of a run."""

    name: str
    methods: tuple[str, ...]
    engine: Engine
    precision: Precision
    device: Device
    checkpoint_seconds: Amount
    frames: Frames
    windows: Windows
    classifier: Classifier
    detector: Detector
    training: Training
    candidates: Candidates
    decoding: Decoding
    curves: Curves

    def __post_init__(self) -> None:
        if self.engine == "literal" and self.precision != "fp32":
            raise ValueError("the literal engine is the fp32 reference; use bf16 with the tuned engine")
        if self.candidates.longest < self.windows.lengths[-1]:
            raise ValueError("`candidates.longest` must be at least the longest window")
        if self.windows.samples % self.detector.accumulate:
            raise ValueError("`detector.accumulate` must divide `windows.samples`")

    @property
    def rate(self) -> float | None:
        """The frames per second to resample to, or None for each video's own."""
        return None if self.frames.rate == "native" else self.frames.rate

    def training_settings(self) -> dict[str, Any]:
        """The settings that the weights depend on, by dotted key."""
        sections = ("frames", "windows", "classifier", "detector", "training")
        return {key: own for key, own in self.flat().items() if key.split(".")[0] in sections and key not in FITTING}

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        return recipes.flat(self)

    def updated(self, settings: dict[str, Any], source: str = "--set") -> Recipe:
        """This recipe with other values for some dotted keys."""
        recipes.check_keys(settings, self.flat(), source)
        return recipes.typed(self.flat() | settings, Recipe, source)


def stage_of(key: str) -> str | None:
    """The one stage whose training a key bears on, or None for a key of both."""
    section = "classifier" if key == "windows.positive_tiou" else key.split(".")[0]
    return section if section in STAGES else None


def load_recipe(name: str, dataset: str = "", settings: Iterable[str] = (), base: str = "paper") -> Recipe:
    """A built-in recipe or a TOML file, with its `[datasets.<dataset>]` table and then KEY=VALUE settings applied.

    A file changes the built-in recipe that its `base` key names, or else `base`.
    """
    path = Path(__file__).parent / "recipes" / f"{name}.toml" if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise InputError(f"There is no recipe {name!r}. Choose {', '.join(BUILT_IN)}, or name a TOML file.")
    values = recipes.read_settings(path, dataset)
    if (base := values.pop("base", base)) not in BUILT_IN:
        raise InputError(f"{path}: `base` must be one of {', '.join(BUILT_IN)}.")
    recipe = (
        recipes.typed(values, Recipe, name) if name == "paper" else load_recipe(base, dataset).updated(values, name)
    )
    return recipe.updated(recipes.parse_settings(settings))
