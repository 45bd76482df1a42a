import subprocess
import sys
from pathlib import Path

import pandas as pd

TINY = Path(__file__).with_name("tiny.toml")
COMMAND = [sys.executable, "-P", "-m", "tadbench.harness"]


def tadbench(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def labels(*rows):
    """Rows of (video, start, end, label); a bare name is a video with no action."""
    rows = [(row, None, None, None) if isinstance(row, str) else row for row in rows]
    return pd.DataFrame(rows, columns=["video", "start", "end", "label"])


def detections(*rows):
    return pd.DataFrame(rows, columns=["video", "start", "end", "label", "score"])


def findings(scores):
    return {finding.code: finding for finding in scores.audit}
