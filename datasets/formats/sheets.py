"""Tables of text and numbers, as programs, spreadsheets and people save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats, Ints, Vocabulary

if TYPE_CHECKING:
    import pandas as pd

_SPELLINGS = {
    "video": "videoid videoname videouid",
    "start": "tstart tinit starttime",
    "end": "tend endtime",
    "label": "class classid classname labelname action type",
    "score": "scores confidence conf prob probability",
    "subset": "split",
    "fps": "framerate",
}
_COLUMN_OF = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
_BLANKS = " "
_SEPARATORS = ("\t", ";", ",", "|", _BLANKS)
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
"""A number with thousands separators, such as 1,234.5 or 1 234."""
_BLOCK_CHARACTERS = 1 << 18


def column_name(heading: object) -> str:
    """The column that a heading means: "Start (s)" and "t-start" are both "start"."""
    plain = re.sub(r"[(\[](s|sec|seconds)[)\]]|[\W_]", "", str(heading).lower())
    return _COLUMN_OF.get(plain, plain)


@dataclass
class Table:
    """Typed columns. A text column is held as codes into its distinct values; a blank number is NaN."""

    source: str
    lines: Ints
    unit: str = "line"
    numbers: dict[str, Floats] = field(default_factory=dict)
    texts: dict[str, tuple[Ints, tuple[str, ...]]] = field(default_factory=dict)

    def text(self, name: str) -> list[str]:
        """A text column, row by row."""
        codes, values = self.texts[name]
        return [values[code] for code in codes.tolist()]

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


def _positions(source: str, header: Sequence[str], wanted: Sequence[str], optional: Collection[str]) -> dict[str, int]:
    for name in wanted:
        if header.count(name) > 1:
            raise InputError(f"{source}: two columns both mean {name!r}. Remove or rename one.")
        if name not in header and name not in optional:
            needed = ", ".join(name for name in wanted if name not in optional)
            raise InputError(f"{source}: there is no {name!r} column. It needs {needed}; it has {', '.join(header)}.")
    return {name: header.index(name) for name in wanted if name in header}


def read_frame(frame: pd.DataFrame, texts: Sequence[str], numbers: Sequence[str], optional: Collection[str]) -> Table:
    """The named columns of a DataFrame."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Give a path or a pandas DataFrame, not a {type(frame).__name__}.")
    table = Table("The DataFrame", np.arange(len(frame)), "row")
    header = [column_name(heading) for heading in frame.columns] or [*texts, *numbers]
    for name, position in _positions(table.source, header, [*texts, *numbers], optional).items():
        column = frame.iloc[:, position] if len(frame.columns) else pd.Series([])
        if name in numbers:
            table.numbers[name] = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        else:
            codes, values = pd.factorize(column, use_na_sentinel=False)
            # pandas turns a column of whole numbers into floats as soon as one cell is empty.
            whole = [int(v) if isinstance(v, float | np.floating) and float(v).is_integer() else v for v in values]
            table.texts[name] = codes, tuple("" if pd.isna(value) else str(value).strip() for value in whole)
    return table


