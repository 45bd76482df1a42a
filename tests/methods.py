"""Users' methods for the tests, and generated features for them to run on."""

import json
import os
import random
from pathlib import Path

import numpy as np
import torch

from tadbench.baselines.method import Output
from tadbench.datasets.files import write

CALLS = []
TIMING = ["features.stride=10"]


def make_features(folder, count=6):
    """Ten seconds a video at 30 fps. Channel 0 is high during its one action, and persons take turns."""
    database = {}
    (folder / "features").mkdir(parents=True)
    for number in range(count):
        values = np.random.default_rng(number).uniform(0, 0.1, (30, 4)).astype(np.float32)
        values[3 * number + 3 : 3 * number + 9, 0] += 1
        np.save(folder / f"features/v{number}.npy", values)
        action = {"segment": [number + 1, number + 3], "label": "A"}
        about = {"subset": "test" if number % 2 else "train", "subject": number % 3, "fps": 30, "duration": 10}
        database[f"v{number}"] = about | {"annotations": [action]}
    write(folder / "annotations.json", json.dumps({"database": database}))
    write(folder / "GENERATED.json", "{}")
    return folder


class Threshold:
    """Learns the level of channel 0 in an action, and finds the steps above a share of it."""

    def __init__(self, share=0.5):
        self.share = share

    def fit(self, training, folder, progress):
        self.label = training.truth.classes[0]
        if not (folder / "level.json").exists():
            seen = {video.name: float(video.features[:, 0].max()) for video, _ in training.videos()}
            CALLS.append(("fit", sorted(seen), sorted(training.files), training.truth.instances.compact().videos))
            (folder / "level.json").write_text(json.dumps(min(seen.values())))
        self.level = json.loads((folder / "level.json").read_text())

    def detect(self, video):
        CALLS.append(("detect", video.name))
        high = np.flatnonzero(torch.from_numpy(video.features) @ torch.eye(4)[:, :1] > self.share * self.level)
        if not len(high):
            return Output()
        start, end = video.seconds([high[0] - 0.5, high[-1] + 0.5])
        return Output(detections=[(start, end, self.label, random.random() + np.random.rand() + torch.rand(()))])  # noqa: NPY002


class Shared(Threshold):
    def fit(self, training, folder, progress):
        assert os.environ["RANK"] == "0" or (folder / "level.json").exists()
        super().fit(training, folder, progress)

    def detect(self, video):
        Path(f"tested {video.name} in {os.environ['RANK']}").touch()
        return super().detect(video)


class Lucky:
    """Right or wrong by its seed, with no training."""

    def detect(self, video):
        number = int(video.name[1:])
        return Output(detections=[(number + 1, number + 3 + 3 * (random.random() < 0.5), "A", 1)])


class Says:
    def __init__(self, answer):
        self.answer = answer

    def detect(self, video):
        return eval(self.answer)


class Forgetful(Threshold):
    def fit(self, training, folder, progress):
        self.label, self.level = "A", max(video.features.max() for video, _ in training.videos())


class OwnFile(Threshold):
    def __init__(self, path):
        self.share, self.label, self.level = 0.5, "A", float(Path(path).read_text())

    def fit(self, training, folder, progress):
        pass


class Frames:
    def fit(self, training, folder, progress):
        frames = {video.name: sum(map(len, video.chunks(8))) for video, _ in training.videos()}
        (folder / "frames.json").write_text(json.dumps(frames))

    def detect(self, video):
        return Output(None, [(0, video.seconds(sum(map(len, video.chunks(8)))), 1)])
