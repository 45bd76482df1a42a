"""Looking a data set over before days are spent on it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from tadbench.baselines.method import Progress, silent
from tadbench.baselines.outside.recipe import load_recipe
from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.cores import granted_cores
from tadbench.datasets.dataset import Dataset, load_dataset
from tadbench.datasets.errors import InputError, UnreadableVideo, counted
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.side_files import VideoList, read_video_list
from tadbench.datasets.leaks import leaks
from tadbench.datasets.strides import common_fault
from tadbench.datasets.video.features import BadFeatures
from tadbench.datasets.video.frames import Video

Row = tuple[str, str, str]
"""A problem's code, its video and the detail."""

_GRACE_SECONDS = 0.5
_UNUSABLE = ("missing", "unreadable", "wrong_width", "not_finite", "wrong_length", "wrong_layout", "same_video")
_REMEDIES = {
    "missing": "Get the file, or list the video for --exclude. Else training skips it; in a test it is missed.",
    "unreadable": "Get the file again, or list the video for --exclude. Otherwise it is treated as a missing one.",
    "wrong_layout": "Correct the recipe's `features` keys. `reproduce` refuses these features as they are.",
    "wrong_width": "Extract it again as the others were. Otherwise it is treated as a missing one.",
    "not_finite": "Extract it again. Otherwise it is treated as a missing one.",
    "wrong_length": "If most files are listed, correct features.stride or features.fps. Otherwise extract it again.",
    "unknown_duration": "To check each file, add the videos, or use JSON labels with a `duration` as custom data.",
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
        return [problem.video for problem in self.problems if problem.code in _UNUSABLE]


def check_data(
    dataset: str,
    data: PathLike,
    *,
    recipe: PathLike | None = None,
    settings: Sequence[str] = (),
    exclude: VideoList = None,
    decode: bool = True,
    progress: Progress = silent,
) -> Checked:
    """List what is wrong or odd about a data set's videos, features and labels. Nothing is changed or dropped.

    `recipe` and `settings` give the `features` keys of your method. Without `decode`, only each video's index and first
    frames are read, which misses damage further in.
    """
    reading = load_recipe(recipe, dataset, settings).reading
    main = load_dataset(dataset, data, reading)
    excluded = read_video_list(exclude, main.truth.videos)
    main.require(training=bool(main.train_videos))
    kinds = [main]
    if reading.kind == "auto" and not main.inputs.layout:
        with suppress(InputError):  # Two sets of features do no harm to a run on the videos.
            kinds.append(load_dataset(dataset, data, replace(reading, kind="features")))
    kinds = [own.without(excluded) for own in kinds if own.files]
    names = list(dict.fromkeys([*kinds[0].train_videos, *kinds[0].test_videos]))
    looked = [_look_over(own, names, decode, progress) for own in kinds]
    found = dict.fromkeys([*(row for _, rows in looked for row in rows), *_label_faults(kinds[0], set(names))])
    problems = [Problem(*row, _REMEDIES[code]) for code in _REMEDIES for row in found if row[0] == code]
    frames, seconds = (sum(getattr(own, field) for own in looked[0][0]) for field in ("frames", "seconds"))
    return Checked(dataset, main.synthetic, len(names), frames, seconds / 3600, problems)


class _Seen(NamedTuple):
    """A video that could be read. `rate` is its frames a second, or its steps a second."""

    name: str
    frames: int
    seconds: float
    rate: float
    variable: bool


def _look_over(data: Dataset, names: list[str], decode: bool, progress: Progress) -> tuple[list[_Seen], list[Row]]:
    def look(name: str) -> _Seen | Row:
        if name not in data.files:
            return "missing", name, f"no {'file of features' if data.inputs.layout else 'file'} was found"
        try:
            opened = data.inputs.open(name)
            if isinstance(opened, Video) and decode:
                opened.verify()
        except UnreadableVideo as error:
            return error.code if isinstance(error, BadFeatures) else "unreadable", name, error.cause
        variable = isinstance(opened, Video) and _is_variable(opened)
        return _Seen(name, opened.source_frames, opened.duration, len(opened) / opened.duration, variable)

    seen, found = list[_Seen](), list[Row]()
    with ThreadPoolExecutor(min(granted_cores(), 16)) as workers:
        for done, outcome in enumerate(workers.map(look, names), 1):
            progress(f"Checking {'features' if data.inputs.layout else 'videos'}", done, len(names))
            seen.append(outcome) if isinstance(outcome, _Seen) else found.append(outcome)
    content = "features" if data.inputs.layout else "frames"
    found += [("same_video", test, f"it has the {content} of {train}") for test, train in leaks(data, (), progress)]
    found += _odd_lengths(data, seen) if data.inputs.layout else _odd_rates(seen)
    return seen, [*found, *_late_labels(data, seen)]


def _is_variable(video: Video) -> bool:
    shortest, longest = np.percentile(np.diff(video.edges), [5, 95])
    return bool(longest > 1.5 * shortest)


def _odd_rates(videos: list[_Seen]) -> Iterator[Row]:
    usual = float(np.median([video.rate for video in videos] or [0]))
    for video in videos:
        if video.variable or abs(video.rate / usual - 1) > 0.02:
            kind = "a variable rate, on average " if video.variable else ""
            yield "odd_rate", video.name, f"{kind}{video.rate:.2f} fps, where most have {usual:.2f}"


def _odd_lengths(data: Dataset, videos: list[_Seen]) -> Iterator[Row]:
    """With a stride, opening a file has checked its length. Without one, it is held against the other files."""
    inputs = data.inputs
    if fault := common_fault(data):
        yield "wrong_layout", next(iter(data.files)), f"most files do not fit: {fault}"
    if unknown := [own.name for own in videos if not inputs.knows_duration(own.name)]:
        yield "unknown_duration", unknown[0], f"{counted(len(unknown), 'file')} could be held only against the labels"
    steps = {video.name: round(video.rate * video.seconds) for video in videos}
    if (inputs.layout and inputs.layout.stride) or len(set(steps.values())) < 2:
        return
    spans = {video.name: video.frames if video.name in inputs.rates else video.seconds for video in videos}
    usual = float(np.median([steps[name] / span for name, span in spans.items()]))
    for name, span in spans.items():
        if abs(steps[name] - usual * span) > 4 + (0.05 if name in inputs.rates else 0.25) * usual * span:
            yield "wrong_length", name, f"{steps[name]:,} steps, where the other files suggest {usual * span:,.0f}"


def _late_labels(dataset: Dataset, videos: list[_Seen]) -> Iterator[Row]:
    ends: dict[str, list[float]] = {}
    for name, start, end, _, _ in dataset.truth.instances.rows():
        ends.setdefault(name, []).append(max(start, end))
    for name, _, seconds, _, _ in videos:
        if late := [end for end in ends.get(name, []) if end > seconds + _GRACE_SECONDS]:
            yield "labels_past_end", name, f"{counted(len(late), 'action')}, up to {max(late):.1f} s of {seconds:.1f} s"


def _label_faults(dataset: Dataset, used: set[str]) -> Iterator[Row]:
    bad = BENCHMARKS[dataset.truth.benchmark].known_bad(dataset.truth)
    yield from (("known_bad", name, why) for name, why in bad.items() if name in dataset.test_videos)
    instances = dataset.truth.instances
    for video, start, end, label, _ in instances[instances.end <= instances.start].rows():
        yield "empty_labels", video, f"{label} from {start:g} s to {end:g} s"
    learned = {row[3] for row in instances[instances.in_videos(dataset.train_videos)].rows()}
    unlearned = instances[instances.in_videos(used) & ~instances.with_labels(learned)].rows()
    for label, video in {row[3]: row[0] for row in reversed(unlearned)}.items():
        yield "untrained_class", video, f"{label} is in no training video"
    for video in instances[~instances.in_videos(used)].compact().videos:
        yield "unused_video", video, "it is labelled, but in another subset"
