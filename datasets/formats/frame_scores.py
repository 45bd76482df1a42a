"""Each class's score at a few frames of each video: the submission format of Charades' localisation challenge."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.files import as_text, is_json, read_utf8
from tadbench.datasets.names import match_videos
from tadbench.datasets.segments import Floats

from .sheets import NoTable, Sheet


def read_frame_scores(path: Path, videos: Sequence[str], frames: int, classes: int) -> Floats:
    """The (videos, frames, classes) scores from lines of a video, a frame and the scores; -inf where there is no line.

    Frames count from 1, or from 0 if the file has a frame 0. Lines of other videos are passed over.
    """
    content, names = read_utf8(path), [f"score{number}" for number in range(classes)]
    try:
        sheet = None if is_json(content) else Sheet(path, as_text(path, content), (), [("video", "frame", *names)])
    except NoTable:
        sheet = None
    if sheet is None:
        raise InputError(
            f"{path}: --metric frame needs lines of a video, a frame and {classes} scores. "
            "There is no official way to make them from segments."
        )
    table = sheet.read(["video"], ["frame", *names])
    table.require("video", "frame", *names)
    frame = table.numbers["frame"] - (table.numbers["frame"].min(initial=1) != 0)
    if len(strange := np.flatnonzero(~np.isin(frame, np.arange(frames)))):
        raise table.error(strange[0], f"the frame must be one of {frames} in its video, counted from 1 or from 0.")
    codes, listed = table.texts["video"]
    code_of = {video: code for code, video in enumerate(videos)}
    video = np.array([code_of.get(name, -1) for name in match_videos(listed, videos, by_name=True)], int)[codes]
    if not len(rows := np.flatnonzero(video >= 0)):
        raise InputError(
            f"{path} and the labels have no video id in common: {some(listed, 2)} against {some(videos, 2)}."
        )
    places = video[rows] * frames + frame[rows].astype(int)
    if len(again := np.setdiff1d(np.arange(len(rows)), np.unique(places, return_index=True)[1])):
        raise table.error(rows[again[0]], "this frame of this video has a line already. Keep one.")
    scores = np.full((classes, len(videos) * frames), -np.inf)
    for own, name in zip(scores, names, strict=True):
        own[places] = table.numbers[name][rows]
    return scores.T.reshape(len(videos), frames, classes)
