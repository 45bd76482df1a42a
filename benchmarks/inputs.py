"""Generated inputs for the benchmarks. They measure time and memory, never accuracy."""

from pathlib import Path

import av
import numpy as np

from tadbench.datasets.segments import Segments
from tadbench.datasets.synthetic.scene import write_video
from tadbench.datasets.synthetic.script import Action, Script, scripts
from tadbench.datasets.truth import Truth


def noisy_detections(truth: Truth, each: int, seed: int = 0) -> Segments:
    """True segments with each end moved by a normal error of 0.4 of the length, 40% with a random label."""
    rng, instances = np.random.default_rng(seed), truth.instances
    rows = [rng.choice(np.flatnonzero(instances.video == video), each) for video in np.unique(instances.video)]
    base = instances[np.concatenate(rows)]
    start, end = np.sort(base.spans + (base.end - base.start)[:, None] * rng.normal(0, 0.4, (len(base), 2))).T
    label = np.where(rng.random(len(base)) < 0.4, rng.choice(np.unique(instances.label), len(base)), base.label)
    return Segments(base.videos, base.labels, base.video, start, end, label, rng.random(len(base))).compact()


def make_video(path: Path, frames: int = 3600) -> Path:
    """A 320x180 H.264 video at 30 fps, with about 30% action of all five lengths."""
    (script,) = scripts(1, 11, seed=99)
    squeeze = frames / script.frames
    actions = [Action(round(a.start * squeeze), round(a.end * squeeze), a.labels) for a in script.actions]
    write_video(path, Script(frames, actions, script.seed), 30, 320, 180)
    return path


def repeat_video(source: Path, path: Path, times: int) -> Path:
    """The same video over and over, without encoding it again."""
    with av.open(str(path), "w") as out:
        for turn in range(times):
            with av.open(str(source)) as clip:
                stream = clip.streams.video[0]
                copy = out.streams[0] if turn else out.add_stream_from_template(stream)
                for packet in filter(lambda packet: packet.size, clip.demux(stream)):
                    packet.pts += turn * stream.duration
                    packet.dts += turn * stream.duration
                    packet.stream = copy
                    out.mux(packet)
    return path
