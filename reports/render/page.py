"""A report as sections of text, tables and plots, and its files: one HTML page, and each table and plot on its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tadbench.datasets.files import indented_json

from .figures import Plot
from .folder import earlier_parts, report_folder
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


def write_page(page: Page, folder: Path, numbers: Mapping[str, object] = {}, *, is_run: bool = False) -> None:
    """Write `report.html`, `tables/*.csv`, `tables/*.tex`, `figures/*.svg`, and `numbers` as JSON files by name.

    The page needs none of the others. An earlier page's tables and figures go, since they would pass for this one's.
    """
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
    contents = {"report.html": html.encode()} | {name: text.encode() for name, text in files.items()}
    contents |= {name: indented_json(value) for name, value in numbers.items()}
    output = report_folder(folder, is_run=is_run)
    output.write(contents, earlier_parts(folder, output))
