"""Looking a data set over before days are spent on it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from tadbench.baselines.method import Progress, silent
from tadbench.datasets.benchmarks import thumos14
from tadbench.datasets.benchmarks.adapters import VideoList, load_dataset, read_video_list
from tadbench.datasets.cores import granted_cores
from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import UnreadableVideo, counted
from tadbench.datasets.files import PathLike
from tadbench.datasets.video.frames import Video, open_video
from tadbench.datasets.video.leaks import leaks

_GRACE_SECONDS = 0.5
_REMEDIES = {
    "missing": "Get the file, or list the video for --exclude. Else training skips it; in a test it is missed.",
    "unreadable": "Get the file again, or list the video for --exclude. Otherwise it is treated as a missing one.",
    "same_video": "List one of the two for --exclude. `reproduce` refuses to test on a video that it trains on.",
    "odd_rate": "Nothing, if this is the original file: times come from its timestamps. Windows count its frames.",
    "labels_past_end": "Check that the file is whole and the right one. Actions after its end count as missed.",
    "empty_labels": "Mend the times. Scoring keeps such a label, and it can hardly be matched.",
    "untrained_class": "Add training examples, or check the spelling. The class cannot be learned, and its AP counts.",
    "unused_video": "Move it to the subset train or test, if it is meant to be used.",
    "known_bad": "The official kit keeps it. Many papers do not; to follow them, list it for --exclude.",
}


class Problem(msgspec.Struct):
    """Something wrong or odd about one video; for `untrained_class`, `video` is the first that has the class."""

    code: str
    video: str
    detail: str
    remedy: str


class Checked(msgspec.Struct):
    """What `data check --json` prints."""

    dataset: str
    synthetic: bool
    videos: int
    frames: int
    hours: float
    problems: list[Problem]

    @property
    def lost(self) -> list[str]:
        """The videos that cannot be used."""
        return [problem.video for problem in self.problems if problem.code in ("missing", "unreadable", "same_video")]


def check_data(
    dataset: str, data: PathLike, *, exclude: VideoList = None, decode: bool = True, progress: Progress = silent
) -> Checked:
    """List missing and unreadable videos, odd frame rates and labels past a video's end. Nothing is changed or dropped.

    Without `decode`, only each file's index and first frame are read, which misses damage further in.
    """
    loaded = load_dataset(dataset, data).without(read_video_list(exclude))
    names = list(dict.fromkeys([*loaded.train_videos, *loaded.test_videos]))

    def look(name: str) -> Video | tuple[str, str]:
        if name not in loaded.files:
            return "missing", "no file was found"
        try:
            video = open_video(loaded.files[name], name)
            if decode:
                video.verify()
        except UnreadableVideo as error:
            return "unreadable", error.cause
        return video

    found: list[tuple[str, str, str]] = []
    videos = []
    with ThreadPoolExecutor(min(granted_cores(), 16)) as workers:
        for done, (name, outcome) in enumerate(zip(names, workers.map(look, names), strict=True), 1):
            progress("Checking videos", done, len(names))
            if isinstance(outcome, Video):
                videos.append((name, len(outcome), outcome.duration, _is_variable(outcome)))
            else:
                found.append((outcome[0], name, outcome[1]))
    found += [("same_video", test, f"it has the frames of {train}") for test, train in leaks(loaded, (), progress)]
    found += [*_oddities(loaded, videos), *_label_faults(loaded, set(names))]
    problems = [Problem(*row, _REMEDIES[code]) for code in _REMEDIES for row in found if row[0] == code]
    frames, seconds = sum(video[1] for video in videos), sum(video[2] for video in videos)
    return Checked(dataset, loaded.synthetic, len(names), frames, seconds / 3600, problems)


def _is_variable(video: Video) -> bool:
    shortest, longest = np.percentile(np.diff(video.edges), [5, 95])
    return bool(longest > 1.5 * shortest)


def _oddities(dataset: Dataset, videos: list[tuple[str, int, float, bool]]) -> Iterator[tuple[str, str, str]]:
    usual = float(np.median([frames / seconds for _, frames, seconds, _ in videos] or [0]))
    ends: dict[str, list[float]] = {}
    for name, start, end, _, _ in dataset.truth.instances.rows():
        ends.setdefault(name, []).append(max(start, end))
    for name, frames, seconds, variable in videos:
        if variable or abs(frames / seconds / usual - 1) > 0.02:
            kind = "a variable rate, on average " if variable else ""
            yield "odd_rate", name, f"{kind}{frames / seconds:.2f} fps, where most have {usual:.2f}"
        if late := [end for end in ends.get(name, []) if end > seconds + _GRACE_SECONDS]:
            yield "labels_past_end", name, f"{counted(len(late), 'action')}, up to {max(late):.1f} s of {seconds:.1f} s"
    if thumos14.is_official(dataset.truth):
        yield from (
            ("known_bad", name, why) for name, why in thumos14.BAD_VIDEOS.items() if name in dataset.test_videos
        )


def _label_faults(dataset: Dataset, used: set[str]) -> Iterator[tuple[str, str, str]]:
    instances = dataset.truth.instances
    for video, start, end, label, _ in instances[instances.end <= instances.start].rows():
        yield "empty_labels", video, f"{label} from {start:g} s to {end:g} s"
    learned = {row[3] for row in instances[instances.in_videos(dataset.train_videos)].rows()}
    unlearned = instances[instances.in_videos(used) & ~instances.with_labels(learned)].rows()
    for label, video in {row[3]: row[0] for row in reversed(unlearned)}.items():
        yield "untrained_class", video, f"{label} is in no training video"
    for video in instances[~instances.in_videos(used)].compact().videos:
        yield "unused_video", video, "it is labelled, but in another subset"
