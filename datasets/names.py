"""Matching the video ids and labels of one file to those of another."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from .errors import InputError, some

VIDEO_SUFFIX = r"\.(mp4|m4v|mov|qt|3gp|3g2|mkv|webm|avi|ogg|ogv|mpg|mpeg|m2v|vob|ts|mts|m2ts|m2t|wmv|asf|flv|f4v|mxf)"
SOUND_SUFFIX = r"\.(wav|mp3|flac|m4a|aac|opus)"
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_SUFFIX = re.compile(VIDEO_SUFFIX + "$", re.IGNORECASE)


def video_stem(name: str) -> str:
    """The id without a video file's suffix. Other dots stay."""
    return unicodedata.normalize("NFC", _SUFFIX.sub("", name))


def same_videos(names: Iterable[str]) -> dict[str, str]:
    """One spelling for the ids of one file that differ only in a suffix, or in characters that do not show."""
    shown = {name: " ".join(name.translate(_INVISIBLE).split()) for name in names}
    listed = set(shown.values())
    return {name: stem if (stem := video_stem(own)) in listed else name for name, own in shown.items()}


def loose(video: str) -> str:
    """What ids have in common that differ in a folder, a suffix, letter case or a spreadsheet's leading zeros."""
    name = fold(_file_name(video_stem(video))).rstrip(".")
    return class_id(name) or name


def match_videos(names: Iterable[str], known: Iterable[str], *, by_name: bool = False) -> list[str]:
    """Each name as `known` spells it, with or without `v_` and a suffix. A name that is not there stays as it is.

    `by_name` also matches two ids that are `loose`ly the same, if no others are and at most one has a folder.
    """
    names, exact = list(names), known if isinstance(known, set) else set(known)
    if exact.issuperset(names):
        return names
    stems = {video_stem(other): other for other in sorted(exact)}

    def match(stem: str) -> str | None:
        return stems.get(stem) or stems.get(stem.removeprefix("v_")) or stems.get(f"v_{stem}")

    matched = {name: name if name in exact else match(video_stem(name)) for name in names}
    if by_name and None in matched.values():
        ours, theirs = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for side, ids in ((ours, matched), (theirs, exact)):
            for own in ids:
                side[loose(own).removeprefix("v_")].append(own)
        for key, (name, *others) in ours.items():
            pair = [name, *theirs[key]]
            if not matched[name] and not others and len(pair) == 2 and any(_file_name(own) == own for own in pair):
                matched[name] = pair[1]
    return [matched[name] or name for name in names]


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def media_ids(files: Iterable[str]) -> dict[str, str]:
    """An id for each media file that a labelling tool names: its stem, with the folders that tell it from another."""
    parts = {file: re.split(r"[/\\]", re.sub(f"(?i){SOUND_SUFFIX}$", "", video_stem(file))) for file in files}
    namesakes = defaultdict(set)
    for own in parts.values():
        namesakes[own[-1]].add(tuple(own))
    depths = {
        name: next(depth for depth in count(1) if len({own[-depth:] for own in paths}) == len(paths))
        for name, paths in namesakes.items()
    }
    return {file: "/".join(own[-depths[own[-1]] :]) for file, own in parts.items()}


def fold(label: str) -> str:
    """A label without the differences that saving and typing make: letter case, blanks, and MPII's LaTeX escape."""
    shown = unicodedata.normalize("NFKC", label).replace("\\&", "&").translate(_INVISIBLE)
    return " ".join(shown.casefold().split())


def class_id(label: str) -> str | None:
    """ "7" for "7", "07" and a spreadsheet's "7.0"; None for a label that is no whole number."""
    found = re.fullmatch(r"(\d{1,18})(\.0*)?", label)
    return str(int(found[1])) if found else None


def class_number(label: str) -> str | None:
    """The id of a class that is known only by its number: "77" for "77", and for Charades' "c077"."""
    return class_id(re.sub(r"^c(?=\d{3}$)", "", label))


def match_labels(labels: Iterable[str], classes: Sequence[str]) -> list[str | None]:
    """Each label as `classes` spells it, or None."""
    exact, folded = set(classes), [fold(name) for name in classes]
    counts = Counter(folded)
    spellings = {key: name for key, name in zip(folded, classes, strict=True) if counts[key] == 1}
    return [label if label in exact else spellings.get(fold(label)) for label in labels]


def unknown_labels(source: str, labels: Sequence[str], classes: Sequence[str]) -> InputError:
    """The error for labels that the data set does not have."""
    from difflib import get_close_matches

    if all(class_id(label) for label in labels):
        return InputError(
            f"{source}: the class ids {some(labels)} are not in the class list. Ids are never guessed: "
            "pass --classes with the file's own numbering, one 'id name' a line."
        )
    listed = [
        f"{label!r} (nearest: {some(map(repr, get_close_matches(label, classes, 1, 0)))})" for label in labels[:5]
    ]
    return InputError(
        f"{source}: the data set has no class {some([*listed, *labels[5:]])}. Use its own names, "
        "or pass --classes with a list of all classes if some have no instance."
    )
