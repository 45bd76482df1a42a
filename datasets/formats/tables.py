"""Typed columns, whether they come from a file, a DataFrame or a dictionary of arrays."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.segments import Floats, Ints

from .cells import positive_number
from .headings import FRAMES, meanings, plain, time_unit


@dataclass
class Table:
    """A text column is held as codes into its distinct values; a blank number is NaN.

    Starts and ends are seconds, unless their headings say that they are frames.
    """

    source: str
    lines: Ints
    unit: str = "line"
    numbers: dict[str, Floats] = field(default_factory=dict)
    texts: dict[str, tuple[Ints, tuple[str, ...]]] = field(default_factory=dict)
    in_frames: bool = False
    has_clock_times: bool = False

    def text(self, name: str) -> list[str]:
        """A text column, row by row; empty cells if the table lacks it."""
        codes, values = self.texts.get(name, (np.zeros(len(self.lines), int), ("",)))
        return [values[code] for code in codes.tolist()]

    def per_video(self, videos: Sequence[str], name: str) -> dict[str, float]:
        """Each video's positive number in a text column. One of its rows is enough to give it."""
        codes, cells = self.texts.get(name, (np.zeros(0, int), ()))
        numbers = [positive_number(cell) for cell in cells]
        values: dict[str, float] = {}
        for row, (video, code) in enumerate(zip(videos, codes.tolist(), strict=False)):
            if (number := numbers[code]) and not math.isclose(values.setdefault(video, number), number, rel_tol=1e-3):
                raise self.error(row, f"{video} already has the {name} {values[video]:g}. Give a video only one.")
        return values

    def error(self, row: int, problem: str) -> InputError:
        """An error that names the file and the row's line."""
        return InputError(f"{self.source}, {self.unit} {self.lines[row]}: {problem}")

    def require(self, *names: str) -> None:
        """Refuse a blank cell, a NaN or an infinity in those of the columns that the table has."""
        for name in names:
            if name in self.numbers and not np.isfinite(self.numbers[name]).all():
                row = int(np.argmin(np.isfinite(self.numbers[name])))
                raise self.error(row, f"the {name} is empty, NaN or infinite. Give a number or remove the row.")
            if name in self.texts and "" in self.texts[name][1]:
                raise self.error(self.text(name).index(""), f"the {name} is empty. Fill it in or remove the row.")


class Columns(ABC):
    """Headed columns. A column goes by its plain heading, and by what that means."""

    def __init__(self, source: object, headings: Iterable[object]) -> None:
        self.source, self.written = str(source), [str(heading) for heading in headings]
        self.headings = [plain(heading) for heading in self.written]
        self.header = meanings(self.headings)

    def has(self, *names: str) -> bool:
        """Whether all these columns are there."""
        return all(name in self.header or name in self.headings for name in names)

    def read(self, texts: Sequence[str], numbers: Sequence[str], optional: Collection[str] = ()) -> Table:
        """The named columns. Class ids stand in for labels, and a duration for the end where nothing else can be it."""
        places = {name: own for name in (*texts, *numbers) if (own := self._places(name))}
        if "label" in texts and "label" not in places and self.has("label_id"):
            places["label"] = self._places("label_id")
        may_end = any(re.search("end|stop|fin|off", heading) for heading in self.header if heading != "start")
        lasting = "end" in numbers and self.has("duration") and not may_end
        if lasting:
            places["end"] = self._places("duration")
        for name in (*texts, *numbers):
            if len(own := places.get(name, [])) > 1 and name != "label_id":
                both = " and ".join(repr(self.written[at]) for at in own[:2])
                raise InputError(f"{self.source}: two columns, {both}, both mean {name!r}. Remove or rename one.")
            if not own and name not in optional:
                needed = ", ".join(name for name in (*texts, *numbers) if name not in optional)
                raise InputError(
                    f"{self.source}: there is no {name!r} column. It needs {needed}; it has {some(self.written, 20)}."
                )
        table = self._table(*({name: places[name][0] for name in own if name in places} for own in (texts, numbers)))
        units = {name: time_unit(self.headings[places[name][0]]) for name in ("start", "end") if name in table.numbers}
        if len(set(units.values())) > 1:
            raise InputError(f"{self.source}: the start is in {units['start']} and the end in {units['end']}. Use one.")
        for name, unit in units.items():
            if table.has_clock_times and unit != "seconds":
                raise InputError(
                    f"{self.source}: the {name} is headed as {unit}, but has clock times. Head it {name!r}."
                )
            times, table.in_frames = table.numbers[name], unit == FRAMES
            table.numbers[name] = times / 1000 if unit == "milliseconds" else times * 60 if unit == "minutes" else times
        if lasting:
            table.numbers["end"] = table.numbers["start"] + table.numbers["end"]
        return table

    def _places(self, name: str) -> list[int]:
        names = self.header if name in self.header else self.headings
        return [at for at, own in enumerate(names) if own == name]

    @abstractmethod
    def _table(self, texts: dict[str, int], numbers: dict[str, int]) -> Table:
        """The columns at these places, as they are written."""
