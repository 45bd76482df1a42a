"""Training video in memory, within a budget and with no dump of frames to disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from torch import Tensor

from tadbench.baselines.method import Progress, TrainingSet
from tadbench.baselines.training.notes import note_unreadable, noted_unreadable
from tadbench.datasets.cores import granted_cores
from tadbench.datasets.errors import InputError, UnreadableVideo, some
from tadbench.datasets.video.frames import Video, open_video
from tadbench.datasets.video.inputs import MISSING

from .recipe import Recipe, Windows
from .targets import Labels

PIECE_FRAMES = 4096
FRESH_FRAMES_A_CLIP = 32
"""How fast the pool turns over: this many frames are decoded for each clip drawn."""

DECODERS = min(granted_cores(), 8)


@dataclass(frozen=True)
class Piece:
    """A stretch of a training video, which is treated as a video of its own."""

    video: Video
    start: int
    labels: Labels
    settings: Windows

    @property
    def stop(self) -> int:
        """The frame after its last."""
        return self.start + self.labels.frames


def cut_into_pieces(training: TrainingSet, recipe: Recipe, folder: Path, progress: Progress) -> list[Piece]:
    """Index the training videos and cut the long ones, outside actions where that can be done."""

    def index(name: str) -> Video | None:
        try:
            if name in training.files:
                return open_video(training.files[name], name).resampled(recipe.rate)
            note_unreadable(folder, name, MISSING)
        except UnreadableVideo as error:
            note_unreadable(folder, name, error.cause)
        return None

    pieces, names = [], training.truth.videos
    with ThreadPoolExecutor(DECODERS) as workers:
        for done, video in enumerate(workers.map(index, names), 1):
            progress("Indexing the training videos", done, len(names))
            if video is None:
                continue
            labels = Labels.of(training.truth, video)
            cuts = np.linspace(0, len(video), -(-len(video) // PIECE_FRAMES) + 1).astype(int).tolist()
            for at, cut in enumerate(cuts[1:-1], 1):
                straddling = labels.spans[(labels.spans[:, 0] < cut) & (cut < labels.spans[:, 1]), 0]
                cuts[at] = max(int(straddling.min(initial=cut)), cut - PIECE_FRAMES // 4)
            pieces += [Piece(video, a, labels.between(a, b), recipe.windows) for a, b in pairwise(cuts)]
    if not any(len(piece.labels.spans) for piece in pieces):
        causes = some(f"{video}: {cause}" for video, cause in noted_unreadable(folder).items())
        raise InputError(
            f"No action lies inside a readable training video. {causes or 'Are the times in seconds?'} "
            "`tadbench data check` lists what is wrong."
        )
    return pieces


class Pool:
    """The pieces to draw from at each step: all of them if they fit, else a run that slides over shuffled rounds.

    Which pieces these are depends only on the seed and the step, so a resumed training draws the same clips. The next
    pieces are loaded in the background.
    """

    def __init__(
        self, pieces: Sequence[Piece], load: Callable[[Piece], Tensor], fitting: int, clips: int, seed: int, notes: Path
    ) -> None:
        """`fitting` is the frames that fit the budget, and `clips` the number that training will draw."""
        self._pieces, self._load, self._seed, self._notes = pieces, load, seed, notes
        mean = float(np.mean([piece.labels.frames for piece in pieces]))
        self._size = min(max(int(fitting / mean), 2), len(pieces))
        outside = len(pieces) - self._size
        self._slide = max(clips * FRESH_FRAMES_A_CLIP / mean, outside + 1) if outside else 0
        self._workers = ThreadPoolExecutor(DECODERS)
        self._loaded: dict[int, Future[Tensor | None]] = {}

    def _try(self, piece: Piece) -> Tensor | None:
        try:
            return self._load(piece)
        except UnreadableVideo as error:
            note_unreadable(self._notes, piece.video.name, error.cause)
            return None

    def at(self, fraction: float) -> list[tuple[Piece, Tensor]]:
        """The pieces, each with what `load` gave, when this fraction of the training is done."""
        first, count = int(self._slide * fraction), len(self._pieces)
        rounds = [np.random.default_rng([self._seed, first // count + n]).permutation(count) for n in range(3)]
        ahead = np.concatenate(rounds)[first % count :][: self._size + (DECODERS if self._slide else 0)].tolist()
        self._loaded = {
            index: self._loaded.get(index) or self._workers.submit(self._try, self._pieces[index])
            for index in dict.fromkeys(ahead)
        }
        present = [(self._pieces[index], self._loaded[index].result()) for index in ahead[: self._size]]
        readable = [(piece, content) for piece, content in present if content is not None]
        if not readable:
            raise InputError(
                f"The training videos cannot be decoded: {some(noted_unreadable(self._notes).items(), 2)}."
            )
        return readable

    def close(self) -> None:
        """Stop loading."""
        self._workers.shutdown(cancel_futures=True)
        self._loaded = {}
