"""Finding each labelled video's file, at any depth of a download."""

from collections.abc import Sequence
from pathlib import Path

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import find, fingerprint
from tadbench.datasets.names import VIDEO_SUFFIX, match_videos, video_stem


def find_videos(root: Path, videos: Sequence[str], suffix: str = VIDEO_SUFFIX) -> dict[str, Path]:
    """The file of each of these videos that lies under `root`. Two different files for one video are an error."""
    paths = [path for path in find(root, ".+" + suffix) if path.exists()]
    wanted = set(videos)

    def name_of(path: Path) -> str:
        """An id may hold folders and the suffix, as `anna/monday.mp4` does."""
        tails = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
        tails = tails if suffix == VIDEO_SUFFIX else [tail.removesuffix(path.suffix) for tail in tails]
        names = (name for tail in tails for name in (tail, video_stem(tail)))
        return next((name for name in names if name in wanted), video_stem(tails[-1]))

    files: dict[str, Path] = {}
    for path, video in zip(paths, match_videos(map(name_of, paths), wanted), strict=True):
        if video in wanted and files.setdefault(video, path) != path and fingerprint(files[video]) != fingerprint(path):
            raise InputError(f"{files[video]} and {path} differ, and both are named {video}. Move one away.")
    return files
