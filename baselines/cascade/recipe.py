"""Recipes: every setting of a run, typed and validated. docs/recipes.md explains each one."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_text

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e6)]
Side = Annotated[int, Meta(ge=8, le=1024)]
Engine = Literal["literal", "tuned"]
Precision = Literal["fp32", "bf16"]
BUILT_IN = ("paper", "quick", "fast")
STAGES = ("classifier", "detector")
FITTING = ("training.memory_mb", "detector.recompute", "detector.accumulate")
"""The keys that fit a training to a machine. As with the number of threads, a change to them keeps all work."""


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a recipe."""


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


class Schedule(Section, frozen=True):
    """How one network is trained. `batch` is the global batch, over all processes."""

    steps: Annotated[int, Meta(ge=0)]
    batch: Count
    optimizer: Literal["sgd", "adamw"]
    learning_rate: Amount
    decay_every: Count
    momentum: Annotated[float, Meta(ge=0, lt=1)]
    weight_decay: Amount
    clip_norm: Amount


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
    device: Literal["auto", "cpu", "cuda"]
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
        return dict(_flatten(msgspec.json.decode(msgspec.json.encode(self))))

    def updated(self, settings: dict[str, Any], source: str = "--set") -> Recipe:
        """This recipe with other values for some dotted keys."""
        known = self.flat()
        for key in settings.keys() - known.keys():
            nearest = difflib.get_close_matches(key, known, 1, 0)[0]
            raise InputError(f"{source}: there is no recipe key {key!r}. The nearest is {nearest!r}.")
        return _validate(known | settings, source)


def stage_of(key: str) -> str | None:
    """The one stage whose training a key bears on, or None for a key of both."""
    section = "classifier" if key == "windows.positive_tiou" else key.split(".")[0]
    return section if section in STAGES else None


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        is_section = isinstance(value, dict) and not prefix
        yield from _flatten(value, f"{key}.") if is_section else [(prefix + key, value)]


def _validate(settings: dict[str, Any], source: str) -> Recipe:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return msgspec.convert(nested, Recipe)
    except msgspec.ValidationError as error:
        problem = re.sub(r" - at `\$\.(.*)`", r" for \1", str(error))
        raise InputError(f"{source}: {problem}. See docs/recipes.md.") from None


def load_recipe(name: str, dataset: str = "thumos14", settings: Iterable[str] = (), base: str = "paper") -> Recipe:
    """A built-in recipe or a TOML file, with its `[datasets.<dataset>]` table and then KEY=VALUE settings applied.

    A file changes the built-in recipe that its `base` key names, or else `base`.
    """
    path = Path(__file__).parent / "recipes" / f"{name}.toml" if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise InputError(f"There is no recipe {name!r}. Choose {', '.join(BUILT_IN)}, or name a TOML file.")
    text = read_text(path)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: a value is nested too deeply. See docs/recipes.md.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    base, overrides = table.pop("base", base), table.pop("datasets", {})
    if base not in BUILT_IN:
        raise InputError(f"{path}: `base` must be one of {', '.join(BUILT_IN)}.")
    benchmarks = ("thumos14", "activitynet", "mpii-cooking", "custom")
    if not isinstance(overrides, dict) or not all(
        k in benchmarks and isinstance(v, dict) for k, v in overrides.items()
    ):
        raise InputError(f"{path}: the tables under `datasets` must be named {', '.join(benchmarks)}.")
    values = {"name": path.stem} | dict(_flatten(table)) | dict(_flatten(overrides.get(dataset, {})))
    recipe = _validate(values, name) if name == "paper" else load_recipe(base, dataset).updated(values, name)
    return recipe.updated(dict(map(_parse_setting, settings)))


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting}: write KEY=VALUE, like classifier.steps=100.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except RecursionError:
        raise InputError(f"--set {key}: the value is nested too deeply. See docs/recipes.md.") from None
    except ValueError:
        return key.strip(), value
