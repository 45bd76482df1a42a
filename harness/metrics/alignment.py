"""Putting a result file into the labels' terms: their video ids, their classes, and one subset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tadbench.datasets.errors import InputError, counted, some
from tadbench.datasets.files import PathLike
from tadbench.datasets.formats.results import SegmentsLike, describe, is_synthetic, read_segments
from tadbench.datasets.formats.side_files import VideoList, read_video_list
from tadbench.datasets.names import class_id, match_labels, match_videos, read_class_ids, unknown_labels
from tadbench.datasets.segments import Segments, Vocabulary
from tadbench.datasets.synthetic.marker import find_marker
from tadbench.datasets.truth import Truth
from tadbench.reports.scores import Finding

ClassList: TypeAlias = PathLike | Mapping[int, str] | Mapping[str, str] | Sequence[str] | None


@dataclass(frozen=True)
class Aligned:
    """Results and one subset's labels with the same codes. Videos that the labels lack come after the labels' own."""

    found: Segments
    truth: Truth
    notes: list[Finding]
    synthetic: bool = False

    @property
    def subset(self) -> str:
        """The name of the subset."""
        return ", ".join(self.truth.subsets)


def align(
    source: SegmentsLike,
    truth: Truth,
    *,
    subset: str | None = None,
    classes: ClassList = None,
    exclude: VideoList = None,
    labelled: bool = True,
    ignore_unknown: bool = False,
) -> Aligned:
    """Read results and match their names to the labels'. Excluded videos leave both sides."""
    found, name = read_segments(source, labelled=labelled), describe(source)
    if not len(truth.instances):
        raise InputError(f"{truth.source} holds no labelled action. Check --truth.")
    notes: list[Finding] = []
    unscored = not labelled and np.array_equal(found.score, -np.arange(len(found)))
    videos = match_videos(found.videos, truth.spans.videos)
    chosen = truth.subset(subset) if subset else truth.subset_holding(videos)
    if len(found) and set(videos).isdisjoint(chosen.videos if subset else truth.videos):
        raise InputError(
            f"{name} and {truth.source}{f' (subset {subset})' if subset else ''} have no video id in common: "
            f"{some(videos, 2)} against {some(chosen.videos, 2)}. Check --truth and --subset."
        )
    if renamed := [old for old, new in zip(found.videos, videos, strict=True) if old != new]:
        message = f"{counted(len(renamed), 'video id')} matched with or without 'v_' or a suffix ({some(renamed, 1)})."
        notes.append(Finding("video_ids_matched", message, len(renamed)))
    vocabulary = Vocabulary()
    vocabulary.encode(truth.spans.videos)
    codes = vocabulary.encode(videos)
    found = replace(found, video=codes[found.video], videos=vocabulary.names)
    if excluded := match_videos(read_video_list(exclude), found.videos):
        known = set(found.videos)
        dropped = len(set(excluded) & set(chosen.videos))
        found, chosen = found[~found.in_videos(excluded)], chosen.without(excluded)
        others = [video for video in excluded if video not in known]
        rest = f" {counted(len(others), 'listed id')} matched no video ({some(others, 2)})." if others else ""
        notes.append(Finding("excluded_videos", f"{counted(dropped, 'video')} of the subset left out.{rest}", dropped))
    if not len(chosen.instances):
        raise InputError(
            f"{truth.source} has no labelled action to score here. Its subsets: {some(truth.subsets, 20)}."
        )
    if len(found) > 1 and unscored:
        notes.append(Finding("no_scores", "There is no score column, so the rows rank in their order.", len(found)))
    if labelled:
        found = _with_classes(found, name, truth, classes, ignore_unknown, notes)
    return Aligned(found, chosen, notes, is_synthetic(source) or find_marker([Path(truth.source)]) is not None)


def _with_classes(
    found: Segments, name: str, truth: Truth, classes: ClassList, ignore_unknown: bool, notes: list[Finding]
) -> Segments:
    if isinstance(classes, str | os.PathLike):
        given = read_class_ids(Path(classes))
    else:
        pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes or ())
        given = {str(number): label for number, label in pairs}
    matched = match_labels(found.labels, truth.classes, truth.class_ids, given)
    counts = np.bincount(found.label, minlength=len(found.labels))
    lost = [code for code, label in enumerate(matched) if label is None and counts[code]]
    unknown = [given.get(class_id(found.labels[code]) or "", found.labels[code]) for code in lost]
    # A strange id means another numbering, under which the known ids would be misread too.
    if unknown and (not ignore_unknown or any(map(class_id, unknown)) or counts[lost].sum() == len(found)):
        raise unknown_labels(name, unknown, truth.classes)
    code_of = {label: code for code, label in enumerate(truth.classes)}
    codes = np.array([-1 if label is None else code_of[label] for label in matched], int)
    found = replace(found, label=codes[found.label], labels=truth.classes)
    if not unknown:
        return found
    rows = int(counts[lost].sum())
    message = f"{counted(rows, 'detection')} with a label that the data set lacks ({some(unknown)}): ignored."
    notes.append(Finding("unknown_labels", message, rows))
    return found[found.label >= 0]
