"""What a table's headings mean: "Video ID", "t-start", "Onset (ms)" and "stop_frame"."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

FRAMES = "frames"
UNITS = {
    "seconds": r"|s|secs?|seconds?|h*m+ss\w*",
    "milliseconds": r"ms|msecs?|millis|milliseconds?",
    "minutes": r"mins?|minutes?",
    FRAMES: r"f|frames?(id|idx|index|no|num|number)?",
}
_TIMES = {
    "start": "start init begin onset from first",
    "end": "end stop offset finish to last",
    "duration": "duration",
}
_SPELLINGS = {
    "video": (
        "video videoid videoname videouid",
        "vid clip clipid clipname clipuid recording recordingid",
        "file filename videofile videofilename mediafile",
        "path filepath videopath",
    ),
    "label": (
        "label labelname class classname action",
        "labels actionlabel actionname actionclass activity activitylabel activityname behavior behaviour eventlabel",
        "event type",
        "predlabel predictedlabel predclass predictedclass prediction category categoryname",
    ),
    "label_id": ("classid labelid", "classidx classindex labelidx labelindex actionid activityid categoryid typeidx"),
    "score": ("score scores confidence conf prob probability", "confidencescore detectionscore predscore"),
    "subset": ("subset split",),
    "fps": ("fps framerate",),
}
"""Of two headings that may mean a column, the one in the earlier group does."""


def plain(heading: object) -> str:
    """A heading without letter case, punctuation, "(s)" and "(h:mm:ss)"."""
    return re.sub(
        r"[(\[](s|sec|seconds|\w+:[\w:.]+)[)\]]|[\W_]", "", unicodedata.normalize("NFKC", str(heading)).lower()
    )


@cache
def _reading(heading: str) -> tuple[str, int, str]:
    """What a plain heading may mean, how far it stands behind others that mean the same, and its unit of time."""
    for meaning, groups in _SPELLINGS.items():
        for rank, group in enumerate(groups):
            if heading in group.split():
                return meaning, rank, ""
    words = "|".join(" ".join(_TIMES.values()).split())
    found = re.fullmatch(f"(|t|time|f|frame|seg|segment|action|event)({words})(timestamp|time|)(?:in)?(.*)", heading)
    for rank, (unit, pattern) in enumerate(UNITS.items()):
        if found and re.fullmatch(pattern, found[1] + found[4] if found[1].startswith("f") else found[4]):
            meaning = next(name for name, own in _TIMES.items() if found[2] in own.split())
            is_usual = found[1] in ("", "t") and found[2] in (meaning, "init") and found[3] != "timestamp"
            return meaning, 2 * rank + (not is_usual), unit
    return heading, 0, ""


def meanings(headings: Sequence[str]) -> list[str]:
    """Each plain heading's meaning; or itself, if it has none or another heading has that meaning more clearly."""
    has_onset = any("onset" in heading for heading in headings)  # Without one, an offset is no end.
    readings = [_reading(own) if has_onset or "offset" not in own else (own, 0, "") for own in headings]
    best = {meaning: rank for meaning, rank, _ in sorted(readings, reverse=True)}
    return [name if rank == best[name] else own for own, (name, rank, _) in zip(headings, readings, strict=True)]


def time_unit(heading: str) -> str:
    """The unit of a column of times."""
    return _reading(heading)[2]
