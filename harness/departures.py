"""How a run differs from the paper."""

from tadbench.baselines.recipe import Recipe, load_recipe

_READINGS = (
    "The paper's Table 1 is not available. The classifier is the light 3D ResNet-10 of Köpüklü et al.",
    "The detector has one sigmoid for each class beside the action score, since mAP needs classes.",
    "The detector's head also sees each feature's change over time, and the time between its samples.",
    "A frame's confidence is the best score of the windows over it; each scale is grouped alone.",
    "Segments that reach the edge of what the detector saw are ranked down.",
    "Proposal recall ignores classes, as the compared methods' curves do; its curves use a grid of thresholds.",
)
_MEANINGLESS = ("name", "methods", "engine", "device", "checkpoint_seconds", "training.memory_mb")


def is_papers_method(recipe: Recipe) -> bool:
    """Whether the windows and networks are the paper's, whatever the budget."""
    paper = load_recipe("paper")
    shape = (recipe.windows, recipe.classifier.width, recipe.detector.stages, recipe.detector.cells)
    return shape == (paper.windows, paper.classifier.width, paper.detector.stages, paper.detector.cells)


def departures(recipe: Recipe, dataset: str) -> list[str]:
    """Our readings where the paper is silent, and every setting that differs from the `paper` recipe."""
    paper = load_recipe("paper", "activitynet" if dataset == "generalization" else dataset).flat()
    changed = [
        f"{key} = {value} (not {paper[key]})"
        for key, value in recipe.flat().items()
        if value != paper[key] and key not in _MEANINGLESS
    ]
    listed = [] if is_papers_method(recipe) else ["This is not the paper's method: its windows or networks differ."]
    if changed:
        listed.append(f"Settings that differ from the paper recipe: {'; '.join(changed)}.")
    if recipe.rate:
        listed.append(f"Video is resampled to {recipe.rate:g} frames a second, so that the windows fit long actions.")
    if dataset == "generalization":
        listed.append("The seen classes are taken to be those of ActivityNet 1.2, and the ten of THUMOS14 that it has.")
    return [*listed, *_READINGS]
