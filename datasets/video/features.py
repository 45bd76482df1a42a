"""Features extracted beforehand, one file for each video. Steps become seconds here and nowhere else."""

from __future__ import annotations

import hashlib
import zipfile
import zlib
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from tadbench.datasets.errors import InputError, UnreadableVideo, some
from tadbench.datasets.segments import Floats, Pixels

from .frames import open_video

FEATURE_SUFFIX = r"\.(npy|npz|safetensors)"
MAX_FEATURE_BYTES = 16 << 30
"""The largest array in a .npz or safetensors file. Those are read whole, one video at a time; a .npy is mapped."""

Positive = Annotated[float, Meta(gt=0, le=1e6)]
_NAMES = ("features", "feats", "feature", "feat")


class Layout(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A recipe's `[features]`. Step i covers the frames from i x stride to i x stride + window.

    Without a stride, a video's steps are spread evenly over its duration. `window` defaults to the stride, `fps` to
    each video's own rate, and `channels` to the width that most files have.
    """

    stride: Positive | None = None
    window: Positive | None = None
    fps: Positive | None = None
    channels: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        if self.window and not self.stride:
            raise ValueError("a window needs `features.stride` too")


class BadFeatures(UnreadableVideo):
    """A file that opens, but is wrong in the way that `code` names."""

    def __init__(self, path: Path, code: str, cause: str) -> None:
        super().__init__(path, cause)
        self.code = code


@dataclass(frozen=True)
class Features:
    """A video as a run on features sees it. `first` is the first step's time, and `step` the seconds between steps."""

    name: str
    path: Path
    steps: int
    first: float
    step: float
    duration: float
    source_frames: int
    """The video's frames; where its rate is not known, its steps."""
    misfit: float = 0.0
    """The share of the duration by which the steps miss it, beyond the two that padding can explain."""
    video: Path | None = None

    def __len__(self) -> int:
        return self.steps

    @cached_property
    def features(self) -> Floats:
        """The (steps, channels) array, in the file's own type. Writing to it does not change the file."""
        return map_features(self.path)

    def seconds(self, positions: ArrayLike) -> Floats:
        """The times of positions counted in steps: position i is the middle of step i's frames."""
        return np.clip(self.first + self.step * np.asarray(positions, float), 0, self.duration)

    def positions(self, seconds: ArrayLike) -> Floats:
        """The positions, counted in steps, of times."""
        return (np.asarray(seconds, float) - self.first) / self.step

    def resized(self, steps: int) -> Features:
        """The timing of the same frames in another number of steps. `features` stays the file's array."""
        step = (2 * self.first + (self.steps - 1) * self.step) / steps
        return replace(self, steps=steps, first=step / 2, step=step)

    def head(self, frames: int) -> Features:
        """Features are never cut short."""
        return self

    def chunks(self, size: int, start: int = 0, stop: int | None = None) -> Generator[Pixels, None, None]:
        """The frames of the video beside the features."""
        if self.video is None:
            raise InputError(f"The method asks for frames, but {self.name} has only features. Use video.features.")
        return open_video(self.video).chunks(size, start, stop)


def map_features(path: Path) -> Floats:
    """A file's (steps, channels) array. Nothing is unpickled."""
    try:
        array = _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_numpy(path)
    except UnreadableVideo:
        raise
    except OSError as error:
        raise UnreadableVideo(path, f"the file cannot be opened ({error.strerror})") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UnreadableVideo(path, "the file is cut off, or holds no plain array of numbers") from None
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiub":
        raise UnreadableVideo(path, f"it holds {array.dtype} of shape {array.shape}, not numbers as (steps, channels)")
    return array


def _chosen(path: Path, names: list[str]) -> str:
    fitting = names if len(names) == 1 else [name for name in names if name in _NAMES]
    if len(fitting) != 1:
        raise UnreadableVideo(path, f"of its arrays ({some(names)}), just one must be called 'features' or 'feats'")
    return fitting[0]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FEATURE_BYTES:
        raise UnreadableVideo(path, f"it is larger than {MAX_FEATURE_BYTES >> 30} GiB, the limit; a .npy has none")


def _read_numpy(path: Path) -> Floats:
    loaded = np.load(path, mmap_mode="c", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return np.asarray(loaded)
    with loaded:
        _check_size(path, sum(member.file_size for member in loaded.zip.infolist()))
        return np.asarray(loaded[_chosen(path, loaded.files)])


def _read_safetensors(path: Path) -> Floats:
    from safetensors import SafetensorError, safe_open

    _check_size(path, path.stat().st_size)
    try:
        with safe_open(path, "numpy") as tensors:
            return tensors.get_tensor(_chosen(path, tensors.keys()))
    except (SafetensorError, TypeError, AttributeError):
        raise UnreadableVideo(path, "the file is cut off, or holds a type that numpy lacks, such as bfloat16") from None


def check_values(path: Path, array: Floats) -> None:
    """Refuse a NaN or an infinity. The array is gone through in parts, so that a mapped one is never held whole."""
    rows = max((1 << 22) // array.shape[1], 1)
    for first in range(0, len(array), rows):
        if not (finite := np.isfinite(array[first : first + rows]).all(axis=1)).all():
            raise BadFeatures(path, "not_finite", f"step {first + int(finite.argmin())} has a NaN or an infinity")


def content_hash(path: Path, steps: int) -> bytes:
    """A hash of the first steps, whatever the format. Values that never change tell nothing, and have none."""
    array = map_features(path)[:steps]
    if steps > len(array) and array.min() == array.max():
        return b""
    return hashlib.sha256(np.ascontiguousarray(array, np.float32).data).digest()


def timed(name: str, path: Path, steps: int, layout: Layout, fps: float | None, duration: float | None) -> Features:
    """Place a file's steps in time. Refuses a number of steps that does not fit the duration, if that is known."""
    if layout.stride is None:
        if duration is None:
            raise InputError(f"{path}: the duration is not known, so the steps need --set features.stride=FRAMES.")
        step = duration / steps
        return Features(name, path, steps, step / 2, step, duration, round(duration * fps) if fps else steps)
    if fps is None:
        raise InputError(f"{path}: the frame rate that the stride counts in is not known. Set features.fps.")
    stride, window = layout.stride, layout.window or layout.stride
    covered = ((steps - 1) * stride + window) / fps
    duration = duration or covered
    # Extractors differ in whether they pad the ends.
    missed = max(duration - covered, min(covered, steps * stride / fps) - duration)
    if (misfit := max(missed - 2 * stride / fps, 0) / duration) > 0.05:
        cause = (
            f"its {steps:,} steps span {covered:.1f} s at a stride of {stride:g} and {fps:g} fps, but the video "
            f"lasts {duration:.1f} s; a stride of about {duration * fps / steps:.3g} would fit"
        )
        raise BadFeatures(path, "wrong_length", cause)
    return Features(name, path, steps, window / 2 / fps, stride / fps, duration, round(duration * fps), misfit)
