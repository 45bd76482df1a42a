"""The engines' speed on generated video, as ratios from one run.

python benchmarks/engines.py PAPER_SIZED_RUN FAST_RUN [VIDEO...]

docs/performance.md says how to make the two runs. Any further videos are timed too.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import make_video


def profile(run: str, videos: list[str] | list[Path], *options: str) -> dict:
    """Each measurement gets a process of its own, so that none inherits another's memory."""
    command = [sys.executable, "-P", "-m", "tadbench.harness", "profile", run, *videos, "--json", *options]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def speeds(paper: str, fast: str, videos: list[str] | list[Path]) -> None:
    """Print source frames per second, and the gain over the literal engine."""
    rows = {
        "literal": profile(paper, videos, "--engine", "literal"),
        "tuned": profile(paper, videos),
        "tuned, bf16": profile(paper, videos, "--precision", "bf16"),
        "fast": profile(fast, videos),
    }
    literal = rows["literal"]
    print(f"\n{literal['frames']:,} frames on {literal['hardware']}")
    for name, row in rows.items():
        stages = "  ".join(f"{stage} {own['fps']:9,.0f}" for stage, own in row["stages"].items())
        gain = row["stages"]["coarse"]["fps"] / literal["stages"]["coarse"]["fps"]
        print(
            f"{name:12} {stages}  all {row['fps']:6,.0f}  coarse x{gain:.1f}  all x{row['fps'] / literal['fps']:.1f}",
            end="",
        )
        print(f"  {row['cost']['candidates']} candidates  {row['peak_memory_mb']:,.0f} MB", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    paper_run, fast_run, *others = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        speeds(paper_run, fast_run, [make_video(Path(scratch, "generated.mp4"))])
    if others:
        speeds(paper_run, fast_run, others)
