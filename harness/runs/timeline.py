"""The stretch of video that a run's report shows."""

import base64
import io

import numpy as np
from PIL import Image

from tadbench.datasets.segments import Segments
from tadbench.datasets.truth import Truth
from tadbench.datasets.video.frames import Video
from tadbench.datasets.video.inputs import Inputs
from tadbench.harness.metrics.timelines import best_row, excerpt, row_of
from tadbench.reports.results import Timeline

_FRAMES = 8


def run_timeline(truth: Truth, inputs: Inputs, found: Segments) -> Timeline | None:
    """The first test video that has an action, whether or not the method does well on it."""
    if not len(truth.instances):
        return None
    name = truth.instances.compact().videos[0]
    video, actions = inputs.open(name), row_of(truth.instances, name)
    timeline = excerpt(name, {"Truth": actions, "Detections": best_row(found, name, len(actions))}, video.duration)
    if isinstance(video, Video):
        times = (np.arange(_FRAMES) + 0.5) / _FRAMES * min(timeline.seconds[1], video.duration)
        timeline.frames = [(time, _thumbnail(video, int(video.frames(np.array(time))))) for time in times.tolist()]
    return timeline


def _thumbnail(video: Video, frame: int) -> str:
    image, stream = Image.fromarray(video.read(160, frame, frame + 1)[0]), io.BytesIO()
    image.resize((160, max(round(160 / video.aspect), 1))).save(stream, "JPEG", quality=80)
    return base64.b64encode(stream.getvalue()).decode()
