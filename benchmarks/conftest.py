"""Holds each benchmark to this machine's saved baseline."""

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
    config, name = request.config, request.node.name
    machine = digest([platform.node(), hardware(choose_device("auto"))])[:12]
    path = config.rootpath / Path(".benchmarks", f"baseline-{machine}.json")

    def check(job):
        notes = config.stash.setdefault(NOTES, [])
        saved = json.loads(path.read_text()) if path.exists() else {}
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
