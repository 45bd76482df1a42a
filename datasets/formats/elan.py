"""ELAN's annotation file (.eaf). An annotation's value is its class; in a tier with no values, the tier's name is."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from tadbench.datasets.errors import InputError, some
from tadbench.datasets.names import media_ids
from tadbench.datasets.truth import Truth


class Annotation(NamedTuple):
    """A stretch of one tier, in seconds."""

    media: str
    tier: str
    start: float
    end: float
    value: str


def read_labels(path: Path, content: memoryview) -> Truth:
    """Read the tiers that have times of their own. One without values takes those of its one child tier."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(bytes(content))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not whole XML ({error}). Save it again.") from None
    header = root.find("HEADER")
    if (
        root.tag != "ANNOTATION_DOCUMENT"
        or header is None
        or header.get("TIME_UNITS", "milliseconds") != "milliseconds"
    ):
        raise InputError(f"{path} is XML, but no ELAN file with times in milliseconds (docs/formats.md).")
    linked = sorted(header.iter("MEDIA_DESCRIPTOR"), key=lambda own: not own.get("MIME_TYPE", "").startswith("video"))
    media = unquote(linked[0].get("MEDIA_URL", "")) if linked else ""
    origin = linked[0].get("TIME_ORIGIN", "0") if linked else "0"
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    tiers = {tier.get("TIER_ID", ""): tier for tier in root.iter("TIER")}
    referring = {name: tier for name, tier in tiers.items() if tier.find("*/REF_ANNOTATION") is not None}
    annotations: list[Annotation] = []
    for name, tier in tiers.items():
        values = {own: own.findtext("ANNOTATION_VALUE", "").strip() for own in tier.iter("ALIGNABLE_ANNOTATION")}
        children = [child for child, own in referring.items() if own.get("PARENT_REF") == name]
        if len(children) == 1 and not any(values.values()):
            references = list(referring.pop(children[0]).iter("REF_ANNOTATION"))
            given = {own.get("ANNOTATION_REF"): own.findtext("ANNOTATION_VALUE", "").strip() for own in references}
            if len(given) < len(references):
                raise InputError(f"{path}: the tier {children[0]!r} divides annotations without times. Align them.")
            values = {own: given.get(own.get("ANNOTATION_ID"), "") for own in values}
        for own, value in values.items():
            try:
                start, end = ((int(slots[own.get(f"TIME_SLOT_REF{n}")] or "") + int(origin)) / 1000 for n in (1, 2))
            except (KeyError, ValueError):
                raise InputError(f"{path}: {value!r} in the tier {name!r} has no times. Align it in ELAN.") from None
            annotations.append(Annotation(media or path.stem, name, start, end, value))
    truth = as_labels(path, annotations, [media or path.stem])
    notes = [f"ELAN's tiers with no times of their own are left out: {some(referring)}."] * bool(referring)
    return replace(truth, notes=[*truth.notes, *notes])


def as_labels(path: Path, annotations: list[Annotation], files: Iterable[str] = ()) -> Truth:
    """The labels of all tiers together."""
    valued = {(own.media, own.tier) for own in annotations if own.value}
    for own in annotations:
        if not own.value and ((own.media, own.tier) in valued or not own.tier):
            raise InputError(
                f"{path}: the annotation at {own.start:g} s of the tier {own.tier!r} is empty. Name its class."
            )
    ids = media_ids([*files, *(own.media for own in annotations)])
    spans = [(ids[own.media], own.start, own.end, own.value or own.tier) for own in annotations]
    return Truth.of(path, spans, dict.fromkeys(ids.values(), "all"))
