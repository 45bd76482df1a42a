"""Video-level class scores from an outside classifier, which most published ActivityNet results rely on."""

from pathlib import Path

import msgspec

from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import Entries, distinct, read_json
from tadbench.datasets.names import match_labels, match_videos, unknown_labels

VideoScores = dict[str, list[tuple[str, float]]]
TOP_CLASSES = 2


class _Score(msgspec.Struct):
    score: float
    label: str = ""
    name: str = msgspec.field(name="class", default="")


class _Wrapped(msgspec.Struct):
    results: dict[str, list[_Score | float]] | None = None
    names: list[str] = msgspec.field(name="class", default=[])


class _Keys(msgspec.Struct):
    results: Entries | None = None


def read_video_scores(path: Path, dataset: Dataset) -> VideoScores:
    """Each test video's two best classes, from any of the three JSON layouts in docs/formats.md."""
    wrapped = read_json(path, _Wrapped)
    entries = wrapped.results or {video: [score] for video, score in read_json(path, dict[str, _Score]).items()}
    distinct(path, read_json(path, _Keys).results or read_json(path, Entries))
    best: VideoScores = {}
    for video, scores in zip(match_videos(entries, dataset.truth.videos), entries.values(), strict=True):
        if any(isinstance(score, float) for score in scores) and len(scores) != len(wrapped.names):
            raise InputError(
                f"{path}, video {video!r}: {len(scores)} scores for the {len(wrapped.names)} names in 'class'."
            )
        pairs = [
            (score.label or score.name, score.score) if isinstance(score, _Score) else (wrapped.names[at], score)
            for at, score in enumerate(scores)
        ]
        best[video] = sorted(pairs, key=lambda pair: -pair[1])[:TOP_CLASSES]
    if missing := [video for video in dataset.test_videos if video in dataset.files and video not in best]:
        raise InputError(f"{path} has no scores for {some(missing, 3)}. Add them, or leave them out with --exclude.")
    if any(score < 0 for pairs in best.values() for _, score in pairs):
        raise InputError(f"{path} has a negative score. They multiply the proposals' scores, so give probabilities.")
    labels, classes = sorted({label for pairs in best.values() for label, _ in pairs}), dataset.truth.classes
    names = dict(zip(labels, match_labels(labels, classes), strict=True))
    if unknown := [label for label, name in names.items() if name is None]:
        raise unknown_labels(str(path), unknown, classes)
    return {video: [(names[label] or label, score) for label, score in pairs] for video, pairs in best.items()}
