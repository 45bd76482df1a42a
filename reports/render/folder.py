"""Telling a report's own files from others in its folder."""

import re
from pathlib import Path

from tadbench.datasets.ownership import LEDGER, OutputFolder, opens_with

_PART = r"(tables|figures)/[\w-]+"
_NUMBERS = {"comparison.json": b'{\n "format_version": 1,\n "synthetic": ', "paper.json": b'{\n "groups": [\n  [\n   {'}
"""How the files of a page's numbers start."""


def report_folder(folder: Path, *, is_run: bool = False) -> OutputFolder:
    """A folder for a report. Without a ledger, an earlier page vouches for the files that it names.

    A run of release 0.1.0 that was stopped just before its page has tables that nothing names.
    """
    named = _named_in(folder / "report.html")
    stopped = is_run and not any((folder / name).exists() for name in ("report.html", LEDGER))

    def is_own(path: Path) -> bool:
        name = path.relative_to(folder).as_posix()
        return opens_with(path, _NUMBERS[name]) if name in _NUMBERS else name in named or stopped

    return OutputFolder(folder, is_own)


def _named_in(page: Path) -> set[str]:
    """A page of tadbench's, with the files that were written beside it; nothing for any other page."""
    html = page.read_text("utf-8", "replace") if page.is_file() else ""
    if not html.lstrip().startswith("<!doctype html>") or '<header>\n<p class="brand">tadbench</p>' not in html:
        return set()
    parts = re.findall(f"<code>({_PART})", html)
    return {
        page.name,
        *(stem + s for stem, kind in parts for s in ((".csv", ".tex") if kind == "tables" else (".svg",))),
    }


def earlier_parts(folder: Path, output: OutputFolder) -> list[str]:
    """The tables and figures of the page that is there."""
    names = (*output.listed, *_named_in(folder / "report.html"))
    return [name for name in names if re.fullmatch(_PART + r"\.\w+", name)]
