"""The package as a user installs it, outside the checkout and without [models]."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_from_a_git_url_it_scores_and_reports_and_says_what_reproduce_needs(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "-c", ROOT / "constraints.txt"]
    subprocess.run([*pip, f"git+{ROOT.as_uri()}"], check=True, cwd=ROOT)

    def tadbench(*arguments):
        return subprocess.run([python.with_name("tadbench"), *arguments], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "a.csv").write_text("video,start,end,label,score\na,0,1,A,1\n")
    assert "100.00" in tadbench("evaluate", "a.csv", "--truth", "a.csv").stdout
    assert tadbench("report", ROOT / "tests/run-format-1", "--out", "paper").returncode == 0
    refused = tadbench("reproduce", "thumos14")
    assert (refused.returncode, 'pip install ".[models]"' in refused.stderr) == (2, True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert not {"datasets", "baselines", "harness", "reports", "torch"} & {path.name for path in packages.iterdir()}
