"""Scoring speed against MMAction2, from files to scores, on real labels with generated detections.

pip install --no-deps mmaction2==1.2.0
python benchmarks/scoring.py ACTIVITYNET_JSON THUMOS14_FOLDER
"""

import importlib
import json
import sys
import tempfile
import types
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from inputs import noisy_detections
from timing import TADBENCH, run, seconds

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.formats.writing import write_segments
from tadbench.datasets.truth import Truth
from tadbench.harness import evaluate, read_truth, recall


def load_peer() -> type:
    """MMAction2's evaluator is two numpy files; they load without the rest once the logger is stubbed."""
    spec = find_spec("mmaction") or sys.exit(__doc__)
    logging = types.SimpleNamespace(MMLogger=types.SimpleNamespace(get_current_instance=object), print_log=print)
    package = types.ModuleType("peer")
    package.__path__ = [str(Path(spec.origin).parent / "evaluation/functional")]
    sys.modules.update({"mmengine": types.ModuleType("mmengine"), "mmengine.logging": logging, "peer": package})
    return importlib.import_module("peer.eval_detection").ActivityNetLocalization


def peer_labels(truth: Truth, path: Path) -> str:
    """The labels in the layout that the peer reads."""
    videos: dict[str, dict[str, list[object]]] = {}
    for video, start, end, label, _ in truth.instances.rows():
        videos.setdefault(f"v_{video}", {"annotations": []})["annotations"].append(
            {"segment": [start, end], "label": label}
        )
    path.write_text(json.dumps(videos))
    return str(path)


def measure(labels: str, subset: str, each: int, folder: Path) -> None:
    """Print every time with its ratio."""
    truth, file = read_truth(labels).subset(subset), folder / "detections.json"
    found, thresholds = noisy_detections(truth, each), list(BENCHMARKS[truth.benchmark].thresholds)
    write_segments(found, file)
    peer, theirs, command = load_peer(), peer_labels(truth, folder / "labels.json"), [*TADBENCH, "evaluate", file]
    scores = []
    slow = seconds(lambda: scores.append(peer(theirs, str(file), np.array(thresholds)).evaluate()[1]), 3)
    call = seconds(lambda: evaluate(file, labels))
    print(f"\n{truth.benchmark}: {len(found):,} generated detections, {len(thresholds)} thresholds")
    print(f"  MMAction2        {slow:6.2f} s  mAP {scores[0]:.6f}, ours {evaluate(file, labels).average_mAP:.6f}")
    faster = {"Python call": call, "command": seconds(lambda: run(*command, "--truth", labels))}
    if truth.class_ids:
        write_segments(found, folder / "detections.txt", class_ids=truth.class_ids)
        faster["call, text file"] = seconds(lambda: evaluate(folder / "detections.txt", labels))
    frame = found.to_frame()
    faster["call, DataFrame"] = seconds(lambda: evaluate(frame, truth))
    for name, own in faster.items():
        print(f"  {name:16} {own:6.2f} s  {slow / own:.1f} times as fast")
    for name, job in {
        "thumos14": lambda: evaluate(file, labels, protocol="thumos14"),
        "recall": lambda: recall(file, labels),
        "diagnosis": lambda: evaluate(file, labels, diagnose=True),
        "intervals": lambda: evaluate(file, labels, bootstrap=1000),
    }.items():
        print(f"  {name:16} {(own := seconds(job, 3)):6.2f} s  {own / call:.2f} times the call")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        measure(sys.argv[1], "validation", 100, Path(scratch))
        measure(sys.argv[2], "test", 2000, Path(scratch))
