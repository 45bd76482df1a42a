"""Measuring speed and memory."""

import statistics
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

import psutil
import torch

from tadbench.baselines.method import Method, Progress
from tadbench.baselines.training.devices import choose_device
from tadbench.datasets.errors import InputError
from tadbench.datasets.video.decoders import stop_decoders
from tadbench.datasets.video.inputs import Inputs
from tadbench.reports.results import Profile, Stage

from .counting import counting
from .machine import hardware


def measure(
    method: Method,
    inputs: Inputs,
    device_name: str,
    repeats: int,
    synthetic: bool,
    progress: Progress,
    most_frames: int | None = None,
    lap: Callable[[], dict[str, float]] | None = None,
) -> Profile:
    """One untimed pass, which warms up and measures memory, then `repeats` timed ones from file to detections.

    A method with a clock of its own gives a `lap`, which tells each stage's seconds in the pass just made, and counts
    its own cost. For any other, the first pass counts the multiply-adds.
    """
    if repeats < 1 or not inputs.files:
        raise InputError("Profiling needs a video, and --repeats of 1 or more.")
    device = choose_device(device_name)

    def one_pass() -> int:
        frames = 0
        for video in map(inputs.open, inputs.files):
            method.detect(video := video.head(most_frames or len(video)))
            frames += video.source_frames
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return frames

    stop_decoders()
    progress("Profiling", 0, repeats + 1)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    with nullcontext() if lap else counting() as counter:
        frames, memory = _with_peak_memory(one_pass)
    # Counting may take other paths than a plain call, which then need their own warm-up.
    lap() if lap else one_pass()
    totals, laps = [], []
    for done in range(repeats):
        progress("Profiling", done + 1, repeats + 1)
        started = time.perf_counter()
        one_pass()
        totals.append(time.perf_counter() - started)
        laps.append(lap() if lap else {})
    progress("Profiling", repeats + 1, repeats + 1)
    whole = _stage(totals, frames)
    return Profile(
        frames=frames,
        seconds=whole.seconds,
        fps=whole.fps,
        spread=whole.spread,
        repeats=repeats,
        stages={name: _stage([own[name] for own in laps], frames) for name in laps[0]},
        multiply_adds=counter.multiply_adds if counter else 0,
        cost=None,
        peak_memory_mb=memory / 2**20,
        peak_gpu_memory_mb=torch.cuda.max_memory_allocated(device) / 2**20 if device.type == "cuda" else None,
        engine="",
        precision="",
        hardware=hardware(device),
        synthetic=synthetic,
    )


def _stage(seconds: Sequence[float], frames: int) -> Stage:
    """A stage that never ran, as the fine one without candidates, has 0 for its rate."""
    median = statistics.median(seconds)
    return Stage(median, frames / median if median else 0.0, (min(seconds), max(seconds)))


def _with_peak_memory(job: Callable[[], int]) -> tuple[int, int]:
    """Run a job while watching the resident memory of this process and its decoders."""
    done, peak, own = threading.Event(), 0, psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not peak or not done.wait(0.05):
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_info().rss for process in (own, *own.children())))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        result = job()
    finally:
        done.set()
        watcher.join()
    return result, peak
