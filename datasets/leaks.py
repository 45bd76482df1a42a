"""Finding test videos that are training videos under another id."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

from .cores import granted_cores
from .dataset import Dataset
from .errors import UnreadableVideo
from .video.features import content_hash
from .video.frames import picture_hash

_FRAMES = (4, 64, 1024, sys.maxsize)
"""Videos are compared over ever more frames, for as long as they are alike."""


def leaks(
    trained: Dataset, others: Sequence[Dataset] = (), progress: Callable[[str, int, int], None] = lambda *_: None
) -> list[tuple[str, str]]:
    """The (test, training) pairs of ids with the same frames or features, in any fold. `others` are only tested on."""

    def named(data: Dataset, videos: Sequence[str]) -> dict[Path, str]:
        return {data.files[video]: video for video in videos if video in data.files}

    outside = {path: video for data in others for path, video in named(data, data.test_videos).items()}
    folds = [(named(trained, fold.test) | outside, named(trained, fold.train)) for fold in trained.folds]

    def crossing(group: list[Path]) -> list[tuple[list[str], list[str]]]:
        sides = (
            ([test[p] for p in group if p in test], [train[p] for p in group if p in train]) for test, train in folds
        )
        return [(test, train) for test, train in sides if test and train]

    hashed = content_hash if trained.inputs.layout else picture_hash
    groups = [list(dict.fromkeys(path for fold in folds for side in fold for path in side))]
    with ThreadPoolExecutor(min(granted_cores(), 16)) as workers:
        for frames in _FRAMES:
            paths = [path for group in groups for path in group]
            alike: dict[bytes, list[Path]] = {}
            for done, (path, sha) in enumerate(
                zip(paths, workers.map(partial(_hash, hashed, frames), paths), strict=True), 1
            ):
                progress("Comparing training and test videos", done, len(paths))
                alike.setdefault(sha, []).append(path)
            groups = [group for sha, group in alike.items() if sha and crossing(group)]
    return sorted({pair for group in groups for sides in crossing(group) for pair in product(*sides)})


def _hash(hashed: Callable[[Path, int], bytes], frames: int, path: Path) -> bytes:
    with suppress(UnreadableVideo):  # Two failed downloads may be the same file, but they are no video.
        return hashed(path, frames)
    return b""
