"""Published figures, in percent, each with its source; and a user's own table of more."""

import re
from pathlib import Path
from typing import Any

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.files import read_text
from tadbench.datasets.formats.sheets import Sheet
from tadbench.datasets.names import fold

_DATASETS = {re.split("[^a-z]", name)[0]: name for name, own in BENCHMARKS.items() if own.test_set}
"""The benchmarks that have published figures, by the first word of their names."""

_METRICS = ("mAP", "AR@AN", "recall@100", "AR@100 seen", "AR@100 unseen")
_OPTIONAL = ("subset", "input", "year", "source", "note")


def read_figures(path: Path | None = None) -> list[dict[str, Any]]:
    """The figures that come with tadbench, or those of a CSV with the columns dataset, method, metric, at and value."""
    own = path or Path(__file__).with_name("published.csv")
    texts, numbers = ("dataset", "method", "metric"), ("at", "value")
    table = Sheet(own, read_text(own), texts + numbers).read(texts + _OPTIONAL, numbers, _OPTIONAL)
    table.require(*texts, *numbers)
    cells = {name: table.text(name) for name in table.texts} | {name: table.numbers[name].tolist() for name in numbers}
    figures = []
    for row in range(len(table.lines)):
        figure = dict.fromkeys(_OPTIONAL, "") | {name: column[row] for name, column in cells.items()}
        dataset = next((name for start, name in _DATASETS.items() if fold(figure["dataset"]).startswith(start)), None)
        metric = next((name for name in _METRICS if fold(name) == fold(figure["metric"])), figure["metric"])
        if not dataset:
            raise table.error(row, f"the dataset must be one of {', '.join(_DATASETS.values())}.")
        if metric not in _METRICS and not metric.startswith("AP:"):
            raise table.error(row, f"the metric must be one of {', '.join(_METRICS)}, or AP:<class>.")
        if not 0 <= table.numbers["value"][row] <= 100:
            raise table.error(row, "the value must be a percentage, from 0 to 100.")
        source = figure["source"] or f"supplied in {own.name}"
        figures.append(figure | {"dataset": dataset, "metric": metric, "split": figure["subset"], "source": source})
    if figures and table.numbers["value"].max() <= 1:
        raise table.error(0, "no value is above 1, so they look like fractions. Give percentages, like 36.9.")
    return figures
