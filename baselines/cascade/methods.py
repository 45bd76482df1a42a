"""The methods that a recipe can list, by name."""

from collections.abc import Callable

from tadbench.datasets.errors import InputError
from tadbench.datasets.truth import Truth

from .cascade import Cascade, CoarseOnly, DetectorOnly, Networks, SlidingWindow
from .oracle import Oracle
from .recipe import Recipe

METHODS: dict[str, Callable[[Recipe, Networks, Truth], Cascade]] = {
    "cascade": lambda recipe, networks, truth: Cascade(recipe, networks, curves=True),
    "detector-only": lambda recipe, networks, truth: DetectorOnly(recipe, networks),
    "coarse-only": lambda recipe, networks, truth: CoarseOnly(recipe, networks),
    "sliding-window": lambda recipe, networks, truth: SlidingWindow(recipe, networks),
    "oracle": lambda recipe, networks, truth: Cascade(recipe, Oracle(truth, recipe.windows)),
}


def method_names(recipe: Recipe) -> list[str]:
    """The cascade, then the recipe's other methods."""
    for name in recipe.methods:
        if name not in METHODS:
            raise InputError(f"The recipe lists the method {name!r}. Choose from: {', '.join(METHODS)}.")
    return list(dict.fromkeys(["cascade", *recipe.methods]))