class Sheet:
    """A text table whose separator and first row have been found.

    `known` are the column names that mark a header. `layouts` are the column orders that a file with no header may
    have, told apart by their lengths.
    """

    def __init__(self, path: Path, text: str, known: Collection[str], layouts: Sequence[Sequence[str]] = ()) -> None:
        self.path = path
        self._text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        self._separator, self._offset, self._line = ",", len(self._text), 1
        self._commas: list[tuple[int, str]] = []
        self._points = False
        self.header = list(layouts[0]) if layouts else []
        lines = self._text[:_BLOCK_CHARACTERS].split("\n")[:100]
        if not self._find_header(lines, known) and not self._find_first_row(lines, layouts):
            first = next((line for line in lines if line.strip(" \t,;")), "")
            if first or not layouts:
                expected = " or ".join(f"'{' '.join(layout)}'" for layout in layouts)
                raise InputError(
                    f"{path}: found no header with columns such as {', '.join(known)}"
                    + (f", and no row like {expected}" if layouts else "")
                    + f". The file starts with {first[:80]!r}."
                )

    def _begin(self, lines: list[str], index: int, separator: str, header: Sequence[str]) -> bool:
        self._offset, self._line = sum(len(line) + 1 for line in lines[:index]), index + 1
        self._separator, self.header = separator, list(header)
        return True

    def _find_header(self, lines: list[str], known: Collection[str]) -> bool:
        """The header is the line that names the most known columns; a title may name a few too."""
        options = [
            (index, separator, [column_name(cell) for cell in self._split(line.lstrip("# "), separator)])
            for index, line in enumerate(lines)
            if not re.search(r"\d\.\d", line)
            for separator in _SEPARATORS
        ]
        options = [option for option in options if not any(name.isdigit() for name in option[2])]
        if not options:
            return False
        index, separator, names = max(options, key=lambda option: len(set(option[2]) & set(known)))
        if len(set(names) & set(known)) < 2 or (
            separator == _BLANKS and 2 * len(set(names) & set(known)) <= len(names)
        ):
            return False
        return self._begin(lines, index + 1, separator, names)

    def _find_first_row(self, lines: list[str], layouts: Sequence[Sequence[str]]) -> bool:
        """Titles are passed over. A line with a number for a start or an end is a row, even a faulty one."""
        faulty = None
        for index, line in enumerate(lines):
            for separator in _SEPARATORS if not line.startswith("#") else ():
                cells = self._split(line.rstrip(" \t,;"), separator)
                for layout in layouts:
                    times = [cell for cell, name in zip(cells, layout, strict=False) if name in ("start", "end", "fps")]
                    numeric = sum(bool(_NUMBER.fullmatch(cell)) for cell in times)
                    if numeric == len(times) and len(cells) == len(layout):
                        return self._begin(lines, index if faulty is None else faulty, separator, layout)
                    if numeric and len(cells) > 2 and faulty is None:
                        faulty = index
        return False

    @staticmethod
    def _split(line: str, separator: str) -> list[str]:
        if separator == _BLANKS:
            return [cell.strip('"') for cell in line.split()]
        return [cell.strip() for cell in next(csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True))]

    def read(self, texts: Sequence[str], numbers: Sequence[str], optional: Collection[str] = ()) -> Table:
        """The named columns."""
        positions = _positions(str(self.path), self.header, [*texts, *numbers], optional)
        numeric = {name: position for name, position in positions.items() if name in numbers}
        vocabularies = {name: Vocabulary() for name in positions if name in texts}
        floats: dict[str, list[Floats]] = {name: [np.empty(0)] for name in numeric}
        codes: dict[str, list[Ints]] = {name: [np.empty(0, int)] for name in vocabularies}
        all_lines: list[Ints] = [np.empty(0, int)]
        for first, block in self._blocks():
            lines, columns, values = self._regular(first, block, numeric) or self._irregular(first, block, numeric)
            all_lines.append(lines)
            for name in numeric:
                floats[name].append(np.array(values[name], float))
            for name, vocabulary in vocabularies.items():
                codes[name].append(vocabulary.encode(columns[positions[name]]))
        self._check_commas()
        return Table(
            str(self.path),
            np.concatenate(all_lines),
            numbers={name: np.concatenate(parts) for name, parts in floats.items()},
            texts={name: (np.concatenate(parts), vocabularies[name].names) for name, parts in codes.items()},
        )

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole rows that fit the processor's cache, each with its first line's number."""
        text, offset, line = self._text, self._offset, self._line
        while offset < len(text):
            stop = text.find("\n", offset + _BLOCK_CHARACTERS) + 1 or len(text)
            if text.count('"', offset, stop) % 2:
                stop = len(text)
            block = text[offset:stop]
            yield line, block
            offset, line = stop, line + block.count("\n")

    def _regular(
        self, first: int, block: str, numeric: dict[str, int]
    ) -> tuple[Ints, list[list[str]], dict[str, list[float]]] | None:
        """Split a block in one go, if every line is a full, unquoted row with plain numbers."""
        if '"' in block or "#" in block or not numeric:
            return None
        block, width, mark = block.rstrip("\n") + "\n", len(self.header), self._separator
        cells = block.replace("\n", f"{mark}\0{mark}").split(None if mark == _BLANKS else mark)
        rows = block.count("\n")
        if cells[width :: width + 1] != ["\0"] * rows:
            return None
        columns = [cells[position : rows * (width + 1) : width + 1] for position in range(width)]
        try:
            values = {name: msgspec.convert(columns[at], list[float], strict=False) for name, at in numeric.items()}
        except msgspec.ValidationError:
            return None
        self._points = self._points or any("." in "".join(columns[at]) for at in numeric.values())
        return np.arange(first, first + rows), columns, values

    def _rows(self, first: int, block: str) -> Iterator[tuple[int, list[str]]]:
        if self._separator == _BLANKS:
            yield from enumerate((self._split(line, _BLANKS) for line in block.split("\n")), first)
            return
        reader = csv.reader(io.StringIO(block), delimiter=self._separator, skipinitialspace=True)
        try:
            for cells in reader:
                if self._separator == "\t" and len(cells) < len(self.header):
                    cells = " ".join(cells).split()
                yield first + reader.line_num - 1, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{self.path}, line {first + reader.line_num - 1}: {error}. Check its quotes.") from None

    def _irregular(
        self, first: int, block: str, numeric: dict[str, int]
    ) -> tuple[Ints, list[list[str]], dict[str, list[float]]]:
        """Read a block row by row, passing over empty rows, comments and repeats of the header."""
        width, probe = len(self.header), next(iter(numeric.values()), 0)
        lines, rows = [], []
        for line, cells in self._rows(first, block):
            cells += [""] * (width - len(cells))
            if not any(cells):
                continue
            if not _NUMBER.fullmatch(cells[probe]) and (
                re.match(r"#(\s|$)", cells[0]) or [column_name(cell) for cell in cells] == self.header
            ):
                continue
            if any(cells[width:]):
                raise InputError(
                    f"{self.path}, line {line}: {len(cells)} values for the {width} columns {', '.join(self.header)}. "
                    "Put quotes around a value that holds the separator."
                )
            lines.append(line)
            rows.append(cells)
        columns = [[cells[position] for cells in rows] for position in range(width)]
        values = {
            name: [self._number(line, name, cell) for line, cell in zip(lines, columns[at], strict=True)]
            for name, at in numeric.items()
        }
        return np.array(lines, int), columns, values

    def _number(self, line: int, name: str, cell: str) -> float:
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if (grouped := _GROUPED.fullmatch(cell)) and (grouped[2] or grouped[1] not in ".,"):
            cell = cell.replace(grouped[1], "")
        if cell and not _NUMBER.fullmatch(cell):
            raise InputError(f"{self.path}, line {line}: the {name} {cell!r} is not a number. Write it like 1234.5.")
        if "," in cell:
            self._commas.append((line, cell))
        self._points = self._points or "." in cell
        return float(cell.replace(",", ".") or "nan")

    def _check_commas(self) -> None:
        """1,234 is a decimal only in a file whose other numbers show that the comma is its decimal mark."""
        doubtful = [entry for entry in self._commas if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", entry[1])]
        if self._commas and (self._points or len(doubtful) == len(self._commas)):
            line, cell = (doubtful or self._commas)[0]
            raise InputError(
                f"{self.path}, line {line}: the comma in {cell!r} may mark decimals or thousands. "
                "Write all numbers with a decimal point and no thousands separator."
            )
