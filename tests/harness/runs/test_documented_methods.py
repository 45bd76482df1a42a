"""The models and commands of docs/extending.md, as written, from outside the checkout and on real data."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import flat, found, nearly, tadbench

from tadbench.datasets.video.frames import open_video
from tadbench.harness.runs.folder import Run

PAGE = (Path(__file__).parents[3] / "docs/extending.md").read_text()
MODELS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def follow(section, folder):
    (folder / "my_models.py").write_text("\n\n".join(MODELS))
    commands = re.search(rf"## {section}\n.*?```sh\n(.*?)```", PAGE, re.DOTALL)[1]
    for command in commands.replace("\\\n", "").splitlines():
        tadbench(*shlex.split(command)[1:], cwd=folder)


def test_the_model_has_under_40_lines():
    assert len(MODELS[0].splitlines()) < 40


@pytest.mark.slow
def test_the_model_on_video(reference, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine").symlink_to(reference / "kth")
    follow("On video", tmp_path)
    run = tmp_path / "runs/my-detector"
    results, videos = Run(run).results(), sorted(reference.glob("kth/videos/person07*"))
    assert (results.method, results.test_videos, results.synthetic) == ("my_models:MyDetector", len(videos), False)
    assert results.proposals.recall_at_AN.at(0.5) >= 0.25
    a_frame = 32 * 32 + 32 * 4 * 15
    assert results.multiply_adds == a_frame * sum(len(open_video(path)) for path in videos)
    assert min(results.profile.fps, results.profile.peak_memory_mb) > 0
    assert not re.search("cascade|verdict|the paper|Cour|classifier", (run / "report.html").read_text(), re.IGNORECASE)
    done = tadbench("detect", run, videos[-1], "--out", "detections.json", cwd=tmp_path)
    assert "my_models:MyDetector" in done.stderr
    assert flat(found(tmp_path)) == nearly({videos[-1].stem: found(run)[videos[-1].stem]})
    measured = json.loads(tadbench("profile", run, videos[-1], "--json", cwd=tmp_path).stdout)
    assert measured["multiply_adds"] == a_frame * measured["frames"] == a_frame * len(open_video(videos[-1]))


@pytest.mark.slow
def test_the_model_on_features(reference, tmp_path):
    """HAPT is motion-sensor data, not video."""
    data, steps = tmp_path / "data/features", {}
    (data / "features").mkdir(parents=True)
    (data / "annotations.json").symlink_to(reference / "hapt/annotations.json")
    for path in reference.glob("hapt/signals/*.npy"):
        windows = np.lib.stride_tricks.sliding_window_view(np.load(path), 50, axis=0)[::25]
        np.save(data / "features" / path.name, windows.reshape(len(windows), -1).astype(np.float32))
        steps[path.stem] = len(windows)
    follow("On features", tmp_path)
    run = tmp_path / "runs/on-features"
    results = Run(run).results()
    assert (results.input, results.test_videos) == ("features", 19)
    assert results.detection.at(0.5) >= 0.3
    assert results.multiply_adds == (300 * 32 + 32 * 13 * 15) * sum(steps[name] for name in found(run))
    name = next(iter(found(run)))
    tadbench("detect", run, data / f"features/{name}.npy", "--out", "detections.json", cwd=tmp_path)
    assert [row[0] for row in flat(found(tmp_path))[name]] == [row[0] for row in flat(found(run))[name]]
