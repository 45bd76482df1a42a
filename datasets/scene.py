"""Generated video in which actions differ by motion alone.

A cross-shaped figure has five properties, each the sine of a phase. An action turns one phase through about two
cycles, whatever its length; at rest the phases stay where they are. Any single frame is therefore as likely in one
class as in another, or in the background. Drifting discs, changes of colour and flickering light are distractors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from .files import replacing
from .segments import Floats, Pixels
from .truth import AMBIGUOUS

CLASSES = ("Bounce", "Flap", "Pulse", "Spin", "Sway")
ACTION_SHARE = 0.3
_LENGTHS = (32, 64, 128, 64, 256, 32, 128, 64, 512, 32, 64)


@dataclass(frozen=True)
class Action:
    """Frames `start` up to `end`. Several labels mean several motions at once."""

    start: int
    end: int
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Script:
    """What happens in one video."""

    frames: int
    actions: Sequence[Action]
    seed: int


def scripts(videos: int, actions_each: int, seed: int, *, stretch: int = 1, ambiguous: bool = False) -> list[Script]:
    """Plan videos that together hold every class and all five window lengths, times `stretch`.

    Every fourth video has a span with two labels; with `ambiguous`, another has a faint motion labelled Ambiguous.
    """
    rng = np.random.default_rng(seed)
    deck = rng.permutation(videos * actions_each).reshape(videos, actions_each)
    planned = []
    for number, cards in enumerate(deck):
        lengths = [round(_LENGTHS[card % len(_LENGTHS)] * stretch * rng.uniform(0.9, 1.2)) for card in cards]
        labels: list[tuple[str, ...]] = [(CLASSES[card % len(CLASSES)],) for card in cards]
        if number % 4 == 0:
            labels[0] += (CLASSES[(cards[0] + rng.integers(1, len(CLASSES))) % len(CLASSES)],)
        background = sum(lengths) * (1 / ACTION_SHARE - 1)
        if ambiguous and number % 4 == 1:
            lengths.append(48)
            labels.append((AMBIGUOUS,))
        room = np.convolve(lengths, [1, 1]) * rng.uniform(0.4, 1.6, len(lengths) + 1)
        gaps = np.round(background * room / room.sum()).astype(int)
        ends = np.cumsum(gaps[:-1] + lengths).tolist()
        actions = [Action(end - length, end, own) for end, length, own in zip(ends, lengths, labels, strict=True)]
        planned.append(Script(ends[-1] + int(gaps[-1]), actions, int(rng.integers(1 << 31))))
    return planned


def phases(script: Script) -> Floats:
    """The (frames, classes) phase of each of the figure's properties."""
    rng = np.random.default_rng([script.seed, 0])
    speed = np.zeros((script.frames, len(CLASSES)))
    for action in script.actions:
        for label in action.labels:
            column, cycles = (0, 0.3) if label == AMBIGUOUS else (CLASSES.index(label), rng.uniform(1.5, 2.5))
            speed[action.start : action.end, column] = 2 * np.pi * cycles / (action.end - action.start)
    return rng.uniform(0, 2 * np.pi, len(CLASSES)) + np.cumsum(speed, axis=0)


def _now_and_then(rng: np.random.Generator, frames: int, speed: float) -> Floats:
    """A phase that moves in a quarter of the stretches of 64 frames, during actions too."""
    moving = np.repeat(rng.random(frames // 64 + 1) < 0.25, 64)[:frames]
    return rng.uniform(0, 2 * np.pi) + np.cumsum(moving) * speed


def render(script: Script, width: int, height: int) -> Iterator[Pixels]:
    """The (height, width, 3) frames."""
    rng = np.random.default_rng([script.seed, 1])
    across, down = np.linspace(0, 1, width, dtype=np.float32), np.linspace(0, 1, height, dtype=np.float32)[:, None]
    waves = [np.sin(x * across + y * down + shift) for x, y, shift in rng.uniform(-7, 7, (3, 3)).tolist()]
    backdrop = (rng.uniform(45, 85, (3, 1, 1)) + 14 * np.stack(waves)).astype(np.float32)
    colour, light = _now_and_then(rng, script.frames, 0.08), _now_and_then(rng, script.frames, 0.25)
    drifts = [(_now_and_then(rng, script.frames, 0.04), rng.uniform(0.6, 1.6)) for _ in range(2)]

    def patch(x: float, y: float, radius: float) -> tuple[tuple[slice, slice, slice], Floats, Floats]:
        rows = slice(max(int((y - radius) * height), 0), int((y + radius) * height) + 1)
        columns = slice(max(int((x - radius) * width), 0), int((x + radius) * width) + 1)
        return (slice(None), rows, columns), across[columns] - x, down[rows] - y

    def paint(area: Floats, depth: Floats, shade: Floats) -> None:
        area += np.clip(depth * height + 0.5, 0, 1) * (shade.astype(np.float32)[:, None, None] - area)

    for frame, (bounce, flap, pulse, spin, sway) in enumerate(phases(script).tolist()):
        image = backdrop.copy()
        for drift, ratio in drifts:
            x, y = 0.5 + 0.45 * float(np.sin(drift[frame])), 0.5 + 0.45 * float(np.cos(ratio * drift[frame]))
            where, dx, dy = patch(x, y, 0.07)
            paint(image[where], 0.05 - np.hypot(dx, dy), np.array([150, 140, 90 * ratio]))
        size = 0.22 + 0.07 * float(np.sin(pulse))
        where, dx, dy = patch(0.5 + 0.22 * float(np.sin(sway)), 0.5 + 0.22 * float(np.sin(bounce)), 1.1 * size)
        for side in (-1, 1):
            angle = spin / 2 + side * (0.45 + 0.3 * np.sin(flap))
            cos, sin = float(np.cos(angle)), float(np.sin(angle))
            depth = np.minimum(size - np.abs(dx * cos + dy * sin), 0.16 * size - np.abs(dy * cos - dx * sin))
            paint(image[where], depth, 205 + 25 * np.sin(colour[frame] + np.array([0, 2.1, 4.2])))
        image *= 1 + 0.05 * float(np.sin(light[frame]))
        yield image.astype(np.uint8).transpose(1, 2, 0)


def write_video(path: Path, script: Script, fps: Fraction | int, width: int = 128, height: int = 72) -> None:
    """Encode a script as H.264, or as VP8 in a .webm file."""
    container_format = {".mkv": "matroska"}.get(path.suffix, path.suffix[1:])
    with replacing(path) as scratch, av.open(str(scratch), "w", container_format, {"fflags": "+bitexact"}) as container:
        if path.suffix == ".webm":
            stream = container.add_stream("libvpx", fps, {"crf": "10", "b": "500k", "cpu-used": "8"})
        else:
            stream = container.add_stream("libx264", fps, {"crf": "20", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt, stream.thread_count = width, height, "yuv420p", 1
        for image in render(script, width, height):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())
