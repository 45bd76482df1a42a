"""One table, as a page shows it and as CSV and LaTeX."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from tadbench.datasets.formats.writing import as_cell

MISSING = "\N{EN DASH}"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    MISSING: "--",
    "\n": " ",
}


@dataclass(frozen=True)
class Cell:
    """What a cell shows. A number has its exact `value`, which the page sorts by."""

    text: str
    value: float | None = None
    link: str | None = None
    style: str = ""


Rows = list[list[Cell | str]]


def number(value: float | None, pattern: str = ",.0f") -> Cell:
    """A number, or an empty cell for one that we lack."""
    return Cell(MISSING, style="number") if value is None else Cell(format(value, pattern), value, style="number")


def mean_of(values: Sequence[float | None], scale: float = 100, pattern: str = ".1f") -> Cell:
    """The mean over seeds, with their standard deviation if there are several. Fractions become percentages."""
    known = [scale * value for value in values if value is not None]
    if not known or len(known) < len(values):
        return number(None)
    spread = f" ± {stdev(known):{pattern}}" if len(known) > 1 else ""
    return Cell(f"{fmean(known):{pattern}}{spread}", fmean(known), style="number")


def percent(value: float | None, pattern: str = ".1f") -> Cell:
    """A fraction as a percentage."""
    return mean_of([value], pattern=pattern)


def giga(counts: Sequence[float | None]) -> Cell:
    """The mean of counts in billions, with digits enough for a small one."""
    count = counts[0] or 1e9
    counts = counts[:1] if len(set(counts)) == 1 else counts
    return mean_of(counts, 1e-9, ",.1f" if count >= 1e10 else f",.{max(3, 11 - int(math.log10(count)))}f")


def between(interval: tuple[float, float] | None, pattern: str = ".1f") -> Cell:
    """An interval of fractions, in percent."""
    if interval is None:
        return number(None)
    return Cell(f"{100 * interval[0]:{pattern}} to {100 * interval[1]:{pattern}}", 100 * interval[0], style="number")


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. The first `ours` rows are this report's own measurements."""

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    ours: int = 0
    folded: bool = False

    @property
    def cells(self) -> list[list[Cell]]:
        """The rows, with plain text as cells too."""
        return [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers."""
        cells = self.cells
        return [any(row[at].style == "number" for row in cells) for at in range(len(self.columns))]

    def csv(self, generated: bool) -> str:
        """The table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

        def plain(cell: Cell) -> str:
            if cell.style != "number":
                return as_cell(cell.link or cell.text)
            text = "" if cell.value is None else cell.text.replace(",", "").removeprefix("+")
            return text if " " not in text else as_cell(text)

        stream = io.StringIO()
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow([*map(as_cell, self.columns), *["Data"] * generated])
        writer.writerows([*map(plain, row), *["generated"] * generated] for row in self.cells)
        return stream.getvalue()

    def latex(self, caption: str) -> str:
        """A `table` environment for the booktabs and graphicx packages, shrunk if it is wider than the line."""

        def escape(text: str) -> str:
            return text.translate(str.maketrans(_LATEX))

        def line(texts: Sequence[str]) -> str:
            return " & ".join(map(escape, texts)) + r" \\"

        cells = self.cells
        wide = [any(len(row[at].text) > 50 for row in cells) for at in range(len(self.columns))]
        kinds = "".join(
            "r" if right else "p{7cm}" if long else "l" for right, long in zip(self.numeric, wide, strict=True)
        )
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape(re.sub(r'^Table [0-9]+[.] ', '', caption))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{kinds}}}",
            r"\toprule",
            line(self.columns),
            r"\midrule",
            *(line([cell.text for cell in row]) for row in cells),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"
