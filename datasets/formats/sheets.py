"""Tables of text, as programs, spreadsheets and people save them."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats, Ints, Vocabulary

from .cells import Numbers, is_number
from .headings import meanings, plain, time_unit
from .tables import Columns, Table

BLANKS = " "
SEPARATORS = ("\t", ";", ",", "|")
COMMENT = r"(#+|//|%)"
LARGE = 4 << 20
"""From this many characters on, pandas' reader saves more time than its import costs."""

_ROWS_AT_ONCE = 2000
_NUMERIC = ("start", "end", "fps", "frame")


class NoTable(InputError):
    """A text has neither a header nor a row of a known layout."""


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells."""
    line = line[:100_000].replace("\t", BLANKS).strip() if separator == BLANKS else line[:100_000]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def unix_lines(text: str) -> str:
    """Text with one kind of line end, and no byte order marks."""
    text = text.replace("\ufeff", "")  # Each of several joined files may have brought one.
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class Sheet(Columns):
    """A text table whose separator and first row have been found.

    `known` are the columns that mark a header, which needs `least` of them. `layouts` are the column orders that a file
    with no header may have, told apart by their lengths. `above` holds the cells of any lines above the table.
    """

    def __init__(
        self, path: Path, text: str, known: Collection[str], layouts: Sequence[Sequence[str]] = (), least: int = 2
    ) -> None:
        self.path, self._text = path, unix_lines(text)
        lines = self._text[: 1 << 19].split("\n", 100)[:100]
        header = _find_header(lines, known, least)
        found = header or _find_first_row(lines, layouts)
        first = next((line for line in lines if line.strip(" \t,;")), "")
        if not found and (first or not layouts):
            expected = " or ".join(f"'{' '.join(layout[:6])}'" for layout in layouts)
            raise NoTable(
                f"{path}: found no header with columns such as {', '.join(islice(known, 5))}"
                + (f", and no row like {expected}" if layouts else "")
                + f". The file starts with {first[:80]!r}."
            )
        index, self._separator, headings = found or (0, ",", layouts[0])
        super().__init__(path, headings)
        self._is_headed, self._skipped = bool(header), index + bool(header)
        self._offset = sum(len(line) + 1 for line in lines[: self._skipped])
        self.above = [split_line(line, self._separator) for line in lines[:index]]
        for line, cells in enumerate(self.above, 1):
            if self._is_row(cells) and not re.match(COMMENT, cells[0]):
                raise self._error(line, f"a row stands above the header on line {index + 1}. Move the header up.")

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def _is_row(self, cells: Sequence[str]) -> bool:
        """Whether these cells have numbers where a row has them, as no title or note does."""
        places = [at for at, name in enumerate(self.header) if name in (*_NUMERIC, "time", "value", "length")]
        return bool(places) and places[-1] < len(cells) and all(is_number(cells[at].strip()) for at in places)

    def _table(self, texts: dict[str, int], numbers: dict[str, int]) -> Table:
        if len(self._text) >= LARGE and (table := self._regular_table(texts, numbers)):
            return table
        rows, cells = self._rows({*texts.values(), *numbers.values()}), Numbers(self._error)
        vocabularies = {name: Vocabulary() for name in texts}
        floats: dict[str, list[Floats]] = {name: [np.empty(0)] for name in numbers}
        codes: dict[str, list[Ints]] = {name: [np.empty(0, int)] for name in texts}
        every_line: list[int] = []
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            lines, records = zip(*batch, strict=True)
            columns = list(zip(*records, strict=True))
            every_line += lines
            for name, at in numbers.items():
                floats[name].append(cells.column(name, columns[at], lines))
            for name, at in texts.items():
                codes[name].append(vocabularies[name].encode(columns[at]))
        cells.check()
        return Table(
            self.source,
            np.array(every_line, int),
            numbers={name: np.concatenate(parts) for name, parts in floats.items()},
            texts={name: (np.concatenate(parts), vocabularies[name].names) for name, parts in codes.items()},
            has_clock_times=bool(cells.clocks),
        )

    def _regular_table(self, texts: dict[str, int], numbers: dict[str, int]) -> Table | None:
        """The table as pandas reads it, if every line is a full row with plain numbers and no quotes."""
        import pandas as pd

        if not numbers or self._text.find('"', self._offset) >= 0:
            return None
        kinds = dict.fromkeys(range(len(self.header)), "object") | dict.fromkeys(numbers.values(), "float64")
        # Before 3.1, pandas rounds the last bit otherwise than Python unless it is asked.
        is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
        try:
            with warnings.catch_warnings(action="ignore"):
                frame = pd.read_csv(  # type: ignore[call-overload]
                    io.BytesIO(self._text[self._offset :].rstrip("\n").encode()),
                    sep=r"\s+" if self._separator == BLANKS else self._separator,
                    header=None,
                    dtype=kinds,
                    na_filter=False,
                    skip_blank_lines=False,
                    **({} if is_exact else {"float_precision": "round_trip"}),
                )
        except ValueError:
            return None
        firsts = () if 0 in numbers.values() else frame[0].unique()
        if frame.shape[1] != len(self.header) or any(re.match(rf"\s*{COMMENT}", cell) for cell in firsts):
            return None
        table = Table(self.source, self._skipped + 1 + np.arange(len(frame)))
        table.numbers = {name: frame[at].to_numpy(copy=True) for name, at in numbers.items()}
        for name, at in texts.items():
            codes, values = frame[at].factorize()
            table.texts[name] = codes, tuple(value.strip() for value in values)
        return table

    def _rows(self, used: Collection[int]) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line, filled up to the header's width. Empty rows, comments and repeated headers go."""
        body, width = self._text[self._offset :], len(self.header)
        lines = io.StringIO(body.replace("\t", BLANKS) if self._separator == BLANKS else body)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        read, has_plain, marked = 0, False, None
        probe = next((at for at, name in enumerate(self.header) if name in _NUMERIC), 0)
        try:
            for cells in reader:
                line, is_one_line, read = self._skipped + read + 1, reader.line_num == read + 1, reader.line_num
                is_plain = is_one_line and len(cells) == width and cells[0][:1].isalnum() and cells[probe][:1].isdigit()
                if row := cells if is_plain else self._tidy(line, cells, used):
                    if is_plain or not re.match(COMMENT, row[0]):
                        has_plain = True
                    else:
                        marked = marked or (line, row[0])
                    yield line, row
        except csv.Error as error:
            raise self._error(self._skipped + read + 1, f"{error}. Close the quote that opens here.") from None
        if marked and has_plain:
            problem = f"{marked[1][:60]!r} may be a name or a comment. Delete the row, or put another column first."
            raise self._error(marked[0], problem)

    def _tidy(self, line: int, cells: list[str], used: Collection[int]) -> list[str] | None:
        width = len(self.header)
        for at, cell in enumerate(cells):
            further = [own.split(self._separator) for own in cell.strip().split("\n")[1:]]
            if further and (at in used or any(map(self._is_row, further)) or _are_alike(further, width)):
                raise self._error(line, "a quote opens here and takes in the lines below. Close or remove the quote.")
        if self._separator == "\t" and not self._is_headed and len(cells) < width:  # Tabs and blanks are mixed.
            cells = " ".join(cells).split()
        cells = [cell.strip() for cell in cells] + [""] * (width - len(cells))
        if not any(cells) or re.match(rf"{COMMENT}(\s|$)", cells[0]):
            return None
        if re.match(COMMENT, cells[0]) and width > 1 and (not any(cells[1:]) or self.header[0] in _NUMERIC):
            return None
        headings = [] if any(map(is_number, cells)) else [plain(cell) for cell in cells[:width]]
        if meanings(headings) == self.header and [*map(time_unit, headings)] == [*map(time_unit, self.headings)]:
            return None
        if any(cells[width:]):
            count = max(at for at, cell in enumerate(cells, 1) if cell)
            raise self._error(
                line,
                f"{count} values for the {width} columns {', '.join(self.header[:12])}. "
                "Put quotes around a value that holds the separator.",
            )
        return cells[:width]


