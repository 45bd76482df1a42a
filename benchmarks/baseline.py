"""A pytest plugin that holds each benchmark to this machine's saved baseline.

It is no conftest.py, as pytest would then take the value of `--run` for a folder of tests, and run the code in it.
"""

import json
import platform
import time
from pathlib import Path

import pytest

from tadbench.baselines.training.devices import choose_device
from tadbench.datasets.files import digest, write_json
from tadbench.harness.runs.machine import hardware

TOLERANCE = 1.15
ROUNDS, TRIES = 12, 5
NOTES = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--save-baseline", action="store_true", help="Replace this machine's baseline.")
    parser.addoption("--baseline", type=Path, help="A file of baselines by processor, to keep between CI jobs.")
    parser.addoption("--run", type=Path, help="Check this run's method, and nothing else.")
    parser.addoption("--input", type=Path, action="append", default=[], help="A video, or features, to time it on.")
    parser.addoption("--fps", type=float, help="The frame rate for features, if the run had several.")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if (item.name == "test_run") == bool(config.getoption("--run"))]


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("against the baseline")
    for note in config.stash.get(NOTES, []):
        terminalreporter.line(note)


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


@pytest.fixture
def holds_its_speed(benchmark, request):
    """Other work on the machine only ever adds time, so the best round counts, and a slow one is measured again."""
    config, processor, given = request.config, hardware(choose_device("auto")), request.config.getoption("--baseline")
    path = given or config.rootpath / Path(".benchmarks", f"baseline-{digest([platform.node(), processor])[:12]}.json")

    def check(job, name=request.node.name):
        name = f"{name} on {processor}" if given else name
        notes = config.stash.setdefault(NOTES, [])
        saved = json.loads(path.read_text()) if path.exists() else {}
        if not all(isinstance(value, float) for value in dict(saved).values()):
            pytest.fail(f"{path} is not a file of baselines")
        if given and name not in saved and not config.getoption("--save-baseline"):
            pytest.fail(f"{path} has no baseline for {name}. Make one with --save-baseline.")
        benchmark.pedantic(job, rounds=ROUNDS, warmup_rounds=2)
        best = benchmark.stats.stats.min
        if name not in saved or config.getoption("--save-baseline"):
            best = min(best, *(seconds(job) for _ in range(2 * ROUNDS)))
            write_json(path, saved | {name: best})
            notes.append(f"{name}: {1000 * best:.1f} ms saved in {path.name}")
            pytest.skip("no baseline for this machine, so nothing was compared; one is saved now")
        for _ in range(TRIES):
            if best > TOLERANCE * saved[name]:
                time.sleep(1)
                best = min(best, *(seconds(job) for _ in range(ROUNDS)))
        notes.append(f"{name}: {1000 * best:.1f} ms, {best / saved[name] - 1:+.0%}")
        assert best <= TOLERANCE * saved[name], f"{best / saved[name] - 1:.0%} slower than this machine's baseline"

    return check
