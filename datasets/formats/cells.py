"""Numbers and clock times, as programs, spreadsheets and people write them."""

import re
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats

_NUMBER = r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)"
_GROUPED = r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?"
"""A number with thousands separators, such as 1,234.5 or 1 234."""
CLOCK = r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]?\d(?:[.,]\d+)?)"
TIMECODE = r"\d+:\d\d:\d\d[:;]\d+"


def is_number(cell: str) -> bool:
    """Whether a cell holds a number or a clock time."""
    return re.fullmatch(f"(?i){_NUMBER}|{CLOCK}", cell) is not None


def clock_seconds(cell: str) -> float | None:
    """The seconds of h:mm:ss or m:ss, with any decimals; None for any other cell."""
    found = re.fullmatch(CLOCK, cell)
    return (3600 * int(found[1] or 0) + 60 * int(found[2])) + float(found[3].replace(",", ".")) if found else None


def positive_number(cell: str) -> float | None:
    """A rate or a length such as "25", "29,97 fps" or "30000/1001"; None for anything else."""
    found = re.fullmatch(r"(?i)(\d*[.,]?\d+)(?:/([1-9]\d*))? ?(?:fps|hz|s)?", cell.strip())
    return (float(found[1].replace(",", ".")) / int(found[2] or 1) or None) if found else None


class Numbers:
    """Reads one file's numeric cells. What a comma or a clock time means may show only in its other cells."""

    def __init__(self, error: Callable[[int, str], InputError]) -> None:
        self._error, self._points = error, False
        self._commas: list[tuple[int, str]] = []
        self.clocks: dict[str, int] = {}

    def column(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> Floats:
        """The cells' values, with NaN for an empty one."""
        try:
            values = msgspec.convert(cells, list[float], strict=False)
            self._points = self._points or "." in "".join(cells)
        except msgspec.ValidationError:
            values = [self._value(name, cell.strip(), line) for cell, line in zip(cells, lines, strict=True)]
        return np.array(values, float)

    def _value(self, name: str, cell: str, line: int) -> float:
        if ":" in cell and name in ("start", "end", "duration") and (seconds := clock_seconds(cell)) is not None:
            self.clocks.setdefault(cell, line)
            return seconds
        if re.fullmatch(TIMECODE, cell):
            raise self._error(line, f"the {name} {cell!r} is a timecode that ends in frames. Write it like 0:01:02.5.")
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if (grouped := re.fullmatch(_GROUPED, cell)) and (grouped[2] or grouped[1] not in ".,"):
            cell = cell.replace(grouped[1], "")
        if cell and not re.fullmatch(_NUMBER, cell, re.IGNORECASE):
            raise self._error(line, f"the {name} {cell[:60]!r} is not a number. Write it like 1234.5.")
        if "," in cell:
            self._commas.append((line, cell))
        self._points = self._points or "." in cell
        return float(cell.replace(",", ".") or "nan")

    def check(self) -> None:
        """Refuse a file whose numbers can be read in two ways."""
        doubtful = [entry for entry in self._commas if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", entry[1])]
        if self._commas and (self._points or len(doubtful) == len(self._commas)):
            line, cell = (doubtful or self._commas)[0]
            raise self._error(
                line,
                f"the comma in {cell!r} may mark decimals or thousands. "
                "Write all numbers with a decimal point and no thousands separator.",
            )
        hourly = [cell for cell in self.clocks if cell.count(":") == 2]
        are_minutes = len(hourly) == len(self.clocks) > 2 or all(int(cell.split(":")[0]) >= 24 for cell in hourly)
        if hourly and are_minutes and all(cell.endswith(":00") for cell in hourly):
            raise self._error(
                self.clocks[hourly[0]],
                f"every h:mm:ss ends in :00, like {hourly[0]!r}, as when a spreadsheet takes minutes for hours. "
                "Write the times in seconds, or end one in :00.0 if they are whole minutes.",
            )
