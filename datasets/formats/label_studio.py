"""Label Studio's exports (JSON, JSON-MIN and CSV) of timeline labels on video, and of segments on a sound track."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from tadbench.datasets.errors import InputError, counted, some
from tadbench.datasets.files import parse_json
from tadbench.datasets.names import SOUND_SUFFIX, VIDEO_SUFFIX, media_ids
from tadbench.datasets.truth import Truth

from .sheets import Sheet

HEADINGS = ("annotationid", "annotator", "leadtime")


class _Range(msgspec.Struct):
    start: float
    end: float


class _Region(msgspec.Struct):
    """Timeline labels have ranges of frames. Labels with a start and an end are on sound, unless they quote a text."""

    ranges: list[_Range] = []
    timelinelabels: list[str] = []
    start: Any = None
    end: Any = None
    labels: list[str] = []
    text: Any = None


class _Result(msgspec.Struct):
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    skipped: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []


Record = dict[str, Any]
"""One annotation as JSON-MIN has it: the task's data, and lists of regions under names of the user's choice."""


def read_json(path: Path, content: memoryview) -> Truth:
    """Read the full export or JSON-MIN."""
    records = parse_json(path, content, list[Record])
    if records and all(isinstance(record.get("data"), dict) for record in records):
        records = [record for task in parse_json(path, content, list[_Task]) for record in _records(task)]
    return _labels(path, records)


def read_csv(sheet: Sheet) -> Truth:
    """Read the CSV, which is JSON-MIN with the regions as JSON in a cell."""
    names = [name for name in sheet.headings if name and sheet.headings.count(name) == 1]
    table = sheet.read(names, [])
    records: list[Record] = [
        dict(zip(names, cells, strict=True)) for cells in zip(*map(table.text, names), strict=True)
    ]
    for line, record in zip(table.lines, records, strict=True):
        for name, cell in record.items():
            if re.match(r"\[\s*\{", cell):
                record[name] = parse_json(sheet.path, memoryview(cell.encode()), list[Record], f", line {line}")
        record["annotation_id"] = record["annotationid"]
    return _labels(sheet.path, records)


def _records(task: _Task) -> Iterator[Record]:
    done = [own for own in task.annotations or task.completions if not own.was_cancelled and not own.skipped]
    data = {key: value for key, value in task.data.items() if isinstance(value, str)}
    for annotation in [own for own in done if own.ground_truth] or done:
        yield data | {"annotation_id": 1, "regions": [result.value for result in annotation.result]}
    if not done:
        yield data | {"annotation_id": None}


def _media(path: Path, record: Record) -> str:
    """The task's video, or else its sound, without the query of a link and the prefix of an upload."""
    texts = [own for own in record.values() if isinstance(own, str)]
    texts += re.findall(r"""src=['"]([^'"]*)""", " ".join(texts))  # A player in HTML.
    links = [unquote(text).rpartition("?d=")[2].partition("?")[0] for text in texts]
    for suffix in (VIDEO_SUFFIX, SOUND_SUFFIX):
        if link := next((link for link in links if re.search(f"(?i){suffix}$", link)), None):
            return re.sub(r"^(.*/)?upload/(\d+/)?[0-9a-f]{8}-", "", link)
    raise InputError(f"{path}: a task names no video file ({some(record)}). See docs/formats.md for the label formats.")


def _labels(path: Path, records: list[Record]) -> Truth:
    done = [(_media(path, record), record) for record in records if record.get("annotation_id", 1) not in (None, "")]
    if again := [media for media, count in Counter(media for media, _ in done).items() if count > 1]:
        raise InputError(
            f"{path}: {some(again, 3)} has several annotations. Mark one as ground truth, and export the full JSON."
        )
    ids = media_ids(media for media, _ in done)
    frames, seconds, others = [], [], 0
    for media, record in done:
        for value in (own for values in record.values() if isinstance(values, list) for own in values):
            try:
                region = msgspec.convert(value, _Region, strict=False) if isinstance(value, dict) else _Region()
            except msgspec.ValidationError as error:
                raise InputError(f"{path}: a region of {media} is not whole ({error}). Finish or delete it.") from None
            # Frames count from 1, and both ends are included.
            frames += [(ids[media], r.start - 1, r.end, name) for r in region.ranges for name in region.timelinelabels]
            if region.text is None and isinstance(region.start, int | float) and isinstance(region.end, int | float):
                seconds += [(ids[media], region.start, region.end, name) for name in region.labels]
            else:
                others += bool(region.labels)
            if isinstance(value, dict) and [] in (value.get("labels"), value.get("timelinelabels")):
                raise InputError(f"{path}: a region of {media} has no label. Give it one, or delete it.")
    if frames and seconds:
        raise InputError(f"{path} has both timeline labels in frames and segments in seconds. Export one kind.")
    subsets = {ids[media]: str(record.get("subset") or record.get("split") or "all") for media, record in done}
    truth = Truth.of(path, frames or seconds, subsets)
    left = {
        "task": ("that nobody has annotated", len(records) - len(done)),
        "region": ("on text or in the picture", others),
    }
    notes = [f"{counted(count, noun)} of Label Studio {why}: left out." for noun, (why, count) in left.items() if count]
    return replace(truth.counting_frames() if frames else truth, notes=[*truth.notes, *notes])
