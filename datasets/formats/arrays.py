"""Columns that are in memory: a DataFrame, or a dictionary of lists, arrays or tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tadbench.datasets.errors import InputError
from tadbench.datasets.segments import Floats, Ints, Vocabulary

from .cells import Numbers
from .tables import Columns, Table


class Arrays(Columns):
    """A DataFrame, a dictionary of columns, or a list of rows that are dictionaries."""

    def __init__(self, columns: Any) -> None:
        if isinstance(columns, list) and columns and all(isinstance(row, Mapping) for row in columns):
            columns = {heading: [row.get(heading) for row in columns] for heading in columns[0]}
        kind = "dictionary" if isinstance(columns, Mapping) else "DataFrame"
        if not isinstance(columns, Mapping) and not hasattr(columns, "columns"):
            raise InputError(f"Give a path, a pandas DataFrame or a dictionary, not a {type(columns).__name__}.")
        if kind == "DataFrame" and any(columns.index.names) and {*columns.index.names}.isdisjoint(columns.columns):
            columns = columns.reset_index()
        pairs = list(columns.items()) or [(name, []) for name in ("video", "start", "end", "label", "score")]
        super().__init__(f"The {kind}", [heading for heading, _ in pairs])
        self._columns = [column for _, column in pairs]

    def _table(self, texts: dict[str, int], numbers: dict[str, int]) -> Table:
        columns = {name: _flat(self._columns[at]) for name, at in (texts | numbers).items()}
        shapes = {name: column.shape for name, column in columns.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(f"{self.source} needs one value a row in each column. Their shapes are: {listed}.")
        table = Table(self.source, np.arange(len(next(iter(columns.values())))), "row")
        cells = Numbers(table.error)
        table.numbers = {name: _numbers(name, columns[name], cells) for name in numbers}
        table.texts = {name: _texts(columns[name]) for name in texts}
        cells.check()
        table.has_clock_times = bool(cells.clocks)
        return table


def _flat(column: Any) -> Any:
    """A Series as it is, and anything else as an array. A list of each video's arrays is joined."""
    if hasattr(column, "factorize"):
        return column
    if hasattr(column, "detach"):  # A tensor, which may be on a GPU, in bf16 or part of a graph.
        return column.detach().cpu().double().numpy()
    if isinstance(column, Sequence) and column and hasattr(column[0], "shape") and not np.isscalar(column[0]):
        return np.concatenate([np.atleast_1d(_flat(part)) for part in column])
    return column if isinstance(column, np.ndarray) else np.array(column, object)


def _numbers(name: str, column: Any, cells: Numbers) -> Floats:
    if column.dtype.kind == "m":
        return np.asarray(column / np.timedelta64(1, "s"), float)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return np.asarray(column, float)
    values = column.astype(object).where(column.notna(), None) if hasattr(column, "notna") else column
    return cells.column(name, [_text(value) for value in values], range(len(values)))


def _texts(column: NDArray[Any] | Any) -> tuple[Ints, tuple[str, ...]]:
    if hasattr(column, "factorize"):
        codes, values = column.factorize(use_na_sentinel=False)
        return codes, tuple("" if empty else _text(value) for value, empty in zip(values, values.isna(), strict=True))
    vocabulary = Vocabulary()
    return vocabulary.encode(column.tolist()), tuple(map(_text, vocabulary.values))


def _text(value: object) -> str:
    """pandas turns a column of whole numbers into floats as soon as one cell is empty."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value)) if float(value).is_integer() else repr(float(value))
    return "" if value is None else str(value).strip()
