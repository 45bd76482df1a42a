"""Matching the video ids and labels of one file to those of another."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .errors import InputError, some
from .files import read_text

VIDEO_SUFFIX = r"\.(mp4|m4v|mov|qt|3gp|3g2|mkv|webm|avi|ogg|ogv|mpg|mpeg|m2v|vob|ts|mts|m2ts|m2t|wmv|asf|flv|f4v|mxf)"
_SUFFIX = re.compile(VIDEO_SUFFIX + "$", re.IGNORECASE)


def video_stem(name: str) -> str:
    """The id without a video file's suffix. Other dots stay."""
    return unicodedata.normalize("NFC", _SUFFIX.sub("", name))


def match_videos(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each name as `known` spells it, with or without `v_` and a suffix. A name that is not there stays as it is."""
    exact = set(known)
    stems: dict[str, str] = {}

    def match(name: str) -> str:
        if not stems:
            stems.update({video_stem(other): other for other in sorted(exact)})
        stem = video_stem(name)
        return stems.get(stem) or stems.get(stem.removeprefix("v_")) or stems.get(f"v_{stem}") or name

    return [name if name in exact else match(name) for name in names]


def fold(label: str) -> str:
    """A label without the differences that saving and typing make: letter case, blanks, and MPII's LaTeX escape."""
    return " ".join(unicodedata.normalize("NFKC", label).replace("\\&", "&").casefold().split())


def class_id(label: str) -> str | None:
    """ "7" for "7", "07" and a spreadsheet's "7.0"; None for a label that is no whole number."""
    found = re.fullmatch(r"(\d{1,18})(\.0*)?", label)
    return str(int(found[1])) if found else None


def match_labels(
    labels: Sequence[str], classes: Sequence[str], own_ids: Mapping[str, str], given_ids: Mapping[str, str]
) -> list[str | None]:
    """Each label's class, or None. Ids resolve through `given_ids` if there are any, else through `own_ids`."""
    folded = [fold(name) for name in classes]
    spellings = {key: name for key, name in zip(folded, classes, strict=True) if folded.count(key) == 1}
    exact = set(classes)

    def match(label: str) -> str | None:
        number = class_id(label) or ""
        if number in given_ids:
            label = given_ids[number]
        elif label not in exact and not given_ids:
            label = own_ids.get(number, label)
        return label if label in exact else spellings.get(fold(label))

    return [match(label) for label in labels]


def unknown_labels(source: str, labels: Sequence[str], classes: Sequence[str]) -> InputError:
    """The error for labels that the data set does not have."""
    if all(class_id(label) for label in labels):
        return InputError(
            f"{source}: the class ids {some(labels)} are not in the class list. Ids are never guessed: "
            "pass --classes with the file's own numbering, one 'id name' a line."
        )
    listed = [
        f"{label!r} (nearest: {some(map(repr, difflib.get_close_matches(label, classes, 1, 0)))})"
        for label in labels[:5]
    ]
    return InputError(f"{source}: the data set has no class {some([*listed, *labels[5:]])}. Use its own names.")


def read_class_ids(path: Path) -> dict[str, str]:
    """A class list: lines of `id name`, in any common separator. A title or header may stand above them."""
    ids: dict[str, str] = {}
    for line, text in enumerate(read_text(path).splitlines(), 1):
        found = re.fullmatch(r'\s*"?(\d{1,18})(?:\.0*)?"?[\s,;|:]+"?(.+?)"?[\s,;]*', text)
        if found and ids.setdefault(str(int(found[1])), found[2]) != found[2]:
            raise InputError(f"{path}, line {line}: the id {found[1]} already names another class. Keep one.")
        if ids and not found and text.strip(" \t,;") and not text.startswith("#"):
            raise InputError(f"{path}, line {line}: {text[:60]!r} is not 'id name'. Write it like '7 BaseballPitch'.")
    if not ids:
        raise InputError(f"{path} has no line of 'id name'. Write one for each class, like '7 BaseballPitch'.")
    return ids
