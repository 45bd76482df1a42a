"""Running a user's class as a `Method`: seeded, spared the bad videos, and with its answers checked."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import numpy as np
import torch

from tadbench.baselines.method import Output, Progress, TrainingSet, silent
from tadbench.baselines.training.devices import seeded
from tadbench.baselines.training.notes import forgive, note_unreadable, noted_unreadable
from tadbench.baselines.training.processes import from_leader, processes, rank
from tadbench.datasets.errors import InputError, UnreadableVideo, some
from tadbench.datasets.files import write
from tadbench.datasets.video.inputs import Input

from .importing import users_code

WEIGHTS = "weights"
"""The folder, inside a run's or a fold's, that the user's `fit` gets."""

MAX_ROWS = 1_000_000


def saved_files(folder: Path) -> list[Path]:
    """What the user's `fit` has saved for a run or a fold."""
    return sorted(path for path in (folder / WEIGHTS).rglob("*") if path.is_file())


class _Withheld:
    """Stands in for the training set, or its labels, where saved weights are to be loaded and nothing trained."""

    def __init__(self, problem: str, **known: object) -> None:
        vars(self).update(known, _problem=problem)

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError(self._problem)


class Guarded:
    """A user's method. `build` makes it, and `name` is its MODULE:CLASS."""

    def __init__(
        self, build: Callable[[], Any], name: str, classes: Sequence[str], seed: int, device: torch.device
    ) -> None:
        self._device = device
        self._build, self._name, self._classes, self._seed = build, name, tuple(classes), seed
        self._renew()

    def _renew(self) -> None:
        with self._running("__init__"):
            self.own = self._build()

    @contextmanager
    def _running(self, call: str) -> Iterator[None]:
        """Each call starts from the seed, so its answer does not depend on what was resumed or who shares the work."""
        python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(self._seed)
        np.random.seed(self._seed)  # noqa: NPY002
        try:
            with seeded(self._seed, self._device), users_code(f"{self._name}.{call}"):
                yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002

    def fit(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Train in the leader. Any other process then calls `fit` too, on a copy of what the leader's saved."""
        if not hasattr(self.own, "fit"):
            return
        if rank() == 0:
            forgive(training.files, folder)
            try:
                self._train(training, folder, progress)
            finally:
                for video in training.unreadable.keys() & set(training.truth.videos):
                    note_unreadable(folder, video, training.unreadable[video])
        training.unreadable.update(from_leader(lambda: noted_unreadable(folder), dict[str, str]))
        if (copy := self._leaders_files(folder)) != folder:
            self._train(training, copy, silent)

    def _train(self, training: TrainingSet, folder: Path, progress: Progress) -> None:
        """Damage may show only in the middle of a video. Training then starts again without that one."""
        (folder / WEIGHTS).mkdir(parents=True, exist_ok=True)
        while True:
            kept = [video for video in training.truth.videos if video not in training.unreadable]
            readable = replace(training, truth=training.truth.only(kept), inputs=training.inputs.only(kept))
            try:
                with self._running("fit"):
                    self.own.fit(readable, folder / WEIGHTS, progress)
                break
            except UnreadableVideo as error:
                damaged = [
                    name for name in kept if error.path in (readable.files.get(name), readable.inputs.videos.get(name))
                ]
                if not damaged:
                    raise
                training.unreadable.update(dict.fromkeys(damaged, error.cause))
                self._renew()
        if training.unreadable.keys() >= set(training.truth.videos):
            raise InputError(
                f"No training video can be read: {some((': '.join(own) for own in training.unreadable.items()), 2)}."
            )

    def load(self, folder: Path, *, supplied: bool = False) -> None:
        """Call `fit` on what is saved, with only the classes to go by. All processes load `supplied` weights."""
        if not hasattr(self.own, "fit"):
            return
        before = saved_files(folder)
        names = some(path.name for path in before) or "nothing"
        problem = (
            f"{self._name}.fit asks for training data, but here it is only to load what it saved. "
            f"It must first look in its folder, which holds {names} (docs/extending.md)."
        )
        labels = _Withheld(problem, classes=self._classes)
        own = self._leaders_files(folder) if supplied else folder
        with TemporaryDirectory() as cache, self._running("fit"):
            training = _Withheld(problem, classes=self._classes, truth=labels, seed=self._seed, cache=Path(cache))
            self.own.fit(training, own / WEIGHTS, silent)
        if supplied and rank() == 0 and (made := sorted(set(saved_files(folder)) - set(before))):
            for path in made:
                path.unlink()
            raise InputError(
                f"{self._name}.fit saved {some(p.name for p in made)} in place of loading {names}. Rename that."
            )

    def _leaders_files(self, folder: Path) -> Path:
        if processes() == 1:
            return folder
        files = from_leader(lambda: [path.relative_to(folder).as_posix() for path in saved_files(folder)], list[str])
        self._copy = TemporaryDirectory()  # It lasts as long as the method, which may read it late.
        Path(self._copy.name, WEIGHTS).mkdir()
        for name in files:
            content = from_leader((folder / name).read_bytes, bytes)
            if rank():
                write(Path(self._copy.name, name), content)
        return Path(self._copy.name) if rank() else folder

    def detect(self, video: Input) -> Output:
        """The user's answer in plain numbers, if it is a valid one."""
        with self._running(f"detect, on the video {video.name}"):
            output = self.own.detect(video)
            for field in Output.__struct_fields__ if isinstance(output, Output) else ():
                if isinstance(rows := getattr(output, field), Iterator):  # It runs the user's code too.
                    setattr(output, field, list(islice(rows, MAX_ROWS + 1)))
        try:
            if not isinstance(output, Output):
                raise ValueError(f"it gave a {type(output).__name__}; return Output(detections=[...])")
            proposals, unpadded = (self._rows(own, 3) for own in (output.proposals, output.unpadded))
            return Output(self._rows(output.detections, 4), proposals, unpadded)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{self._name}.detect, on the video {video.name}: {error}.") from None

    def _rows(self, rows: Any, width: int) -> Any:
        if rows is None:
            return None
        plain = []
        for row in rows:
            if len(row) != width:
                raise ValueError(f"{row!r} is not (start, end, {'label, ' * (width - 3)}score)")
            start, end, *label, score = row
            start, end, score = (float(x.detach() if torch.is_tensor(x) else x) for x in (start, end, score))
            if not math.isfinite(start + end + score):
                raise ValueError(f"{row!r} has a time or a score that is not finite")
            if end < start:
                raise ValueError(f"{row!r} ends before it starts")
            if label and str(label[0]) not in self._classes:
                raise ValueError(f"the label {label[0]!r} is unknown. The classes are {some(self._classes, 20)}")
            plain.append((start, end, *map(str, label), score))
            if len(plain) > MAX_ROWS:
                raise ValueError(f"it gave more than {MAX_ROWS:,} rows, the limit")
        return plain
