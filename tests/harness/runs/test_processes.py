"""Several processes under torchrun, on generated data."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import TINY, flat, found, nearly, on_loopback, torchrun

from tadbench.baselines.training.weights import load_tensors
from tadbench.datasets.cores import granted_cores
from tadbench.harness import reproduce
from tadbench.harness.runs.folder import Run

# Few plain steps without dropout, so that rounding is all that can differ.
EXACT = ["methods=[]", "detector.dropout=0", "classifier.steps=3", "detector.steps=3"]
EXACT += ["classifier.optimizer=sgd", "detector.optimizer=sgd"]
APART = "import os; from tadbench.harness.cli import main; os.mkdir(r := os.environ['RANK']); os.chdir(r); main()"


@pytest.mark.parametrize(("count", "frozen"), [(4, "true"), (3, "false")])
def test_any_number_of_processes_train_as_one_though_they_share_no_file(small_sample, tmp_path, count, frozen):
    """Of four, each draws a single kind of window; three get unequal shares. Each has a run folder of its own."""
    settings = [*EXACT, f"detector.frozen={frozen}"]
    one = reproduce("thumos14", small_sample, recipe=TINY, settings=settings, out=tmp_path / "one").results
    launch = [sys.executable, "-P", "-m", "torch.distributed.run", *on_loopback(count), "--no-python", sys.executable]
    arguments = ["reproduce", "thumos14", "--data", small_sample, "--recipe", TINY, "--out", "run"]
    arguments += [f"--set={setting}" for setting in settings]
    subprocess.run([*launch, "-P", "-c", APART, *arguments], check=True, cwd=tmp_path)
    several = Run(tmp_path / "0/run").results()
    assert (several.provenance.processes, several.cost.frames) == (count, one.cost.frames)
    for name in ("classifier", "detector"):
        assert several.losses[name] == pytest.approx(one.losses[name], rel=1e-3)
        weights = [load_tensors(tmp_path / run / f"{name}.safetensors") for run in ("one", "0/run")]
        floats = [{key: own for key, own in tensors.items() if own.is_floating_point()} for tensors in weights]
        torch.testing.assert_close(*floats, atol=2e-3, rtol=2e-3)


def test_processes_share_the_videos_and_keep_the_exit_status(copy, tiny_run, small_sample, tmp_path):
    data = shutil.copytree(small_sample, tmp_path / "data")
    (data / "test/video_test_0000001.mp4").write_text("<html>")
    shutil.rmtree(copy / "outputs")
    done = torchrun(2, "reproduce", "thumos14", "--data", data, "--recipe", TINY, "--out", copy, status=3)
    assert "INCOMPLETE" in done.stderr
    assert flat(found(copy)) == nearly(found(tiny_run.folder) | {"video_test_0000001": []})


def test_more_processes_than_clips_are_refused(tmp_path):
    arguments = "reproduce", "thumos14", "--recipe", TINY, "--set", "detector.batch=1", "--out", tmp_path / "run"
    assert "cannot share the detector's batch" in torchrun(2, *arguments, status=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("slurm", "local", "cores"), [("", "", 16), ("6", "", 6), ("32", "4", 4), ("2", "4", 1)])
def test_a_process_takes_its_share_of_the_granted_cores(monkeypatch, slurm, local, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 16)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", local)
    assert granted_cores() == cores


@pytest.mark.parametrize(("users", "threads"), [({}, "3"), ({"OMP_NUM_THREADS": "1"}, "1")])
def test_torchruns_single_thread_gives_way_to_the_granted_cores_and_the_users_does_not(users, threads):
    worker = (
        "import joblib, torch; joblib.cpu_count = lambda **_: 6\n"
        "from tadbench.baselines.training.devices import computing\n"
        "with computing('cpu'): print(torch.get_num_threads(), end='')"
    )
    launcher = (
        "import os, subprocess, sys\n"
        "os.environ.update(OMP_NUM_THREADS='1', TORCHELASTIC_RUN_ID='0', LOCAL_WORLD_SIZE='2')\n"
        "subprocess.run([sys.executable, '-P', '-c', sys.argv[1]])"
    )
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "MKL_", "SLURM_"))}
    assert subprocess.check_output([sys.executable, "-c", launcher, worker], env=plain | users, text=True) == threads
