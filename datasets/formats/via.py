"""The VGG Image Annotator's video labels (VIA 3): its project file, and both of its CSV exports."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tadbench.datasets.errors import InputError, counted, some
from tadbench.datasets.files import parse_json, read_text
from tadbench.datasets.names import media_ids
from tadbench.datasets.truth import Span, Truth

from .headings import meanings, plain
from .json_labels import JsonObject
from .sheets import Sheet

HEADINGS = ("filelist", "metadata")
_TIMES = ("temporalsegmentstart", "temporalsegmentend")
_CHECKBOX = 2


class _Attribute(msgspec.Struct):
    aname: str
    type: int = 1
    options: dict[str, str] = {}


class _Region(msgspec.Struct):
    vid: str | int
    z: list[float] = []
    xy: list[Any] = []
    av: dict[str, str | int] = {}


class _File(msgspec.Struct):
    fname: str


class _View(msgspec.Struct):
    fid_list: list[str | int]


def read_project(path: Path, top: JsonObject) -> Truth:
    """Read a project. A region names a view, which names its file."""
    files = parse_json(path, top["file"], dict[str, _File], ", 'file'")
    views = parse_json(path, top.get("view", msgspec.Raw(b"{}")), dict[str, _View], ", 'view'")
    names = {
        key: _one(path, [own.fname for n, own in files.items() if n in map(str, view.fid_list)])
        for key, view in views.items()
    }
    regions = parse_json(path, top["metadata"], dict[str, _Region], ", 'metadata'")
    if lost := [key for key, region in regions.items() if str(region.vid) not in names]:
        raise InputError(f"{path}: the segment {lost[0]} belongs to no file. Save the project again in VIA.")
    attributes = parse_json(path, top["attribute"], dict[str, _Attribute], ", 'attribute'")
    named = [msgspec.structs.replace(region, vid=names[str(region.vid)]) for region in regions.values()]
    return _labels(path, named, attributes, names.values())


def read_csv(sheet: Sheet) -> Truth:
    """Read the export of temporal segments, or that of everything, whose attributes stand above its header."""
    coordinates = ("temporalcoordinates", "spatialcoordinates")
    table = sheet.read([*HEADINGS, *coordinates], _TIMES, (*coordinates, *_TIMES))
    regions = []
    for row, (files, values, z, xy) in enumerate(zip(*map(table.text, (*HEADINGS, *coordinates)), strict=True)):
        times = [own[row] for own in table.numbers.values()]
        times = [] if np.isnan(times[1:]).all() else times  # What has no end is a still frame, or the whole file.
        cells = f'{{"vid": 0, "z": {z or "[]"}, "xy": {xy or "[]"}, "av": {values or "{}"}}}'
        place = f", line {table.lines[row]}"
        region = parse_json(sheet.path, memoryview(cells.encode()), _Region, place)
        name = _one(sheet.path, parse_json(sheet.path, memoryview(files.encode()), list[str], place))
        regions.append(msgspec.structs.replace(region, vid=name, z=region.z or [float(time) for time in times]))
    listed = re.search(r"(?m)^# ATTRIBUTE = (.*\})", read_text(sheet.path))
    if sheet.has(coordinates[0]) and not listed:
        raise InputError(
            f"{sheet.path} has lost its ATTRIBUTE line, which names the classes. Use the export as it came."
        )
    text = memoryview((listed[1] if listed else "{}").encode())
    attributes = parse_json(sheet.path, text, dict[str, _Attribute], ", its ATTRIBUTE line")
    return _labels(sheet.path, regions, attributes, [str(region.vid) for region in regions])


def _one(path: Path, files: Sequence[str]) -> str:
    if len(files) != 1:
        raise InputError(f"{path}: a view must show one video, not {len(files)} ({some(files)}).")
    return files[0]


def _labels(path: Path, regions: list[_Region], attributes: Mapping[str, _Attribute], files: Iterable[str]) -> Truth:
    """A segment's class is its one attribute; of several, the one that is named as a label is."""
    ids, segments = media_ids(files), [region for region in regions if len(region.z) >= 2 and not region.xy]
    spans: list[Span] = []
    for region in segments:
        values = [(attributes.get(key, _Attribute(key)), str(own)) for key, own in region.av.items() if own != ""]
        names = [attribute.aname for attribute, _ in values]
        meant = meanings(["label" if plain(name) == "temporalsegments" else plain(name) for name in names])
        chosen = values if len(values) == 1 else [own for own, n in zip(values, meant, strict=True) if n == "label"]
        if len(chosen) != 1:
            raise InputError(
                f"{path}: the segment at {region.z[0]:g} s of {region.vid} has {counted(len(values), 'attribute')} "
                f"({some(names) or 'none is set'}). Name the one with the class 'label'."
            )
        attribute, value = chosen[0]
        for option in value.split(",") if attribute.type == _CHECKBOX else [value]:
            spans.append((ids[str(region.vid)], region.z[0], region.z[-1], attribute.options.get(option, option)))
    others = len(regions) - len(segments)
    truth = Truth.of(path, spans, dict.fromkeys(ids.values(), "all"))
    notes = [f"{counted(others, 'region')} of VIA left out, being no temporal segment."] * (others > 0)
    return replace(truth, notes=[*truth.notes, *notes])
