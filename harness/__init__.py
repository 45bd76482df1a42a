"""Metrics, statistics, audit, profiling, run folders and the command line.

Each command is a thin layer over a function of this package; docs/python.md describes them. They are imported when
first used, so scoring never loads matplotlib or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tadbench.datasets.errors import InputError

if TYPE_CHECKING:
    from tadbench.datasets.benchmarks.labels import read_truth

    from .comparison import compare
    from .datacheck import check_data
    from .exporting import export
    from .inference import detect, profile
    from .metrics.proposals import recall
    from .metrics.scoring import evaluate
    from .reporting import report
    from .reproduction import reproduce

__all__ = [
    "InputError",
    "check_data",
    "compare",
    "detect",
    "evaluate",
    "export",
    "profile",
    "read_truth",
    "recall",
    "report",
    "reproduce",
]
_MODULES = {
    "check_data": "datacheck",
    "compare": "comparison",
    "detect": "inference",
    "evaluate": "metrics.scoring",
    "export": "exporting",
    "profile": "inference",
    "read_truth": ".datasets.benchmarks.labels",
    "recall": "metrics.proposals",
    "report": "reporting",
    "reproduce": "reproduction",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
