"""Published figures, in percent, each with its source; and a user's own table of more."""

from pathlib import Path

import msgspec

from tadbench.datasets.files import read_text
from tadbench.datasets.names import fold
from tadbench.datasets.sheets import Sheet

_DATASETS = {"thumos": "thumos14", "activitynet": "activitynet", "mpii": "mpii-cooking"}
_METRICS = ("mAP", "AR@AN", "recall@100", "AR@100 seen", "AR@100 unseen")
_OPTIONAL = ("subset", "input", "year", "source", "note")


class Figure(msgspec.Struct):
    """One published number. `at` is its tIoU, or its number of proposals."""

    dataset: str
    method: str
    metric: str
    at: float
    value: float
    split: str
    input: str
    year: str
    source: str
    note: str


def read_figures(path: Path | None = None) -> list[Figure]:
    """The figures that come with tadbench, or those of a CSV with the columns dataset, method, metric, at and value."""
    own = path or Path(__file__).with_name("published.csv")
    texts, numbers = ("dataset", "method", "metric"), ("at", "value")
    table = Sheet(own, read_text(own), texts + numbers).read(texts + _OPTIONAL, numbers, _OPTIONAL)
    table.require(*texts, *numbers)
    extras = [table.text(name) if name in table.texts else [""] * len(table.lines) for name in _OPTIONAL]
    columns = [*map(table.text, texts), *(table.numbers[name].tolist() for name in numbers), *extras]
    figures = [Figure(*row) for row in zip(*columns, strict=True)]
    for row, figure in enumerate(figures):
        figure.dataset = next((name for start, name in _DATASETS.items() if fold(figure.dataset).startswith(start)), "")
        figure.metric = next((name for name in _METRICS if fold(name) == fold(figure.metric)), figure.metric)
        figure.source = figure.source or f"supplied in {own.name}"
        if not figure.dataset:
            raise table.error(row, f"the dataset must be one of {', '.join(_DATASETS.values())}.")
        if figure.metric not in _METRICS and not figure.metric.startswith("AP:"):
            raise table.error(row, f"the metric must be one of {', '.join(_METRICS)}, or AP:<class>.")
        if not 0 <= figure.value <= 100:
            raise table.error(row, "the value must be a percentage, from 0 to 100.")
    if figures and max(figure.value for figure in figures) <= 1:
        raise table.error(0, "no value is above 1, so they look like fractions. Give percentages, like 36.9.")
    return figures
