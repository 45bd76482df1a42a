"""The report on runs of any method but the cascade."""

from tadbench.datasets.errors import counted
from tadbench.reports.render.figures import Palette
from tadbench.reports.render.page import Block, Page, Section
from tadbench.reports.render.tables import Rows, Table
from tadbench.reports.results import Paper

from . import accuracy, efficiency, runs
from .groups import Group


def method_page(paper: Paper) -> Page:
    """Lay out one run or many. What needs a single run, such as the timeline, shows each setting's first seed."""
    groups = Group.all_of(paper.groups)
    palette, first = Palette([group.name for group in groups]), groups[0].first
    datasets = list(dict.fromkeys(group.first.dataset for group in groups))
    sections = [
        *runs.score_sections(datasets, groups, paper.published, palette),
        Section("Cost and speed", "Cost", [block for g in groups for block in efficiency.cost_and_speed(g, palette)]),
        Section("One video", "One video", [block for g in groups for block in runs.timeline(g, palette, "timeline")]),
        Section("Errors and audit", "Errors", [block for g in groups for block in runs.errors(g, palette)]),
        Section("Provenance", "Provenance", [*runs.provenance(groups), _settings(groups)]),
    ]
    methods = ", ".join(dict.fromkeys(f"{group.first.method} on {group.first.input}" for group in groups))
    tested = f" {counted(first.test_videos, 'test video')}." * (len(groups) == 1)
    return Page(
        groups[0].title if len(groups) == 1 else f"{sum(len(group.runs) for group in groups)} runs",
        f"{methods}.{tested}{runs.seeds_note(groups)}",
        runs.warnings_for(groups),
        accuracy.headline(groups[0]) if len(groups) == 1 else [],
        [section for section in sections if section.blocks],
    )


def _settings(groups: list[Group]) -> Block:
    rows: Rows = [[g.title, key, str(value)] for g in groups for key, value in g.first.settings.items() if value != ""]
    return Table("settings", "The recipe's settings.", ["Run", "Setting", "Value"], rows, folded=True)
