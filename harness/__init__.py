"""Metrics, statistics, audit, profiling, run folders and the command line.

Each command is a thin layer over a function of this package; docs/python.md describes them. They are imported when
first used, so scoring never loads matplotlib or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tadbench.datasets.benchmarks.adapters import read_truth
from tadbench.datasets.errors import InputError
from tadbench.harness.metrics.proposals import recall
from tadbench.harness.metrics.scoring import evaluate, export

if TYPE_CHECKING:
    from tadbench.harness.claims.paper import report
    from tadbench.harness.runs.profiling import profile

    from .comparison import compare
    from .datacheck import check_data
    from .inference import detect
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
    "profile": "runs.profiling",
    "report": "claims.paper",
    "reproduce": "reproduction",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
