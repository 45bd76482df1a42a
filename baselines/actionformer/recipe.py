"""ActionFormer's settings. The defaults are its authors' (docs/actionformer.md)."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from tadbench.baselines.recipes import (
    Amount,
    Count,
    Device,
    Section,
    Settings,
    Share,
    check_keys,
    flat,
    parse_settings,
    read_settings,
    typed,
)
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike
from tadbench.datasets.video.features import Layout, Positive

from .authors import read_config

BUILT_IN = ("thumos14", "activitynet", "small")
Whole = Annotated[int, Meta(ge=0)]
Rate = Annotated[float, Meta(ge=0, lt=1)]


class Network(Section, frozen=True):
    """Each level of the pyramid has half the steps of the one before, a range, and a window (0 for all its steps)."""

    length: Annotated[int, Meta(ge=1, le=1 << 20)] = 2304
    resize: bool = False
    classes: bool = True
    width: Annotated[int, Meta(ge=1, le=1 << 14)] = 512
    head_width: Annotated[int, Meta(ge=1, le=1 << 14)] = 512
    heads: Count = 4
    embedding_layers: Annotated[int, Meta(ge=1, le=100)] = 2
    stem_blocks: Annotated[int, Meta(ge=0, le=100)] = 2
    head_layers: Annotated[int, Meta(ge=2, le=100)] = 3
    windows: tuple[Whole, ...] = (0,) * 6
    ranges: tuple[tuple[Amount, Amount], ...] = ((0, 4), (4, 8), (8, 16), (16, 32), (32, 64), (64, 10000))
    positions: bool = False
    drop_path: Rate = 0.1

    def __post_init__(self) -> None:
        if not 0 < len(self.ranges) == len(self.windows) <= 16:
            raise ValueError("`ranges` and `windows` need one entry for each of 1 to 16 levels")
        if self.width % self.heads or self.length % self.multiple:
            raise ValueError(f"`width` must be a multiple of `heads`, and `length` of {self.multiple}")

    @property
    def multiple(self) -> int:
        """What the authors pad a sequence to a multiple of, if it is longer than `length`."""
        return max(max(window // 2 * 2, 1) << level for level, window in enumerate(self.windows))


class Training(Section, frozen=True):
    """`epochs` follow the warm-up's. Any `steps` replace their number, and the warm-up keeps its share."""

    epochs: Whole = 30
    warmup_epochs: Whole = 5
    steps: Whole = 0
    batch: Count = 8
    learning_rate: Amount = 1e-3
    weight_decay: Amount = 0.0
    clip_norm: Amount = 0.0
    average: Rate = 0.999
    crop: tuple[Share, Share] = (1.0, 1.0)
    least_kept: Share = 0.5
    subsets: tuple[str, ...] = ()
    class_count: Whole = 0


class Loss(Section, frozen=True):
    """A `radius` of 0 makes every step inside an action positive."""

    radius: Amount = 1.5
    regression_weight: Amount = 1.0
    smoothing: Rate = 0.0
    prior: Annotated[float, Meta(gt=0, lt=1)] = 0.01
    first_normaliser: Positive = 2000


class Decoding(Section, frozen=True):
    """Lengths are in steps."""

    least_probability: Share = 0.001
    most_per_level: Count = 5000
    least_length: Amount = 0.05
    sigma: Positive = 0.5
    least_score: Share = 0.01
    most: Count = 1000
    by_class: bool = True
    voting: Share = 0.75
    video_scores: str = ""


class Recipe(Section, frozen=True):
    """All that a run of ActionFormer is set by."""

    name: str = ""
    device: Device = "auto"
    checkpoint_seconds: Amount = 60
    features: Layout = field(default_factory=Layout)
    network: Network = field(default_factory=Network)
    training: Training = field(default_factory=Training)
    loss: Loss = field(default_factory=Loss)
    decoding: Decoding = field(default_factory=Decoding)

    def training_settings(self) -> Settings:
        """The settings that the weights depend on."""
        idle = ("name", "device", "checkpoint_seconds", "decoding.")
        return {key: value for key, value in flat(self).items() if not key.startswith(idle)}


def load_recipe(source: PathLike, dataset: str, settings: Iterable[str] = ()) -> Recipe:
    """A built-in recipe, a TOML file or the authors' YAML, with KEY=VALUE settings applied."""
    path = Path(__file__).with_name("recipes") / f"{source}.toml" if source in BUILT_IN else Path(source)
    if not path.is_file():
        raise InputError(f"There is no recipe file {source}. ActionFormer's own are {', '.join(BUILT_IN)}.")
    own = read_config(path) if path.suffix.lower() in (".yaml", ".yml") else read_settings(path, dataset)
    known = [*flat(Recipe()), *(f"features.{name}" for name in Layout.__struct_fields__)]
    changes = parse_settings(settings)
    check_keys(own, known, str(source))
    check_keys(changes, known, "--set")
    return typed(own | changes, Recipe, f"{source} with --set" if changes else str(source))
