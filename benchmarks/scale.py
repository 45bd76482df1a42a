"""The time and memory of ten times the input: more videos, longer videos, and a label that spans each whole video.

python benchmarks/scale.py THUMOS14_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from inputs import noisy_detections
from timing import TADBENCH, peak_gb, run, seconds

from tadbench.datasets.formats.writing import write_segments
from tadbench.harness import read_truth


def inputs(base: pd.DataFrame, times: int, shape: str, folder: Path) -> list[object]:
    """Real labels, repeated as further videos or one after another, with 1,000 generated detections for each copy."""
    if shape == "more videos":
        labels, each = pd.concat(base.assign(video=base.video + f"-{n}") for n in range(times)), 1000
    else:
        labels = pd.concat(base.assign(start=base.start + 2000 * n, end=base.end + 2000 * n) for n in range(times))
        each = 1000 * times
    write_segments(noisy_detections(read_truth(labels), each), folder / "found.json")
    whole = labels.groupby("video", as_index=False).agg({"start": "min", "end": "max", "label": "first"})
    pd.concat([whole, labels] if shape == "whole-video labels" else [labels]).to_csv(folder / "labels.csv", index=False)
    return [folder / "found.json", "--truth", folder / "labels.csv"]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    base = read_truth(sys.argv[1]).subset("test").instances.to_frame().drop(columns="score")
    for shape in ("more videos", "longer videos", "whole-video labels"):
        costs: dict[str, list[float]] = {}
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                files, folder = inputs(base, times, shape, Path(scratch)), Path(scratch)
                jobs = {
                    "evaluate": ["evaluate", *files],
                    "  in full": ["evaluate", *files, "--diagnose", "--bootstrap", 1000, "--protocol", "opentad"],
                    "recall": ["recall", *files],
                    "export": ["export", *files, "--out", folder / "out.json"],
                }
                for name, words in jobs.items():
                    time = seconds(lambda words=words: run(*TADBENCH, *words), 3)
                    costs.setdefault(name, []).extend([time, peak_gb(*TADBENCH, *words)])
        print(shape)
        for name, (time, memory, more_time, more_memory) in costs.items():
            grown = f"{more_time / time:.1f} and {more_memory / memory:.1f} times as much"
            print(f"  {name:10} {more_time:5.1f} s, {more_memory:.2f} GB: {grown}")
