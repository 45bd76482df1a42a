"""Faults that most feature files share. They lie in the recipe, and must not pass for so many bad videos."""

from contextlib import suppress
from statistics import median

from .benchmarks import BENCHMARKS
from .dataset import Dataset
from .errors import UnreadableVideo
from .video.features import BadFeatures, Features, map_features

_SHARED_MISFIT = 0.015
"""One file may miss its video's duration by 5%. If most miss it by this much, the stride or the rate is off."""

_LEAST_FILES = 20


def common_fault(data: Dataset) -> str | None:
    """What is wrong with most of a few files from all over the data set."""
    inputs, faults, reaches, shapes = data.inputs, [], [], []
    for name in (surveyed := inputs.surveyed()):
        with suppress(UnreadableVideo):
            shapes.append(map_features(inputs.files[name]).shape)
            try:
                opened = inputs.open(name)
            except BadFeatures as error:
                faults += [f"{name}: {error.cause}"] * (error.code != "not_finite")
                continue
            assert isinstance(opened, Features)
            actions = data.truth.only([name]).instances
            if opened.misfit > _SHARED_MISFIT:
                faults.append(f"{name}: its steps miss the video's duration by {opened.misfit:.1%}")
            elif (last := actions.start.max(initial=0)) > opened.duration:
                faults.append(f"{name}: its steps end at {opened.duration:.1f} s, and an action starts at {last:.1f} s")
            if len(actions) and not inputs.knows_duration(name):
                reaches.append(actions.end.max() / opened.duration)
    if 2 * len(faults) > len(surveyed):
        rows, columns = ({shape[axis] for shape in shapes} for axis in (0, 1))
        return "they seem to be (channels, steps); transpose them" if len(rows) == 1 < len(columns) else faults[0]
    usual = label_reach(data)
    if usual and len(reaches) >= _LEAST_FILES and not 0.7 * usual < (reach := median(reaches)) < 1.02:
        return f"the last action ends at {reach:.0%} of a typical file's span, and at {usual:.0%} of a typical video"
    return None


def label_reach(data: Dataset) -> float | None:
    """The share of a typical video that its labels reach over, if the benchmark knows it."""
    benchmark = BENCHMARKS[data.truth.benchmark]
    return benchmark.label_reach if benchmark.is_official(data.truth) else None
