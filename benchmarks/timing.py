"""Timing calls and commands, for tadbench and for its peers alike."""

import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median

TADBENCH = [sys.executable, "-P", "-m", "tadbench.harness"]
_PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); " + (
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(job: Callable[[], object], repeats: int = 7) -> float:
    """The median of several runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return median(times)


def run(*words: object) -> str:
    """What a command prints."""
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def peak_gb(*words: object) -> float:
    """The most memory that a command holds."""
    return int(run(sys.executable, "-c", _PEAK, *words)) / 2**20
