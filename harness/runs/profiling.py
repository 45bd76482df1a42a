"""Measuring speed and memory."""

import statistics
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from tadbench.baselines.cascade.cascade import Cascade
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.method import Progress, Work, silent
from tadbench.baselines.training.devices import computing
from tadbench.datasets.dataset import find_marker
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike
from tadbench.datasets.video.frames import Video, open_video, stop_decoders
from tadbench.harness.claims.cost import cost, count_networks, multiply_adds
from tadbench.harness.inference import load_networks, video_paths
from tadbench.reports.results import Profile, Stage

from .folder import Run
from .machine import hardware


def profile(
    run: PathLike,
    videos: PathLike | Iterable[PathLike],
    *,
    engine: str | None = None,
    precision: str | None = None,
    repeats: int = 3,
    progress: Progress = silent,
) -> Profile:
    """Time a run's cascade from file to detections, stage by stage, and count its multiply-adds."""
    paths, folder = list(video_paths(videos).values()), Run(run)
    synthetic = folder.identity().synthetic or find_marker(paths) is not None
    networks = load_networks(folder, engine, precision)
    with computing(networks.recipe.device):
        return measure(networks, paths, repeats, synthetic, progress)


def measure(
    networks: LearnedNetworks,
    paths: Sequence[Path],
    repeats: int,
    synthetic: bool,
    progress: Progress = silent,
    most_frames: int | None = None,
) -> Profile:
    """One untimed pass, which warms up and measures memory, then `repeats` timed ones."""
    if repeats < 1 or not paths:
        raise InputError("Profiling needs a video, and --repeats of 1 or more.")
    recipe, cascade, device = networks.recipe, Cascade(networks.recipe, networks), networks.device

    def opened() -> Iterable[Video]:
        return (video.head(most_frames or len(video)) for video in map(open_video, paths))

    stop_decoders()
    progress("Profiling", 0, repeats + 1)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    work, memory = _with_peak_memory(lambda: sum((cascade.detect(video).work for video in opened()), Work()))
    rounds = []
    for done in range(repeats):
        progress("Profiling", done + 1, repeats + 1)
        started = time.perf_counter()
        for video in opened():
            for _ in video.resampled(recipe.rate).chunks(recipe.frames.size):
                pass
        decoded, detecting, clock = time.perf_counter(), 0.0, networks.engine.seconds
        clock.clear()
        for video in opened():
            detecting -= time.perf_counter()
            cascade.detect(video)
            detecting += time.perf_counter()
        total, rest = time.perf_counter() - decoded, detecting - sum(clock.values())
        rounds.append((total, decoded - started, clock["coarse"], clock["fine"], rest))
    progress("Profiling", repeats + 1, repeats + 1)
    whole, *stages = (_stage(seconds, work.source_frames) for seconds in zip(*rounds, strict=True))
    counts = cost(*count_networks(networks), work, len(recipe.windows.lengths), recipe.windows.positive_tiou)
    return Profile(
        frames=work.source_frames,
        seconds=whole.seconds,
        fps=whole.fps,
        spread=whole.spread,
        repeats=repeats,
        stages=dict(zip(("decode", "coarse", "fine", "postprocess"), stages, strict=True)),
        multiply_adds=multiply_adds(counts, work.classified, work.refined),
        cost=counts,
        peak_memory_mb=memory / 2**20,
        peak_gpu_memory_mb=torch.cuda.max_memory_allocated(device) / 2**20 if device.type == "cuda" else None,
        engine=recipe.engine,
        precision=recipe.precision,
        hardware=hardware(device),
        synthetic=synthetic,
    )


def _stage(seconds: Sequence[float], frames: int) -> Stage:
    """A stage that never ran, as the fine one without candidates, has 0 for its rate."""
    median = statistics.median(seconds)
    return Stage(median, frames / median if median else 0.0, (min(seconds), max(seconds)))


def _with_peak_memory(job: Callable[[], Work]) -> tuple[Work, int]:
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
        work = job()
    finally:
        done.set()
        watcher.join()
    return work, peak
