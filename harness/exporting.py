"""Writing detections for the official kits."""

import os
from pathlib import Path

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.benchmarks.labels import TruthLike, read_truth
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.class_lists import ClassesLike
from tadbench.datasets.formats.results import SegmentsLike, read_results
from tadbench.datasets.formats.writing import write_segments

from .metrics.alignment import align
from .runs.folder import refuse_run_file


def export(
    detections: SegmentsLike, truth: TruthLike, out: PathLike, *, subset: str | None = None, classes: ClassesLike = None
) -> None:
    """Write detections, with the labels' own ids and names, for ActivityNet's kit (.json) or THUMOS14's (.txt)."""
    if Path(out).resolve() in [
        Path(own).resolve() for own in (detections, truth) if isinstance(own, str | os.PathLike)
    ]:
        raise InputError(f"--out {out} would overwrite an input. Name another file.")
    refuse_run_file(Path(out))
    labels, file = read_truth(truth), read_results(detections)
    benchmark = BENCHMARKS[labels.benchmark]
    aligned = (
        None if benchmark.tasks_of(labels) else align(file, labels, subset=subset, classes=classes, name_numbers=False)
    )
    if not aligned or file.retrieved is not None or len(aligned.found) < len(file.found):
        raise InputError(
            f"{file.name} holds more than ActivityNet's and THUMOS14's formats can: a submission to "
            f"{benchmark.title} has fields, tables or classes of its own. `evaluate` reads it as it is."
        )
    ids = (benchmark.class_ids if benchmark.is_official(aligned.truth) else None) or aligned.truth.class_ids
    write_segments(aligned.found.compact(), out, class_ids=ids, synthetic=aligned.synthetic)
