"""What release 0.1.0 stored opens whole. That release wrote the folder and both archives, from generated data."""

import csv
import json
from pathlib import Path

import msgspec
import pytest
import torch
from helpers import FORMAT_1, TINY, flat, unpack

from tadbench.baselines.training.weights import load_tensors
from tadbench.harness import detect, report, reproduce
from tadbench.harness.runs.folder import Run

HERE = Path(__file__).parent


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_its_results_keep_every_value():
    results, stored = Run(FORMAT_1).results(), json.loads((FORMAT_1 / "results.json").read_text())
    del stored["provenance"]["command"]
    assert holds(json.loads(msgspec.json.encode(results)), stored)
    assert (results.method, results.multiply_adds) == ("cascade", round(stored["cost"]["measured"]["Cour"]))


def test_report_gives_the_same_numbers(tmp_path):
    def numbers(path):
        with path.open(encoding="utf-8") as stream:
            cells = [cell for row in list(csv.reader(stream))[1:] for cell in row]
        return [float(cell) for cell in cells if cell.replace(".", "", 1).isdigit()]

    report(FORMAT_1, tmp_path / "now")
    tables = list(unpack(HERE / "tables-0.1.0.tar.xz", tmp_path).glob("tables/*.csv"))
    assert sum(len(numbers(path)) for path in tables) > 150
    for path in tables:
        assert numbers(tmp_path / "now/tables" / path.name) == pytest.approx(numbers(path), abs=5e-4), path.name


def test_detect_gives_the_same_segments(tmp_path):
    detect(FORMAT_1, FORMAT_1 / "clip.mp4", tmp_path / "clip.json")
    now, then = (flat(json.loads((at / "clip.json").read_text())["results"])["clip"] for at in (tmp_path, FORMAT_1))
    # Another processor may scale pixels a little differently, which can move an end by a sample.
    assert len(now) == len(then)
    for label, values in then:
        assert (label, pytest.approx(values, abs=0.07)) in now


def test_an_interrupted_run_finishes_from_its_checkpoint(tmp_path):
    folder, steps = unpack(HERE / "interrupted-0.1.0.tar.xz", tmp_path), []
    settings = ["checkpoint_seconds=0", "methods=[]", "detector.views=1"]
    options = {"settings": settings, "out": folder / "run", "progress": lambda *said: steps.append(said[:2])}
    assert reproduce("custom", folder / "data", recipe=TINY, **options).results.detections
    assert [step for step in steps if "Training" in step[0]] == [("Training the detector", n) for n in (57, 58, 59, 60)]
    now, then = (load_tensors(at / "detector.safetensors") for at in (folder / "run", folder))
    torch.testing.assert_close(now, then, atol=0.02, rtol=0.02)
    assert not (folder / "run/cache").exists()
