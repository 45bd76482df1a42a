"""The scoring protocols, as small frozen values. One engine serves them all (docs/protocols.md)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Flags, Segments

from .arrays import near_pairs

T = TypeVar("T")
Thresholds: TypeAlias = str | float | Iterable[float] | None
MAX_THRESHOLDS = 100


@dataclass(frozen=True)
class Protocol:
    """How detections are ranked, matched and averaged. The defaults are ActivityNet's."""

    name: str
    instances_claim: bool = False
    """Instances, in file order, each claim a detection; otherwise detections, by rank, each claim an instance."""
    strict: bool = False
    """A match needs more than the threshold, not just as much."""
    later_wins_ties: bool = True
    """Among equal scores the later row ranks first; otherwise videos go by name, and then the earlier row."""
    orders_ends: bool = False
    """A segment's ends are put in order, and the union is the hull of both segments."""
    skips_ambiguous: bool = False
    interpolated: bool = True
    lenient: bool = False
    """Repeated and empty instances are dropped, unknown labels ignored, and 0/0 is no match."""


PROTOCOLS = {
    "thumos14": Protocol(
        "thumos14",
        instances_claim=True,
        strict=True,
        later_wins_ties=False,
        orders_ends=True,
        skips_ambiguous=True,
        interpolated=False,
    ),
    "activitynet": Protocol("activitynet"),
    "opentad": Protocol("opentad", lenient=True),
}

ACTIVITYNET_THRESHOLDS: list[float] = np.linspace(0.5, 0.95, 10).tolist()


def choose(kind: str, name: str, options: Mapping[str, T]) -> T:
    """The option of this name, or an error that lists them."""
    if name.lower() not in options:
        raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(options)}.")
    return options[name.lower()]


def parse_thresholds(tiou: Thresholds, usual: Iterable[float] = ()) -> list[float]:
    """Thresholds from numbers, "0.3,0.5" or "0.5:0.05:0.95"; the `usual` ones for None."""
    if tiou is None:
        return list(usual)
    try:
        if isinstance(tiou, str) and ":" in tiou:
            first, step, last = map(float, tiou.split(":"))
            count = min(int((last - first) / step + 1e-9), MAX_THRESHOLDS) + 1
            values = [round(first + step * index, 10) for index in range(count)]
            # The official kit's 0.9 is 0.8999999999999999, and a tIoU can fall between the two.
            values = ACTIVITYNET_THRESHOLDS if (first, step, last) == (0.5, 0.05, 0.95) else values
        else:
            parts = tiou.split(",") if isinstance(tiou, str) else tiou if isinstance(tiou, Iterable) else [tiou]
            values = [float(part) for part in parts]
    except (ValueError, ArithmeticError):
        values = []
    if not 0 < len(values) <= MAX_THRESHOLDS or not all(0 < value <= 1 for value in values):
        raise InputError(
            f"--tiou {tiou}: give 1 to {MAX_THRESHOLDS} thresholds above 0 and up to 1, like 0.3,0.5 or 0.5:0.05:0.95."
        )
    return list(dict.fromkeys(values))


def are_distinct(instances: Segments) -> Flags:
    """OpenTAD's cleaning: no instance without length, and none within 1 ms at both ends of an earlier one."""
    start, end, kept = instances.start, instances.end, instances.end > instances.start
    starts = replace(instances, start=start, end=start + 2e-3)
    later, earlier = near_pairs(starts, starts, by_class=True)
    alike = (earlier < later) & (abs(start[later] - start[earlier]) <= 1e-3) & (abs(end[later] - end[earlier]) <= 1e-3)
    for row, other in sorted(zip(later[alike].tolist(), earlier[alike].tolist(), strict=True)):
        kept[row] &= not kept[other]
    return kept
