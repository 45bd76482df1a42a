"""A report as sections of text, tables and plots, and its files: one HTML page, and each table and plot on its own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tadbench.datasets.files import write

from .figures import Plot
from .tables import Table

GENERATED = "Generated data: not a benchmark result."


@dataclass(frozen=True)
class Items:
    """A bulleted list."""

    texts: Sequence[str]


@dataclass(frozen=True)
class Command:
    """A line to copy."""

    text: str


@dataclass(frozen=True)
class Generated:
    """A table or plot of generated data. Every form of it says so."""

    block: Table | Plot


Block = str | Items | Command | Table | Plot | Generated


@dataclass
class Section:
    """A heading, its short name in the contents, and what stands under it."""

    title: str
    short: str
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    """`warnings` stand above everything else, and `tiles` are the headline (figure, label) pairs."""

    title: str
    subtitle: str
    warnings: Sequence[str]
    tiles: Sequence[tuple[str, str]]
    sections: Sequence[Section]


def write_page(page: Page, folder: Path) -> None:
    """Write `report.html`, `tables/*.csv`, `tables/*.tex` and `figures/*.svg`. The page needs none of the others."""
    files: dict[str, str] = {}

    def prepare(block: Block) -> dict[str, object]:
        generated = isinstance(block, Generated)
        block = block.block if isinstance(block, Generated) else block
        view: dict[str, object] = {"kind": type(block).__name__, "block": block}
        if not isinstance(block, Table | Plot):
            return view
        stem = block.name + "-generated" * generated
        while any(Path(name).stem == stem for name in files):
            stem += "-more"
        caption = f"{block.caption} {GENERATED}" if generated else block.caption
        if isinstance(block, Table):
            files[f"tables/{stem}.csv"], files[f"tables/{stem}.tex"] = block.csv(generated), block.latex(caption)
        else:
            svg = files[f"figures/{stem}.svg"] = block.svg(generated)
            view["svg"] = Markup(svg[svg.index("<svg") :])  # matplotlib has escaped the text in it.
            view["points"] = float(re.findall(r'width="([\d.]+)pt"', svg[:1000])[0])
        return view | {"stem": stem, "caption": caption}

    sections = [(section, [prepare(block) for block in section.blocks]) for section in page.sections]
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    html = environment.get_template("page.html").render(page=page, sections=sections)
    for name in _listed_in(folder / "report.html") - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        write(folder / name, content)
    write(folder / "report.html", html)


def _listed_in(page: Path) -> set[str]:
    """The files that were written with an earlier page. Left beside the new one, they would pass for its own."""
    listed = (
        re.findall(r"<code>((?:tables|figures)/[\w-]+)", page.read_text("utf-8", "replace")) if page.exists() else []
    )
    return {stem + suffix for stem in listed for suffix in ((".csv", ".tex") if stem[0] == "t" else (".svg",))}
