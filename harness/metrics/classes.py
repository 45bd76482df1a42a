"""Matching the labels of a result file to the labels' classes, by name or through a class list."""

from dataclasses import replace

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError, counted, some
from tadbench.datasets.formats.class_lists import ClassList
from tadbench.datasets.names import class_id, class_number, match_labels, unknown_labels
from tadbench.datasets.segments import Segments
from tadbench.datasets.truth import Truth
from tadbench.reports.scores import Finding

from .arrays import best_fits


def listed_names(truth: Truth, listed: ClassList) -> dict[str, str]:
    """The list's name for each class, where the labels have only numbers and the list has names."""
    numbers = {name: class_number(name) for name in truth.classes if listed.names}
    if not numbers or None in numbers.values() or any(match_labels(listed.names.values(), truth.classes)):
        return {}
    if listed.counted and "0" not in numbers.values():
        raise _counts_from_one(listed, truth.source)
    if lacking := [name for name, number in numbers.items() if number not in listed.names]:
        raise InputError(f"{listed.source} has no name for the class {some(lacking)} of {truth.source}. Add it.")
    return {name: listed.names[number or ""] for name, number in numbers.items()}


def with_classes(
    found: Segments, name: str, truth: Truth, listed: ClassList, ignore_unknown: bool
) -> tuple[Segments, list[Finding]]:
    """The detections with the labels' codes. A listed class that has no instance gets a code after theirs."""
    names = {new: old for old, new in listed_names(truth, listed).items()}
    known, exact = [*truth.classes, *names], set(truth.classes)
    every = list(dict.fromkeys(listed.names.values()))
    if None not in match_labels(names or truth.classes, every):  # Else the list's other names may be misspelt.
        known += [own for own, same in zip(every, match_labels(every, known), strict=True) if not same]
    ids = listed.names or truth.class_ids
    said = [own if own in exact and not listed.names else ids.get(class_id(own) or "", own) for own in found.labels]
    matched = [names.get(own, own) if own else None for own in match_labels(said, known)]
    counts = np.bincount(found.label, minlength=len(found.labels))
    used = {own for own, count in zip(matched, counts, strict=True) if own and count}
    classes = (*truth.classes, *sorted(used - exact))
    code_of = {label: code for code, label in enumerate(classes)}
    coded = replace(
        found, label=np.array([code_of.get(own or "", -1) for own in matched], int)[found.label], labels=classes
    )
    if listed.counted:
        _check_counting(found, name, truth, listed, names)
    lost = [code for code, label in enumerate(matched) if label is None and counts[code]]
    if not lost:
        return coded, []
    unknown, is_class = list(dict.fromkeys(said[code] for code in lost)), BENCHMARKS[truth.benchmark].is_class
    # A strange id means another numbering, under which the known ids would be misread too.
    strange = [own for own in unknown if not is_class(truth, own) and (not ignore_unknown or class_id(own))]
    if strange or counts[lost].sum() == len(found):
        clash = "".join(f" {truth.source}: {note}" for note in truth.notes if "label_id" in note)
        hint = f" They were read for the task {truth.task!r}; see --task." * bool(truth.task)
        raise InputError(f"{unknown_labels(name, strange or unknown, [*names] or truth.classes)}{clash}{hint}")
    rows = int(counts[lost].sum())
    message = f"{counted(rows, 'detection')} of a class that the labels lack ({some(map(repr, unknown))}): ignored."
    return coded[coded.label >= 0], [Finding("unknown_labels", message, rows)]


def _check_counting(found: Segments, name: str, truth: Truth, listed: ClassList, names: dict[str, str]) -> None:
    """Refuse a list of names alone where the ids seem to count from 1, or where its first line seems to be a title."""
    every = list(listed.names.values())
    places = {own: at for at, own in enumerate(every)}
    by_name = match_labels(found.labels, every) if names else [None] * len(found.labels)
    numbers = np.array(
        [int(class_id(own) or places.get(same or "", -9)) for own, same in zip(found.labels, by_name, strict=True)], int
    )
    used, classes = (
        set(numbers[np.flatnonzero(np.bincount(found.label))].tolist()),
        match_labels([names.get(own, own) for own in every], truth.classes),
    )
    if 0 not in used and len(every) in used:
        raise _counts_from_one(listed, name)
    if max(used, default=-1) >= 0 and (0 not in used or classes[0] is None):
        top, rows, targets = best_fits(found, truth.instances)
        place = np.array([classes.index(own) if own in classes else -99 for own in truth.classes])
        shifts = numbers[top.label[rows]] - place[truth.instances.label[targets]]
        as_listed, higher, lower = (len(set(rows[shifts == shift].tolist())) for shift in (0, 1, -1))
        if (higher if any(by_name) else lower * (classes[0] is None)) > 2 * as_listed:
            raise InputError(f"{listed.source}: the first line, {every[0]!r}, seems to be a title. Remove it.")
        if 0 not in used and higher > 2 * as_listed:
            raise _counts_from_one(listed, name)


def _counts_from_one(listed: ClassList, user: str) -> InputError:
    return InputError(
        f"{listed.source} has only names, which count from 0, but the ids in {user} seem to count from 1. "
        "Put each id before its name, like '1 BaseballPitch'."
    )
