"""One module for each benchmark, which ends in its one specification."""

from . import activitynet, custom, mpii, thumos14

BENCHMARKS = {module.BENCHMARK.name: module.BENCHMARK for module in (thumos14, activitynet, mpii, custom)}
"""In the order of a report. Of those that recognise a label file, the first one gets it."""


def title_of(name: str) -> str:
    """What a page calls a benchmark, or an experiment that has only its name."""
    return BENCHMARKS[name].title if name in BENCHMARKS else name
