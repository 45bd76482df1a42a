"""The throughput of any run's method, from file to detections: `tox -e bench -- --run RUN`."""

import numpy as np
from inputs import make_video

from tadbench.harness.inference import inputs_for, loaded
from tadbench.harness.runs.folder import Run


def test_run(holds_its_speed, pytestconfig, tmp_path):
    run, files = Run(pytestconfig.getoption("--run")), pytestconfig.getoption("--input")
    layout, fps = run.identity().features, pytestconfig.getoption("--fps")
    name = " ".join([run.identity().method, run.folder.absolute().name, *(path.name for path in files)])
    if layout and not files:
        files = [tmp_path / "generated.npy"]
        np.save(files[0], np.random.default_rng(0).standard_normal((2000, layout.channels), np.float32))
    inputs = inputs_for(run, files or [make_video(tmp_path / "generated.mp4", 1000)], fps)
    with loaded(run) as (_, method):
        holds_its_speed(lambda: [method.detect(inputs.open(video)) for video in inputs.files], name)
