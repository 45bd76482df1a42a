import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from tadbench.datasets.files import write
from tadbench.harness.runs.folder import Run

TINY = Path(__file__).with_name("tiny.toml")
FORMAT_1 = Path(__file__).with_name("run-format-1")
COMMAND = [sys.executable, "-P", "-m", "tadbench.harness"]


def tadbench(*arguments, status=0, traceback=False, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert ("Traceback" in done.stderr) == traceback, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def on_loopback(count):
    return [f"--nproc-per-node={count}", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def torchrun(count, *arguments, **options):
    return tadbench("torchrun", *on_loopback(count), *arguments, **options)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unpack(path, folder):
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            write(folder / member.name, archive.extractfile(member).read())
    return folder


def found(folder):
    results = json.loads((folder / "detections.json").read_text())["results"]
    assert any(results.values())
    return results


def flat(results):
    return {v: [(d["label"], [*d["segment"], d["score"]]) for d in own] for v, own in results.items()}


def nearly(results):
    return {v: [(label, pytest.approx(row, abs=1e-3)) for label, row in own] for v, own in flat(results).items()}


def load_networks(run, engine=None):
    from tadbench.harness.inference import loaded  # conftest.py has settings to make before torch is imported.

    with loaded(Run(run), engine=engine) as (_, cascade):
        return cascade.networks


def labels(*rows):
    """Rows of (video, start, end, label); a bare name is a video with no action."""
    rows = [(row, None, None, None) if isinstance(row, str) else row for row in rows]
    return pd.DataFrame(rows, columns=["video", "start", "end", "label"])


def detections(*rows):
    return pd.DataFrame(rows, columns=["video", "start", "end", "label", "score"])


def findings(scores):
    return {finding.code: finding for finding in scores.audit}


def exactly(values):
    return pytest.approx(values, abs=1e-9, rel=0)


def saved(folder, content, name="in.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
