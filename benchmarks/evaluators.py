"""EPIC-KITCHENS-100 and the diagnosis, as whole commands, against their official scripts.

python benchmarks/evaluators.py REFERENCE PYTHON EPIC_SCRIPT DETAD_SRC

PYTHON is an interpreter that those scripts run on: with numpy 1.23, pandas 1.5, matplotlib and joblib.
"""

import sys
import tempfile
from pathlib import Path

import msgspec
from inputs import noisy_detections
from timing import TADBENCH, run, seconds

from tadbench.datasets.files import read_bytes
from tadbench.harness import evaluate, read_truth

TO_PICKLE = "import pandas, sys; pandas.read_csv(sys.argv[1], index_col=0).to_pickle(sys.argv[2])"


def unpacked(path: Path, folder: Path) -> Path:
    """The official scripts read no gzip."""
    (folder / path.stem).write_bytes(read_bytes(path))
    return folder / path.stem


def show(title: str, theirs: float, call: float, command: float) -> None:
    print(f"{title}: official {theirs:.1f} s")
    for name, own in (("Python call", call), ("command", command)):
        print(f"  {name:12} {own:5.2f} s  {theirs / own:.0f} times as fast")


def epic(reference: Path, python: str, script: str, folder: Path) -> None:
    labels, small = (
        unpacked(reference / "epic100" / own, folder) for own in ("EPIC_100_validation.csv.gz", "submission.json.gz")
    )
    run(python, "-c", TO_PICKLE, labels, folder / "labels.pkl")
    results: dict[str, list[object]] = {}
    for video, start, end, label, score in noisy_detections(read_truth(labels), 300).rows():
        verb, noun = map(int, label.split(","))
        row = {"verb": verb, "noun": noun, "action": label, "score": score, "segment": [start, end]}
        results.setdefault(video, []).append(row)
    large = folder / "large.json"
    large.write_bytes(msgspec.json.encode(msgspec.json.decode(small.read_bytes()) | {"results": results}))
    for title, file in (("EPIC, 80 detections a video", small), ("EPIC, 300 a video", large)):
        show(
            title,
            seconds(lambda file=file: run(python, script, file, folder / "labels.pkl"), 1),
            seconds(
                lambda file=file: [
                    evaluate(file, truth, task=task)
                    for truth in [read_truth(labels)]
                    for task in ("verb", "noun", "action")
                ]
            ),
            seconds(lambda file=file: run(*TADBENCH, "evaluate", file, "--truth", labels)),
        )


def detad(reference: Path, python: str, source: str, folder: Path) -> None:
    labels = unpacked(reference / "thumos14/conversions/detad_thumos14_test.json.gz", folder)
    file = unpacked(reference / "results/thumos14_detections/ActionFormer.json.gz", folder)
    file.write_bytes(msgspec.json.encode({"external_data": {}} | msgspec.json.decode(file.read_bytes())))
    options = ["--ground_truth_filename", labels, "--prediction_filename", file, "--output_folder", folder]
    scripts = [Path(source, f"{name}_analysis.py") for name in ("false_positive", "false_negative", "sensitivity")]
    show(
        "DETAD on ActionFormer's detections",
        seconds(lambda: [run(python, own, *options, "--subset", "testing", "--is_thumos14") for own in scripts], 1),
        seconds(lambda: evaluate(file, labels, diagnose=True)),
        seconds(lambda: run(*TADBENCH, "evaluate", file, "--truth", labels, "--diagnose")),
    )


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        epic(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(scratch))
        detad(Path(sys.argv[1]), sys.argv[2], sys.argv[4], Path(scratch))
