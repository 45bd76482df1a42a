"""How one network is trained."""

from typing import Annotated, Literal

from msgspec import Meta

from tadbench.baselines.recipes import Amount, Count, Section

Precision = Literal["fp32", "bf16"]


class Schedule(Section, frozen=True):
    """`batch` is the global batch, over all processes."""

    steps: Annotated[int, Meta(ge=0)]
    batch: Count
    optimizer: Literal["sgd", "adamw"]
    learning_rate: Amount
    decay_every: Count
    momentum: Annotated[float, Meta(ge=0, lt=1)]
    weight_decay: Amount
    clip_norm: Amount