def _are_alike(lines: Sequence[Sequence[str]], width: int) -> bool:
    return all(len(cells) == width for cells in lines)


_Start = tuple[int, str, Sequence[str]]
"""A line's index, the separator and the headings."""


def _find_header(lines: Sequence[str], known: Collection[str], least: int) -> _Start | None:
    """The header is the line that names the most known columns; a title may name a few too."""
    best, most = None, least - 1
    for index, line in enumerate(lines):
        for separator in () if re.search(r"\d\.\d", line) else (*SEPARATORS, BLANKS):
            if separator not in line.replace("\t", "\t ") and (least > 1 or separator != ","):
                continue
            cells = split_line(line.lstrip("# "), separator)
            headings = [plain(cell) for cell in cells]
            named = len({*headings, *meanings(headings)}.intersection(known))
            is_prose = separator == BLANKS and 2 * named <= len(cells)
            if named > most and not is_prose and not any(heading.isdigit() for heading in headings):
                best, most = (index, separator, cells), named
    return best


def _find_first_row(lines: Sequence[str], layouts: Sequence[Sequence[str]]) -> _Start | None:
    """Titles are passed over. A line with a number for a start or an end is a row, even a faulty one."""
    faulty = None
    for index, line in enumerate(lines):
        for separator in () if line.startswith("#") else (*SEPARATORS, BLANKS):
            cells = split_line(line.rstrip(" \t,;"), separator)
            for layout in layouts:
                times = [cell for cell, name in zip(cells, layout, strict=False) if name in _NUMERIC]
                numeric = sum(map(is_number, times))
                if numeric == len(times) and len(cells) == len(layout):
                    return index if faulty is None else faulty, separator, layout
                is_full = len(cells) == len(layout) and is_number(cells[-1]) and separator != BLANKS
                if (numeric or is_full) and len(cells) > 2 and faulty is None:
                    faulty = index
    return None
