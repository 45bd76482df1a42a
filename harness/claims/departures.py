"""How a run differs from the paper."""

from tadbench.baselines.cascade.recipe import Recipe, load_recipe

_READINGS = (
    "The paper's Table 1 is not available. The classifier is the light 3D ResNet-10 of Köpüklü et al.",
    "The detector has one sigmoid for each class beside the action score, since mAP needs classes.",
    "The detector's head also sees each feature's change over time, and the time between its samples.",
    "A frame's confidence is the best score of the windows over it; each scale is grouped alone.",
    "Segments that reach the edge of what the detector saw, or span few of its samples, are ranked down.",
    "Proposal recall ignores classes, as the compared methods' curves do; its curves use a grid of thresholds.",
)
UNSEEN_CLASSES = "The seen classes are those of ActivityNet 1.2, and the ten of THUMOS14 that it has."
_MEANINGLESS = ("name", "methods", "engine", "device", "checkpoint_seconds", "training.memory_mb", "detector.recompute")


def is_papers_method(recipe: Recipe) -> bool:
    """Whether the windows and networks are the paper's, whatever the budget."""
    paper = load_recipe("paper")
    shape = (recipe.windows, recipe.classifier.width, recipe.detector.stages, recipe.detector.cells)
    return shape == (paper.windows, paper.classifier.width, paper.detector.stages, paper.detector.cells)


def changed_settings(recipe: Recipe, dataset: str) -> dict[str, str]:
    """The `paper` recipe's value of each setting that this recipe changes."""
    paper = load_recipe("paper", dataset).flat()
    return {key: str(paper[key]) for key, own in recipe.flat().items() if own != paper[key] and key not in _MEANINGLESS}


def departures(recipe: Recipe) -> list[str]:
    """Where the run is known to leave the paper, and our readings where the paper is silent."""
    notes = {
        "This is not the paper's method: its windows or networks differ.": not is_papers_method(recipe),
        "The detector's backbone is frozen, where the paper trains it.": recipe.detector.frozen,
        "Class scores are weighted by how well a segment's length fits the class.": recipe.decoding.length_weight,
        f"Video is resampled to {recipe.frames.rate} frames a second, to fit long actions.": recipe.rate,
    }
    return [*(text for text, applies in notes.items() if applies), *_READINGS]
