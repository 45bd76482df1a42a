"""How long each class's actions usually are. With few training videos this says more than their looks do."""

import numpy as np

from tadbench.datasets.segments import Floats, Segments

_LEAST_SPREAD = 0.15


def usual_lengths(instances: Segments) -> Floats:
    """The (2, classes) mean and spread of the logarithm of the seconds. A class with few actions leans on all."""
    logs = np.log(np.abs(instances.end - instances.start) + 1e-3)
    own = [logs[instances.label == label] for label in range(len(instances.labels))]
    means = [values.mean() if len(values) else logs.mean() for values in own]
    variances = [
        (((values - mean) ** 2).sum() + logs.var()) / (len(values) + 1) for values, mean in zip(own, means, strict=True)
    ]
    return np.array([means, np.maximum(np.sqrt(variances), _LEAST_SPREAD)])


def length_fit(lengths: Floats, seconds: Floats) -> Floats:
    """How well each class fits each of N lengths: (N, classes), with 1 for the class that fits best.

    The density is Student's with four degrees of freedom, whose long tails rule no length out.
    """
    means, spreads = lengths
    density = (1 + ((np.log(seconds[:, None] + 1e-3) - means) / spreads) ** 2 / 4) ** -2.5 / spreads
    return density / density.max(axis=1, keepdims=True)
