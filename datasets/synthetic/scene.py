"""Generated video in which actions differ by motion alone.

A figure has five moving parts, each placed by a phase. An action turns one phase through about two cycles, whatever
its length; at rest the phases stay where they are. Any single frame is therefore as likely in one class as in another,
or in the background. Drifting discs, the figure's strolling and flickering light are distractors.
"""

from collections.abc import Iterator
from fractions import Fraction
from math import cos, pi, sin
from pathlib import Path

import av
import numpy as np

from tadbench.datasets.files import replacing
from tadbench.datasets.segments import Floats, Pixels
from tadbench.datasets.truth import AMBIGUOUS

from .script import CLASSES, Script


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
    home, beside = rng.uniform(0.45, 0.55), int(rng.choice([-1, 1]))
    stroll, light = _now_and_then(rng, script.frames, 0.03), _now_and_then(rng, script.frames, 0.25)
    drifts = [(_now_and_then(rng, script.frames, 0.04), rng.uniform(0.6, 1.6)) for _ in range(2)]

    def patch(x: float, y: float, radius: float) -> tuple[tuple[slice, slice, slice], Floats, Floats]:
        rows = slice(max(int((y - radius) * height), 0), int((y + radius) * height) + 1)
        columns = slice(max(int((x - radius) * width), 0), int((x + radius) * width) + 1)
        return (slice(None), rows, columns), across[columns] - x, down[rows] - y

    def paint(area: Floats, depth: Floats, colour: tuple[float, float, float]) -> None:
        area += np.clip(depth * height + 0.5, 0, 1) * (np.array(colour, np.float32)[:, None, None] - area)

    def limb(image: Floats, x: float, y: float, angle: float, colour: tuple[float, float, float]) -> None:
        where, dx, dy = patch(x + 0.15 * cos(angle), y + 0.15 * sin(angle), 0.17)
        along, aside = dx * cos(angle) + dy * sin(angle), dy * cos(angle) - dx * sin(angle)
        paint(image[where], np.minimum(0.15 - np.abs(along), 0.035 - np.abs(aside)), colour)

    for frame, (kick, pump, swell, twirl, wave) in enumerate(phases(script).tolist()):
        image = backdrop.copy()
        for drift, ratio in drifts:
            x, y = 0.5 + 0.45 * sin(drift[frame]), 0.5 + 0.45 * cos(ratio * drift[frame])
            where, dx, dy = patch(x, y, 0.06)
            paint(image[where], 0.04 - np.hypot(dx, dy), (150, 140, 90 * ratio))
        x = home + 0.04 * sin(stroll[frame])
        for side in (-1, 1):
            limb(image, x + 0.05 * side, 0.66, pi / 2 - side * (0.65 + 0.6 * sin(kick)), (70, 130, 240))
            limb(image, x + 0.12 * side, 0.44, pi / 2 - side * (1.9 + 0.8 * sin(wave)), (240, 90, 70))
        where, dx, dy = patch(x, 0.52, 0.2)
        stripes = np.tanh(3 * np.sin(52 * (dx * cos(twirl / 2) + dy * sin(twirl / 2))))
        paint(image[where], 0.19 - np.hypot(dx, dy), (25, 25, 25))
        paint(image[where], np.minimum(0.18 - np.hypot(dx, dy), stripes / height), (235, 235, 235))
        where, dx, dy = patch(x, 0.18, 0.18)
        paint(image[where], 0.115 + 0.055 * sin(swell) - np.hypot(dx, dy), (240, 210, 80))
        where, dx, dy = patch(0.5 - 0.38 * beside, 0.72, 0.3)
        paint(image[where], np.minimum(0.07 - np.abs(dx), 0.15 + 0.11 * sin(pump) - np.abs(dy)), (70, 230, 120))
        image *= 1 + 0.05 * sin(light[frame])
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
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.thread_count = width, height, "yuv420p", 1
        for image in render(script, width, height):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())
