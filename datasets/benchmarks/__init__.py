"""One module for each benchmark, which ends in its one specification."""

from . import activitynet, charades, custom, ego4d, epic_kitchens, mpii, multithumos, thumos14

_MODULES = (thumos14, activitynet, mpii, multithumos, epic_kitchens, charades, ego4d, custom)
BENCHMARKS = {module.BENCHMARK.name: module.BENCHMARK for module in _MODULES}
"""In the order of a report. Of two that would take a label file, the later one gets it."""


def title_of(name: str) -> str:
    """What a page calls a benchmark, or an experiment that has only its name."""
    return BENCHMARKS[name].title if name in BENCHMARKS else name
