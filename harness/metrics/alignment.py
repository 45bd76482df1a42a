"""Putting a result file into the labels' terms: their video ids, their classes, their unit of time, and one subset."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError, counted, some
from tadbench.datasets.formats.class_lists import ClassesLike, read_class_list
from tadbench.datasets.formats.results import ResultFile, SegmentsLike, read_results
from tadbench.datasets.formats.side_files import Rates, VideoList, read_video_list
from tadbench.datasets.names import match_videos
from tadbench.datasets.segments import Ints, Segments, Vocabulary
from tadbench.datasets.synthetic.marker import find_marker
from tadbench.datasets.truth import Truth
from tadbench.reports.scores import Finding

from .arrays import inverse, near_pairs, ranking
from .classes import listed_names, with_classes
from .protocols import choose


@dataclass(frozen=True)
class Aligned:
    """Results and one subset's labels with the same codes. Videos that the labels lack come after the labels' own."""

    found: Segments
    truth: Truth
    notes: list[Finding]
    synthetic: bool = False
    frames: Segments | None = None
    """The results as they were given, if that was in frames."""
    retrieved: Segments | None = None
    """The table for Recall@kx, if the file has one for that."""

    @property
    def subset(self) -> str:
        """The name of the subset."""
        return ", ".join(self.truth.subsets)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The rows of detections and of instances that may match. Protocols that leave the ends alone share them."""
        return near_pairs(self.found, self.truth.instances, by_class=True)

    @cached_property
    def ranked(self) -> tuple[Ints, Ints]:
        """The rows by class and by falling score, the later row first on a tie; and each row's place in that order."""
        order = ranking(self.found.label, self.found.score, np.arange(len(self.found))[::-1])
        return order, inverse(order)


def for_task(truth: Truth, task: str | None) -> Truth:
    """The labels with the classes of one task, where they have several. The default is their own."""
    benchmark = BENCHMARKS[truth.benchmark]
    if not (tasks := benchmark.tasks_of(truth)):
        if task:
            raise InputError(
                f"--task {task}: {truth.source} has one set of classes, and no tasks. Leave the option out."
            )
        return truth
    class_of = choose("task", task := task or tasks[-1], benchmark.tasks)
    return replace(truth.renamed({name: class_of(name) for name in truth.classes}), task=task.lower())


def refuse_idle_rates(fps: Rates, in_frames: bool) -> None:
    """Frame rates that nothing needs mean that some file's frames would be taken for seconds."""
    if fps is not None and not in_frames:
        raise InputError(
            "--fps has no use here, as all times are read as seconds. If a table holds frames, head its columns "
            "start_frame and end_frame; else leave the option out."
        )


def leave_out(truth: Truth, listed: Sequence[str], known: Collection[str]) -> tuple[Truth, list[str], list[Finding]]:
    """The labels without the listed videos; those videos as `known` spells them; and what the audit says of it."""
    if not listed:
        return truth, [], []
    excluded = match_videos(listed, known, by_name=True)
    dropped, others = len(set(excluded) & set(truth.videos)), sorted(set(excluded) - set(known))
    rest = f" {counted(len(others), 'listed id')} matched no video ({some(others, 2)})." if others else ""
    finding = Finding("excluded_videos", f"{counted(dropped, 'video')} of the subset left out.{rest}", dropped)
    return truth.without(set(excluded) - set(others)), excluded, [finding]


def align(
    source: SegmentsLike,
    truth: Truth,
    *,
    subset: str | None = None,
    classes: ClassesLike = None,
    exclude: VideoList = None,
    labelled: bool = True,
    ignore_unknown: bool = False,
    name_numbers: bool = True,
) -> Aligned:
    """Read results and match their names to the labels'. Excluded videos leave both sides.

    With `name_numbers`, classes that the labels know only by number take their names from `classes`.
    """
    file = read_results(source, labelled=labelled)
    found, name = file.found, file.name
    if not len(truth.instances):
        raise InputError(" ".join([f"{truth.source} holds no labelled action. Check --truth.", *truth.notes]))
    notes = [Finding("labels_as_read", note) for note in truth.notes]
    unscored = not labelled and np.array_equal(found.score, -np.arange(len(found)))
    videos = match_videos(found.videos, truth.spans.videos, by_name=True)
    chosen = truth.subset(subset) if subset else truth.subset_holding(videos)
    if len(found) and set(videos).isdisjoint(chosen.videos if subset else truth.videos):
        raise InputError(
            f"{name} and {truth.source}{f' (subset {subset})' if subset else ''} have no video id in common: "
            f"{some(videos, 2)} against {some(chosen.videos, 2)}. Check --truth and --subset."
        )
    if renamed := [old for old, new in zip(found.videos, videos, strict=True) if old != new]:
        message = (
            f"{counted(len(renamed), 'video id')} matched but for 'v_', a suffix or the like ({some(renamed, 1)})."
        )
        notes.append(Finding("video_ids_matched", message, len(renamed)))
    vocabulary = Vocabulary()
    vocabulary.encode(truth.spans.videos)
    codes = vocabulary.encode(videos)
    found = replace(found, video=codes[found.video], videos=vocabulary.names)
    exclude = read_video_list(exclude, found.videos)
    chosen, excluded, said = leave_out(chosen, exclude, found.videos)
    found, notes = found[~found.in_videos(excluded)] if excluded else found, notes + said
    if not len(chosen.instances):
        raise InputError(
            f"{truth.source} has no labelled action to score here. Its subsets: {some(truth.subsets, 20)}."
        )
    if len(found) > 1 and unscored:
        notes.append(Finding("no_scores", "There is no score column, so the rows rank in their order.", len(found)))
    frames = found if file.in_frames else None
    if file.in_frames:
        own_rates = {
            new: file.rates[old] for old, new in zip(file.found.videos, videos, strict=True) if old in file.rates
        }
        rate = replace(chosen, rates={**chosen.rates, **own_rates}).rates_of(found)
        found = replace(found, start=found.start / rate, end=found.end / rate)
    if labelled:
        if class_of := BENCHMARKS[truth.benchmark].tasks.get(truth.task):
            found = replace(found, labels=tuple(map(class_of, found.labels)))
        listed = read_class_list(classes, truth.classes)
        found, ignored = with_classes(found, name, chosen, listed, ignore_unknown)
        names = listed_names(truth, listed) if name_numbers else {}
        found = replace(found, labels=tuple(names.get(own, own) for own in found.labels))
        chosen, notes = replace(chosen, spans=replace(chosen.spans, labels=found.labels)), notes + ignored
    retrieved = None
    if labelled and file.retrieved is not None:
        second = ResultFile(file.retrieved, f"{name}, 'retrieve_results'")
        other = align(second, truth, subset=next(iter(chosen.subsets)), classes=classes, exclude=exclude)
        retrieved = replace(other.found[other.found.label < len(truth.classes)], labels=found.labels)
        notes += [
            Finding(own.code, f"In retrieve_results: {own.message}", own.count)
            for own in other.notes
            if own not in notes
        ]
        if silent := sorted(set(chosen.instances.used_videos) - set(retrieved.used_videos)):
            message = (
                f"{counted(len(silent), 'clip')} with nothing in retrieve_results ({some(silent, 2)}): not recalled."
            )
            notes.append(Finding("videos_without_results", message, len(silent)))
    synthetic = file.synthetic or find_marker([Path(truth.source)]) is not None
    return Aligned(found, chosen, notes, synthetic, frames, retrieved)
